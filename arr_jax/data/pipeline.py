"""Batches of windows, decoded in the background by grain.

A batch is a function of the seed and the step alone, so a resumed run needs no iterator state.
"""

import bisect
import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Generator, Iterable, Sequence
from typing import Any, Protocol

import jax
import numpy as np

from arr_jax.data import background
from arr_jax.data.stretches import Stretches
from arr_jax.data.windows import Windows

type Reader = Callable[[int], Any]  # From a place in the stream to its example. None is padding.
type Slots = Sequence[int] | None  # The places in each batch to read, if not all.


class Examples(Protocol):
    def count(self, epoch: int) -> int: ...

    def example(self, index: int, rng: np.random.Generator, epoch: int) -> Any:
        """One example, as a named tuple of arrays. An example of zeros is padding."""


def training_batches(
    examples: Examples, batch_size: int, steps: range, seed: int, threads: int, slots: Slots = None
) -> Generator[Any]:
    """The batches of these steps. An epoch shows each example once, and pads its last batch."""
    firsts = [0]  # Each epoch's first position.
    while firsts[-1] < steps.stop * batch_size:
        epoch_steps = math.ceil(examples.count(len(firsts) - 1) / batch_size)
        firsts.append(firsts[-1] + epoch_steps * batch_size)

    def read(position: int) -> Any:
        epoch = bisect.bisect_right(firsts, position) - 1
        slot = position - firsts[epoch]
        order = _order(seed, epoch, examples.count(epoch))
        if slot >= len(order):
            return None
        rng = np.random.default_rng([seed, epoch, 1 + slot])
        return examples.example(order[slot], rng, epoch)

    return _batches(examples, read, steps, batch_size, threads, slots)


def evaluation_batches(
    windows: Windows | Stretches, batch_size: int, threads: int, slots: Slots = None
) -> Generator[Any]:
    """Every target or stretch once and in order, with the last batch padded."""

    def read(index: int) -> Any:
        is_real = index < len(windows)
        return windows.example(index, np.random.default_rng(index)) if is_real else None

    steps = range(math.ceil(len(windows) / batch_size))
    return _batches(windows, read, steps, batch_size, threads, slots)


def padding(examples: Examples) -> Any:
    """An example of zeros."""
    return jax.tree.map(np.zeros_like, examples.example(0, np.random.default_rng(0), 0))


@functools.lru_cache(maxsize=2)
def _order(seed: int, epoch: int, count: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch]).permutation(count)


def _batches(
    source: Examples, read: Reader, steps: range, batch_size: int, threads: int, slots: Slots
) -> Generator[Any]:
    places = slots or range(batch_size)
    zeros = padding(source)  # This also labels all windows, which each thread would do at once.

    def example(number: int) -> Any:
        step, i = divmod(number, len(places))
        return (places[i] < batch_size and read(step * batch_size + places[i])) or zeros

    def stack(examples: Iterable[Any]) -> Any:
        return jax.tree.map(lambda *leaves: np.array(leaves), *examples)

    def batch(step: int) -> Any:
        return stack(example(step * len(places) + i) for i in range(len(places)))

    if threads == 1:
        # A window of features or labels takes less time to read than to pass between threads.
        yield from background.in_background(batch, steps, threads=1)
        return
    numbers = range(steps.start * len(places), steps.stop * len(places))
    size, ahead = sum(x.nbytes for x in jax.tree.leaves(zeros)), 2 * len(places)
    if workers := background.worker_count(threads, len(numbers), size, ahead):
        examples = background.in_workers(example, numbers, workers, ahead)
    else:
        examples = background.in_background(example, numbers, background.useful(threads), ahead)
    with contextlib.closing(examples):
        for _ in steps:
            yield stack(itertools.islice(examples, len(places)))
