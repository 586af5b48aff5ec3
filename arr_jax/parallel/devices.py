"""What the devices compute in, how programs are compiled for them, and what fits on them."""

import ctypes
import functools
import platform
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
from jax.experimental.compilation_cache import compilation_cache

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


def jit(function: Callable[..., Any], **options: Any) -> jax.stages.Wrapped:
    """`jax.jit` for the devices at hand, with float32 products in full precision."""
    compiler_options = _COMPILER_OPTIONS.get(jax.default_backend())
    return jax.jit(precise(function), compiler_options=compiler_options, **options)


def precise[**Inputs, Output](function: Callable[Inputs, Output]) -> Callable[Inputs, Output]:
    """Keeps a function's float32 products from being TF32 on a GPU, or bfloat16 on a TPU."""

    @functools.wraps(function)
    def call(*arguments: Inputs.args, **options: Inputs.kwargs) -> Output:
        with jax.default_matmul_precision("highest"):
            return function(*arguments, **options)

    return call


def memory_limit() -> int | None:
    """The bytes that JAX may use on one accelerator. None on a CPU."""
    return (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")


def memory_needed(program: jax.stages.Compiled) -> int:
    """The bytes of a program's inputs, outputs and temporaries on one device."""
    memory: Any = program.memory_analysis()
    held = memory.argument_size_in_bytes + memory.output_size_in_bytes - memory.alias_size_in_bytes
    return held + memory.temp_size_in_bytes


def is_out_of_memory(error: Exception) -> bool:
    return "RESOURCE_EXHAUSTED" in str(error)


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
    if is_out_of_memory(error):
        return "the device is out of memory. Lower train.micro_batch_size, or set train.remat=true."
    if jax.distributed.is_initialized() and re.search("Gloo|NCCL|UNAVAILABLE", str(error)):
        return (
            f"the hosts could not reach one another: {error}\n"
            "If one has stopped, run the same commands again, to go on from the checkpoint."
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
