"""Training examples in which neighbouring targets share their clips.

Each epoch, a video's windows move to the nearest points of one grid of clips, at a new phase.
Windows that then overlap need their common clips encoded only once.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from arr_jax.data.tasks import Window
from arr_jax.data.windows import Windows
from arr_jax.example import NO_LABEL, Example


class _Packs(NamedTuple):
    points: Int[np.ndarray, " targets"]  # Where on its video's grid each window ends.
    phases: Float[np.ndarray, " targets"]
    bounds: list[int]  # Example i has the targets from `bounds[i]` up to `bounds[i + 1]`.


def pack(videos: Sequence[int], points: Sequence[int], t: int, k: int, m: int) -> list[int]:
    """Groups sorted windows of `t` clips: one video, at most `k` clips and `m` windows a group."""
    bounds, clips = [0], t
    for i in range(1, len(points)):
        clips += min(points[i] - points[i - 1], t)
        if videos[i] != videos[i - 1] or clips > k or i - bounds[-1] == m:
            bounds.append(i)
            clips = t
    return [*bounds, len(points)]


class PackedWindows:
    """The same targets as `windows`, in examples of `k` clips."""

    def __init__(self, windows: Windows, k: int, seed: int) -> None:
        self._windows, self._k, self._seed = windows, k, seed
        self._m = max(k // 2, 1)  # Few stretches hold more targets than this.
        self._videos = np.unique(windows.anchors.videos, return_inverse=True)[1]
        self._packs = functools.lru_cache(maxsize=2)(self._pack)

    def __reduce__(self) -> tuple[type, tuple[Windows, int, int]]:
        return type(self), (self._windows, self._k, self._seed)  # A cache cannot be pickled.

    def count(self, epoch: int) -> int:
        return len(self._packs(epoch).bounds) - 1

    def example(self, index: int, rng: np.random.Generator, epoch: int) -> Example:
        windows, packs = self._windows, self._packs(epoch)
        sampling = windows.input.sampling
        first, last = packs.bounds[index : index + 2]
        video, upcoming = windows.anchors.videos[first], windows.anchors.upcoming[first:last]
        each_window = packs.points[first:last, None] - sampling.steps_back
        points, slots = np.unique(each_window, return_inverse=True)
        ends = packs.phases[first] + points * sampling.clip_seconds
        (clips,), observed, labels = windows.read(video, ends, rng)

        def padded(x: np.ndarray, size: int = self._m, fill: int = 0) -> np.ndarray:
            return np.concatenate([x, np.full((size - len(x), *x.shape[1:]), fill, x.dtype)])

        known = Window(windows.timelines[video], ends[slots], labels[slots], upcoming)
        answers = windows.labelling.labels(known)
        return Example(
            clips=padded(clips, self._k),
            windows=padded(slots),
            observed=padded(observed[slots]),
            labels={name: padded(x, fill=NO_LABEL) for name, x in answers.items()},
            real=padded(np.ones(last - first, bool)),
        )

    def _pack(self, epoch: int) -> _Packs:
        sampling = self._windows.input.sampling
        rng = np.random.default_rng([self._seed, epoch, 0, 1])
        phases = rng.uniform(0, sampling.clip_seconds, self._videos.max() + 1)[self._videos]
        points = sampling.nearest_points(self._windows.anchors.times, phases)
        sizes = sampling.num_clips, self._k, self._m
        return _Packs(points, phases, pack(self._videos.tolist(), points.tolist(), *sizes))
