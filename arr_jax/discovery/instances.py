"""Action instances, and the frames that the Node Attention Module learns from."""

import collections
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from arr_jax.example import Frames
from arr_jax.models.nam import nearest

_INSTANCES, _FRAMES, _BACKGROUND = 16, 24, 64  # How many of each a step samples.
_CANDIDATES = 256  # The frames of another instance among which the nearest is sought.
_REACH = 0.03  # How far a positive may be from its anchor, as a share of the mean instance.


class Instance(NamedTuple):
    video: str
    action: str
    rows: Int[np.ndarray, " x"]  # The indices of its frames in the video's track.


def runs(values: Int[np.ndarray, " t"]) -> Iterator[tuple[int, int, int]]:
    """Yields the value, the start and the stop of each run of equal values."""
    bounds = [0, *(1 + np.flatnonzero(np.diff(values))).tolist(), len(values)]
    return ((int(values[a]), a, b) for a, b in itertools.pairwise(bounds) if b > a)


class FrameExamples:
    """Pairs sampled frames with positives: a frame close in time, or its match elsewhere."""

    def __init__(
        self,
        embedded: Mapping[str, Float[np.ndarray, "t d"]],
        instances: Sequence[Instance],
        steps: int,
        across: float,  # The share of positives that come from another instance of the action.
    ) -> None:
        self._steps, self._across = steps, across
        self._frames = [embedded[x.video][x.rows] for x in instances]
        self.foreground = np.concatenate(self._frames)
        lengths = np.array([len(x.rows) for x in instances])
        self._chances, self._reach = lengths / lengths.sum(), max(round(_REACH * lengths.mean()), 1)
        alike = collections.defaultdict(list)
        outside = {video: np.ones(len(x), bool) for video, x in embedded.items()}
        for i, instance in enumerate(instances):
            alike[instance.action].append(i)
            outside[instance.video][instance.rows] = False
        self._alike = [alike[instance.action] for instance in instances]
        background = [embedded[video][rows] for video, rows in outside.items()]
        self._background = np.concatenate(background)

    def count(self, epoch: int) -> int:
        return self._steps

    def example(self, index: int, rng: np.random.Generator, epoch: int) -> Frames:
        chosen = rng.choice(len(self._frames), _INSTANCES, p=self._chances).tolist()
        anchors, positives = map(np.array, zip(*(self._pairs(i, rng) for i in chosen), strict=True))
        background = rng.choice(self._background, _BACKGROUND if len(self._background) else 0)
        return Frames(anchors, positives, background, np.ones((), bool))

    def _pairs(self, i: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        frames, alike = self._frames[i], self._alike[i]
        rows = rng.integers(len(frames), size=_FRAMES)
        near = rows + rng.integers(-self._reach, self._reach + 1, _FRAMES)
        positives = frames[np.clip(near, 0, len(frames) - 1)]
        if len(alike) > 1:
            other = alike[rng.integers(len(alike) - 1)]
            candidates = self._frames[alike[-1] if other == i else other]
            candidates = candidates[:: 1 + len(candidates) // _CANDIDATES]
            moved = rng.random(_FRAMES) < self._across
            positives[moved] = candidates[nearest(positives[moved], candidates)]
        return frames[rows], positives
