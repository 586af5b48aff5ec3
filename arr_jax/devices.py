"""How work is spread over the devices, and what they compute in."""

import dataclasses
import math
from pathlib import Path
from typing import TypeVar

import jax
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

Tree = TypeVar("Tree")


def native_dtype() -> str:
    """bfloat16 where the hardware multiplies it, and float32 elsewhere."""
    device = jax.devices()[0]
    if device.platform == "cpu":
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
    def compiler_options(self) -> dict[str, str]:
        """On a CPU, XLA's usual schedule holds half as much memory again, and is no faster."""
        on_cpu = self.mesh.devices.flat[0].platform == "cpu"
        return {"xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED"} if on_cpu else {}

    def place(self, batch: Tree) -> Tree:
        """Sends a batch to the devices as [micro-batch, example, ...], padded with zeros."""

        def fold(x: np.ndarray) -> np.ndarray:
            if missing := -len(x) % self.micro_batch_size:
                x = np.concatenate([x, np.zeros((missing, *x.shape[1:]), x.dtype)])
            return x.reshape(-1, self.micro_batch_size, *x.shape[1:])

        return jax.device_put(jax.tree.map(fold, batch), self.micro_batches)
