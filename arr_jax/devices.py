"""How work is spread over the devices, and what they compute in."""

import ctypes
import dataclasses
import math
import platform
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental.compilation_cache import compilation_cache
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

Tree = TypeVar("Tree")

_CPU_OPTIONS = {
    # XLA's usual schedule holds half as much memory again, and is no faster.
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
    "xla_cpu_prefer_vector_width": 512,  # Where the CPU has it.
}


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def keep_compilations(folder: Path) -> None:
    """Lets later runs reuse what this one compiles, unless JAX already has a folder for that."""
    if not jax.config.jax_compilation_cache_dir:
        compilation_cache.set_cache_dir(str(folder))
        compilation_cache.reset_cache()  # JAX looks for a folder only at its first compilation.
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)


def release_memory() -> None:
    """glibc would keep the gigabytes that loading weights and compiling have freed."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def native_dtype() -> str:
    """bfloat16 where the hardware multiplies it, and float32 elsewhere."""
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
    """Every device holds all the weights, and takes its share of each micro-batch."""

    mesh: Mesh
    micro_batch_size: int  # Examples at once, over all devices.

    @classmethod
    def over_all_devices(cls, batch_size: int, most_per_device: int) -> "Layout":
        count = jax.device_count()
        share = math.ceil(batch_size / count)
        per_device = math.ceil(share / math.ceil(share / most_per_device))  # The least padding.
        return cls(jax.make_mesh((count,), ("data",), (AxisType.Auto,)), count * per_device)

    @property
    def replicated(self) -> NamedSharding:
        return NamedSharding(self.mesh, PartitionSpec())

    @property
    def micro_batches(self) -> NamedSharding:
        return NamedSharding(self.mesh, PartitionSpec(None, "data"))

    @property
    def compiler_options(self) -> dict[str, Any]:
        return _CPU_OPTIONS if on_cpu() else {}

    def place(self, batch: Tree) -> Tree:
        """Sends a batch to the devices as [micro-batch, example, ...], padded with zeros."""

        def fold(x: np.ndarray) -> np.ndarray:
            if missing := -len(x) % self.micro_batch_size:
                x = np.concatenate([x, np.zeros((missing, *x.shape[1:]), x.dtype)])
            return x.reshape(-1, self.micro_batch_size, *x.shape[1:])

        return jax.device_put(jax.tree.map(fold, batch), self.micro_batches)
