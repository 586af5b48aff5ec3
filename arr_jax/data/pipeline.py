"""Batches of windows, decoded in the background by grain.

A batch is a function of the seed and the step alone, so a resumed run needs no iterator state.
"""

import bisect
import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Generator, Sequence
from typing import Any, Protocol, TypeVar

import grain
import numpy as np

from arr_jax.data.clips import Clips, PixelClips
from arr_jax.data.windows import Windows
from arr_jax.example import Example

Task = TypeVar("Task")
Result = TypeVar("Result")


class Examples(Protocol):
    @property
    def clips(self) -> Clips: ...

    def count(self, epoch: int) -> int: ...

    def example(self, index: int, rng: np.random.Generator, epoch: int) -> Any:
        """A named tuple of arrays, which is padding if they are all zeros."""


def training_batches(
    examples: Examples, batch_size: int, steps: range, seed: int, threads: int
) -> Generator[Any]:
    """The batches of these steps. An epoch shows each example once, and pads its last batch."""
    firsts = [0]  # Each epoch's first position.
    while firsts[-1] < steps.stop * batch_size:
        epoch_steps = math.ceil(examples.count(len(firsts) - 1) / batch_size)
        firsts.append(firsts[-1] + epoch_steps * batch_size)

    @functools.lru_cache(maxsize=2)
    def order(epoch: int) -> np.ndarray:
        return np.random.default_rng([seed, epoch]).permutation(examples.count(epoch))

    def read(position: int) -> Any:
        epoch = bisect.bisect_right(firsts, position) - 1
        slot = position - firsts[epoch]
        if slot >= len(order(epoch)):
            return None
        rng = np.random.default_rng([seed, epoch, 1 + slot])
        return examples.example(order(epoch)[slot], rng, epoch)

    return _batches(examples, read, steps, batch_size, threads)


def evaluation_batches(windows: Windows, batch_size: int, threads: int) -> Generator[Example]:
    """Every target once and in order, with the last batch padded."""

    def read(index: int) -> Example | None:
        return (
            windows.example(index, np.random.default_rng(index)) if index < len(windows) else None
        )

    return _batches(windows, read, range(math.ceil(len(windows) / batch_size)), batch_size, threads)


def in_background(
    work: Callable[[Task], Result], tasks: Sequence[Task], threads: int, ahead: int = 0
) -> Generator[Result]:
    """`map`, computed a little ahead. Threads are enough, since decoding runs outside the GIL."""
    # Grain's own read-ahead of 500 would hold gigabytes of pixels.
    options = grain.ReadOptions(threads, prefetch_buffer_size=max(ahead, 2 * threads))
    results = grain.MapDataset.source(tasks).map(work).to_iter_dataset(options, allow_nones=True)
    with contextlib.closing(iter(results)) as iterator:
        yield from iterator


def _batches(
    source: Examples,
    read: Callable[[int], Any],
    steps: range,
    batch_size: int,
    threads: int,
) -> Generator[Any]:
    def read_batch(step: int) -> Any:
        return _stack([read(step * batch_size + slot) for slot in range(batch_size)])

    if not isinstance(source.clips, PixelClips):
        # Such a window takes less time to read than to hand from one thread to another.
        yield from in_background(read_batch, steps, threads=1)
        return
    if steps:
        read(steps.start * batch_size)  # It labels all windows, or every thread would at once.
    positions = range(steps.start * batch_size, steps.stop * batch_size)
    with contextlib.closing(in_background(read, positions, threads, 2 * batch_size)) as examples:
        for _ in steps:
            yield _stack(list(itertools.islice(examples, batch_size)))


def _stack(examples: Sequence[Any]) -> Any:
    """Stacks named tuples of arrays, with zeros for those that are `None`."""
    real = [example for example in examples if example is not None]
    padding = [list(map(np.zeros_like, real[0]))] * (len(examples) - len(real))
    return real[0]._make(map(np.array, zip(*real, *padding, strict=True)))
