"""The processes of one run, each on its own host. With one, nothing here touches the network."""

import os
from collections.abc import Callable, Sequence

import jax
import numpy as np
from jax.experimental import multihost_utils

from arr_jax.errors import UserError

_SILENCE_SECONDS = 40  # After this long, the others take a silent host for dead, and exit.
_LEAVING_SECONDS = 40  # How long a host that exits waits for the others.


def join(coordinator: str, count: int | None, index: int | None, auto: bool) -> None:
    """Connects to the other hosts, if there are any. Call it before any device is used."""
    if not (coordinator or auto) or jax.distributed.is_initialized():
        return
    jax.config.update("jax_enable_preemption_service", False)  # It would swallow SIGTERM.
    # Only the first host would store programs, and hosts can hang when some load and some compile.
    jax.config.update("jax_enable_compilation_cache", False)
    try:
        jax.distributed.initialize(
            coordinator or None,
            count,
            index,
            cluster_detection_method=None if auto else "deactivate",
            coordinator_bind_address=coordinator or None,
            heartbeat_timeout_seconds=_SILENCE_SECONDS,
            shutdown_timeout_seconds=_LEAVING_SECONDS,
        )
    except (RuntimeError, ValueError) as error:
        raise UserError(f"cannot join the other hosts: {error} Check distributed.*.") from None
    barrier()  # The first exchange allows less delay than later ones, so it happens now.


def cores() -> int:
    """The CPU cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def is_main() -> bool:
    return jax.process_index() == 0


def greatest(value: float) -> float:
    """The greatest of the hosts' values. It returns once all hosts have called it."""
    if jax.process_count() == 1:
        return value
    return float(multihost_utils.process_allgather(np.float32(value)).max())


def any_host(flag: bool) -> bool:
    return bool(greatest(flag))


def barrier() -> None:
    any_host(False)


def on_main(action: Callable[[], object]) -> None:
    """Runs `action` on the main host, while all others wait.

    A host that exited meanwhile would give up on the main one within a minute, and abort it.
    """
    barrier()
    if is_main():
        action()
    barrier()


def share_out[Item](fill_cache: Callable[[Sequence[Item]], object], items: Sequence[Item]) -> None:
    """Has each host do its share of cached work, and then whatever its cache still lacks."""
    if jax.process_count() > 1:
        fill_cache(items[jax.process_index() :: jax.process_count()])
        barrier()
    fill_cache(items)
