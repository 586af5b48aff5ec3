"""`map`, computed ahead by grain: in threads, or in worker processes that each have some."""

import contextlib
import itertools
import multiprocessing
import os
import shutil
import signal
import sys
import threading
import types
from collections.abc import Callable, Generator, Iterator, Sequence
from pathlib import Path

import grain

from arr_jax.parallel import devices

_MOST_THREADS = 16
_ENOUGH_THREADS = 8  # With more, they mainly wait for the interpreter's lock.
_THREADS_A_WORKER = 4
_LEAST_ITEMS = 2000  # Fewer are read sooner than workers start.
_SHARED_MEMORY = Path("/dev/shm")


def in_background[Item, Result](
    work: Callable[[Item], Result], items: Sequence[Item], threads: int, ahead: int = 0
) -> Generator[Result]:
    """Like `map`, but computed ahead in threads. Decoding releases the interpreter's lock."""
    with contextlib.closing(iter(_threaded(work, items, threads, ahead))) as iterator:
        yield from iterator


def useful(threads: int) -> int:
    """How many of these threads one process can keep busy with reading clips."""
    return min(threads, _MOST_THREADS)


def worker_count(threads: int, items: int, item_bytes: int, ahead: int) -> int:
    """How many worker processes should share the threads. At 0, this process is as good."""
    if threads <= _ENOUGH_THREADS or items < _LEAST_ITEMS or devices.on_cpu():
        return 0
    workers = threads // _THREADS_A_WORKER
    # Results cross in shared memory, of which a container may have only 64 MB.
    room = shutil.disk_usage(_SHARED_MEMORY).free if _SHARED_MEMORY.is_dir() else 0
    return workers if room > 4 * item_bytes * (ahead + 2 * workers) else 0


def in_workers[Item, Result](
    work: Callable[[Item], Result], items: Sequence[Item], workers: int, ahead: int
) -> Generator[Result]:
    """`in_background` in worker processes, each of which gets a pickled copy of `work`."""
    options = grain.MultiprocessingOptions(workers, per_worker_buffer_size=1 + ahead // workers)
    results = _threaded(work, items, _THREADS_A_WORKER, 0).mp_prefetch(options, _serve_parent)
    with contextlib.closing(iter(results)) as iterator:
        with _script_hidden():
            first = list(itertools.islice(iterator, workers))  # Every worker has then started.
        while first:  # Each holds shared memory until it is let go.
            yield first.pop(0)
        yield from iterator


def _threaded[Item, Result](
    work: Callable[[Item], Result], items: Sequence[Item], threads: int, ahead: int
) -> grain.IterDataset[Result]:
    # Grain's own read-ahead of 500 would hold gigabytes of pixels.
    options = grain.ReadOptions(threads, prefetch_buffer_size=max(ahead, 2 * threads))
    return grain.MapDataset.source(items).map(work).to_iter_dataset(options)


@contextlib.contextmanager
def _script_hidden() -> Iterator[None]:
    """Keeps new processes from importing the user's script, which may train as it is imported."""
    script, sys.modules["__main__"] = sys.modules["__main__"], types.ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = script


def _serve_parent(index: int, count: int) -> None:
    """Has a worker outlive a signal to its whole group, as the run must save, but not the run."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    parent = multiprocessing.parent_process()
    assert parent

    def leave_with_parent() -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=leave_with_parent, daemon=True).start()
