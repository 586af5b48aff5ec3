"""How work is spread over the devices, and what they compute in."""

import ctypes
import dataclasses
import functools
import math
import platform
import re
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.experimental.compilation_cache import compilation_cache
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

_COMPILER_OPTIONS: dict[str, dict[str, Any]] = {
    "cpu": {
        # XLA's usual schedule holds half as much memory again, and is no faster.
        "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
        "xla_cpu_prefer_vector_width": 512,  # Where the CPU has it.
    },
    # Atomic sums, and kernels picked by timing, would round differently in each run.
    "gpu": {"xla_gpu_deterministic_ops": True},
}


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def keep_compilations() -> None:
    """Lets later runs reuse what this one compiles, unless JAX already has a folder for that.

    The folder holds code, so it is the user's own, and no config or workdir can name another.
    """
    if not jax.config.values["jax_compilation_cache_dir"]:
        compilation_cache.set_cache_dir(str(Path("~/.cache/arr_jax/compiled").expanduser()))
        compilation_cache.reset_cache()  # JAX looks for a folder only at its first compilation.
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)


def release_memory() -> None:
    """Returns freed memory to the system. glibc would keep gigabytes after a compilation."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def explain(error: Exception) -> str | None:
    """A message for users if the error is a device or a host failing, and otherwise None."""
    if "RESOURCE_EXHAUSTED" in str(error):
        return "the device is out of memory. Lower train.micro_batch_size, or set train.remat=true."
    if jax.distributed.is_initialized() and re.search("Gloo|NCCL|UNAVAILABLE", str(error)):
        return (
            "another host has stopped. Run the same commands again, to go on from the checkpoint."
        )
    return None


@functools.cache
def compute_dtype(requested: str) -> str:
    """The dtype of matrix products. "auto" is bfloat16 where the hardware has it, else float32."""
    if requested != "auto":
        return requested
    device = jax.devices()[0]
    if on_cpu():
        cpuinfo = Path("/proc/cpuinfo")
        has_bfloat16 = cpuinfo.exists() and "avx512_bf16" in cpuinfo.read_text()
    else:
        # NVIDIA's cards have it from compute capability 8, which leaves out the T4 and the V100.
        has_bfloat16 = not getattr(device, "compute_capability", "").startswith(("5.", "6.", "7."))
    return "bfloat16" if has_bfloat16 else "float32"


@dataclasses.dataclass(frozen=True)
class Layout:
    """Every device takes its share of each micro-batch, and holds all weights or a share."""

    mesh: Mesh
    micro_batch_size: int  # Examples at once, over all devices.
    shards_weights: bool

    @classmethod
    def single(cls) -> "Layout":
        return cls(Mesh(jax.local_devices()[:1], ("data",), axis_types=(AxisType.Auto,)), 1, False)

    @property
    def replicated(self) -> NamedSharding:
        return NamedSharding(self.mesh, PartitionSpec())

    @property
    def micro_batches(self) -> NamedSharding:
        return NamedSharding(self.mesh, PartitionSpec(None, "data"))

    @property
    def compiler_options(self) -> dict[str, Any]:
        return _COMPILER_OPTIONS.get(jax.default_backend(), {})

    def shardings(self, weights: Any) -> Any:
        """Each array's sharding: replicated, or split along the first axis that divides evenly."""

        def of(x: Any) -> NamedSharding:
            axes = [i for i, size in enumerate(x.shape) if size % self.mesh.size == 0]
            spec = [*[None] * axes[0], "data"] if self.shards_weights and axes else []
            return NamedSharding(self.mesh, PartitionSpec(*spec))

        return jax.tree.map(of, weights)

    def put_params[Tree](self, weights: Tree) -> Tree:
        """Sends weights, of which every host has a copy, to the devices."""
        return jax.device_put(weights, self.shardings(weights))

    def gather[Tree](self, weights: Tree) -> Tree:
        """Brings whole weights back to every host, one array at a time."""
        if self.shards_weights:
            return jax.tree.map(lambda x: np.asarray(jax.device_put(x, self.replicated)), weights)
        return jax.device_get(weights)

    def slots(self, batch_size: int) -> list[int]:
        """The positions in a batch that this host reads. Any from `batch_size` on are padding."""
        is_local = [device.process_index == jax.process_index() for device in self.mesh.devices]
        mine = np.repeat(is_local, self.micro_batch_size // self.mesh.size)
        return np.flatnonzero(np.tile(mine, math.ceil(batch_size / len(mine)))).tolist()

    def put_batch[Tree](self, batch: Tree) -> Tree:
        """Sends this host's slots to the devices as [micro-batch, example, ...], padding them."""
        size = self.micro_batch_size // self.mesh.size * len(self.mesh.local_devices)

        def fold(x: np.ndarray) -> Any:
            if missing := -len(x) % size:
                x = np.concatenate([x, np.zeros((missing, *x.shape[1:]), x.dtype)])
            x = x.reshape(len(x) // size, size, *x.shape[1:])
            if size == self.micro_batch_size:
                return x
            return jax.make_array_from_process_local_data(self.micro_batches, x)

        return jax.device_put(jax.tree.map(fold, batch), self.micro_batches)


@dataclasses.dataclass(frozen=True)
class Batching:
    """What a config asks of a layout, before any device is known."""

    size: int  # Examples a step, over all devices.
    most_per_device: int | None
    shards_weights: bool

    def layout(self, usual_per_device: int | None = None, local: bool = False) -> Layout:
        """Spreads a batch over the devices of all hosts, or only over the `local` ones."""
        devices = jax.local_devices() if local else jax.devices()
        most = self.most_per_device or usual_per_device or self.size
        share = math.ceil(self.size / len(devices))
        per_device = math.ceil(share / math.ceil(share / most))  # This needs the least padding.
        by_host = np.array(sorted(devices, key=lambda device: device.process_index))
        mesh = Mesh(by_host, ("data",), axis_types=(AxisType.Auto,))
        return Layout(mesh, len(devices) * per_device, self.shards_weights)
