"""Batches of windows, decoded in the background by grain.

A batch is a function of the seed and the step alone, so a resumed run needs no iterator state.
"""

import contextlib
import functools
import math
from collections.abc import Callable, Generator, Sequence

import grain
import numpy as np

from arr_jax.data.windows import Windows
from arr_jax.example import Example


def steps_per_epoch(windows: Windows, batch_size: int) -> int:
    return math.ceil(len(windows) / batch_size)


def training_batches(
    windows: Windows, batch_size: int, steps: range, seed: int, threads: int
) -> Generator[Example]:
    """The batches of these steps. An epoch shows each target once, and pads its last batch."""
    slots = steps_per_epoch(windows, batch_size) * batch_size

    @functools.lru_cache(maxsize=2)
    def order(epoch: int) -> np.ndarray:
        return np.random.default_rng([seed, epoch]).permutation(len(windows))

    def read(position: int) -> Example | None:
        epoch, slot = divmod(position, slots)
        if slot >= len(windows):
            return None
        return windows.example(order(epoch)[slot], np.random.default_rng([seed, epoch, 1 + slot]))

    positions = grain.MapDataset.range(steps.start * batch_size, steps.stop * batch_size)
    return _batches(positions, read, batch_size, threads)


def evaluation_batches(windows: Windows, batch_size: int, threads: int) -> Generator[Example]:
    """Every target once and in order, with the last batch padded."""

    def read(index: int) -> Example | None:
        return (
            windows.example(index, np.random.default_rng(index)) if index < len(windows) else None
        )

    positions = grain.MapDataset.range(steps_per_epoch(windows, batch_size) * batch_size)
    return _batches(positions, read, batch_size, threads)


def _batches(
    positions: grain.MapDataset[int],
    read: Callable[[int], Example | None],
    batch_size: int,
    threads: int,
) -> Generator[Example]:
    # Threads are enough, since FFmpeg runs outside the GIL. Grain's own read-ahead of 500 windows
    # would hold gigabytes.
    options = grain.ReadOptions(threads, prefetch_buffer_size=max(2 * batch_size, threads))
    examples = positions.map(read).to_iter_dataset(options, allow_nones=True)
    with contextlib.closing(iter(examples.batch(batch_size, batch_fn=_stack))) as batches:
        yield from batches


def _stack(examples: Sequence[Example | None]) -> Example:
    """Stacks examples, with zeros for those that are padding."""
    real = [example for example in examples if example is not None]
    padding = [Example(*map(np.zeros_like, real[0]))] * (len(examples) - len(real))
    return Example(*map(np.stack, zip(*real, *padding, strict=True)))
