"""The time rules: which frames a target may see, and which label each clip has.

Time is float64 seconds on a player's clock, or from the first frame where labels count frames.
Everything that compares times asks this module.
"""

import dataclasses
import functools
import math
from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float, Int
from numpy.typing import ArrayLike

from arr_jax.data.segments import Segment
from arr_jax.example import NO_LABEL

type Labels = Int[np.ndarray, " t"]

TOLERANCE = 1e-6
"""Times this close are equal. In floats, 17/15 - 1 < 2/15."""


def frames_shown(
    frame_times: Float[np.ndarray, " frames"], times: Float[np.ndarray, "*x"]
) -> Int[np.ndarray, "*x"]:
    """The index of the last frame shown at or before each time; -1 before the first."""
    return np.searchsorted(frame_times, times + TOLERANCE, side="right") - 1


def frames_shown_at_rate(
    fps: float, count: int, times: Float[np.ndarray, "*x"]
) -> Int[np.ndarray, "*x"]:
    """`frames_shown`, for `count` frames of which frame i is shown at i / `fps`."""
    return np.minimum(np.floor((times + TOLERANCE) * fps).astype(int), count - 1)


def grid(last: float, interval: float, first: float = 0.0) -> Float[np.ndarray, " x"]:
    """The times that lie `interval` apart, from `first` up to `last`."""
    return first + np.arange(int((last - first + TOLERANCE) / interval) + 1) * interval


def moments(end: float, interval: float) -> Float[np.ndarray, " x"]:
    """The multiples of `interval` within a video that lasts until `end`, from 0."""
    times = grid(end, interval)
    return times[is_before(times, end) | (times == 0)]


@dataclasses.dataclass(frozen=True)
class Sampling:
    """Where a window's clips, and each clip's frames, lie in time (section 3.1)."""

    num_clips: int  # T
    frames_per_clip: int  # n
    anticipation_time: float  # τa
    clip_seconds: float  # δ
    history_seconds: float | None = None  # From the first clip's end to the last's.

    @functools.cached_property
    def steps_back(self) -> Int[np.ndarray, " t"]:
        """How many δ each clip lies before the last: T − t, or more with `history_seconds`."""
        steps = np.arange(self.num_clips)[::-1]
        if not self.history_seconds:
            return steps
        extra = self.history_seconds / self.clip_seconds - steps[0]
        return steps + np.rint(extra * (steps / max(self.num_clips - 1, 1)) ** 3).astype(int)

    def clip_ends(self, target_start: Float[np.ndarray, "*x"] | float) -> Float[np.ndarray, "*x t"]:
        """The clips before a target that starts at s: e_t = s − τa − (T − t)·δ."""
        return self.ends_until(self.anchor_time(target_start))

    def anchor_time(self, target_start: ArrayLike) -> Float[np.ndarray, "*x"]:
        """The latest time that a target may see, e_T = s − τa."""
        return np.asarray(target_start) - self.anticipation_time

    def ends_until(self, time: ArrayLike) -> Float[np.ndarray, "*x t"]:
        """The end of each clip of the window that is anchored at `time`."""
        return np.asarray(time)[..., None] - self.steps_back * self.clip_seconds

    def nearest_points(
        self, last_end: Float[np.ndarray, " x"], phase: Float[np.ndarray, " x"]
    ) -> Int[np.ndarray, " x"]:
        """The j for which `phase` + j·δ is nearest to e_T. Only training may use this shift."""
        return np.rint((last_end - phase) / self.clip_seconds).astype(int)

    @functools.cached_property
    def frame_offsets(self) -> Float[np.ndarray, " n"]:
        """The offsets of a clip's n frames from its end. They lie δ/n apart, and the last is 0."""
        return np.arange(1 - self.frames_per_clip, 1) * self.clip_seconds / self.frames_per_clip

    def frame_times(self, ends: Float[np.ndarray, "*t"]) -> Float[np.ndarray, "*t n"]:
        """The times of each clip's frames. Times before the video repeat its first frame."""
        return np.maximum(ends[..., None] + self.frame_offsets, 0)


def is_observed(ends: Float[np.ndarray, "*t"]) -> Bool[np.ndarray, "*t"]:
    """False for a clip that ends before the video starts. Nothing is read for it."""
    return ends >= -TOLERANCE


def is_before(times: Float[np.ndarray, "*t"], end: float) -> Bool[np.ndarray, "*t"]:
    return times + TOLERANCE < end


def is_within(waits: ArrayLike, horizon: ArrayLike) -> Bool[np.ndarray, "..."]:
    return np.asarray(waits) <= np.asarray(horizon) + TOLERANCE


def is_clear(
    first: Float[np.ndarray, " x"], last: Float[np.ndarray, " x"], start: float, stop: float
) -> Bool[np.ndarray, " x"]:
    """Whether no time from `first` to `last` lies in the segment from `start` to `stop`."""
    return (last + TOLERANCE < start) | (stop <= first + TOLERANCE)


class Timeline:
    """The labels of one video, up to its `end`. Time inside a `held_out` segment has none."""

    def __init__(
        self,
        segments: Sequence[Segment],
        unknown: int,
        held_out: Sequence[Segment] = (),
        end: float = math.inf,
    ) -> None:
        def precedence(segment: Segment) -> tuple[int, int, int]:
            start, stop = round(segment.start / TOLERANCE), round(segment.stop / TOLERANCE)
            return -start, stop, segment.action

        ordered = sorted(segments, key=precedence)
        self._edges = np.unique([x for s in (*segments, *held_out) for x in (s.start, s.stop)])
        self._labels = np.full(len(self._edges) + 1, unknown, np.int32)  # Up to each edge.
        painted = [*((s, s.action) for s in reversed(ordered)), *((s, NO_LABEL) for s in held_out)]
        for segment, label in painted:
            first, last = np.searchsorted(self._edges, (segment.start, segment.stop), "right")
            self._labels[first:last] = label

        actions = (segment for segment in reversed(ordered) if segment.action != unknown)
        stopped = sorted(actions, key=lambda segment: segment.stop)
        self._stops = np.array([s.stop for s in stopped])
        self._previous = np.array([unknown, *(s.action for s in stopped)], np.int32)

        started = sorted(
            [*((s.start, s.action) for s in stopped), *((s.start, NO_LABEL) for s in held_out)]
        )
        self._starts = np.array([*(start for start, _ in started), math.inf])
        self._started = np.array([*(action for _, action in started), NO_LABEL], np.int32)
        self._unknown, self.end = unknown, end

    def labels(self, ends: Float[np.ndarray, "*t"]) -> Int[np.ndarray, "*t"]:
        """The label of each clip: that of the segment with start ≤ e_t < stop, or *unknown*.

        Of several segments, the latest to start wins, then the earliest to stop, then the lowest
        class. A clip that is held out or not observed gets `NO_LABEL`.
        """
        labels = self._labels[1 + frames_shown(self._edges, ends)]
        return np.where(is_observed(ends), labels, NO_LABEL)

    def previous_actions(self, ends: Float[np.ndarray, "*t"]) -> Int[np.ndarray, "*t"]:
        """The last action to have stopped by each time, or *unknown* before the first."""
        return self._previous[1 + frames_shown(self._stops, ends)]

    def next_actions(self, times: Float[np.ndarray, "*t"]) -> Int[np.ndarray, "*t"]:
        """The first action to start after each time. `NO_LABEL` if none, or if it is held out."""
        return self._started[1 + frames_shown(self._starts, times)]

    def next_starts(self, times: Float[np.ndarray, "*t"]) -> Float[np.ndarray, "*t"]:
        """When each of the `next_actions` starts, or infinity."""
        return self._starts[1 + frames_shown(self._starts, times)]

    def waits(self, times: Float[np.ndarray, " t"]) -> Float[np.ndarray, "t classes"]:
        """The seconds from each time to each action's next start, or infinity if none is seen.

        The last column has the seconds for which the labels go on: up to the video's end, or to
        anything held out. What starts after that is not known.
        """

        def until(action: int) -> Float[np.ndarray, " t"]:
            starts = np.append(self._starts[self._started == action], math.inf)
            return starts[1 + frames_shown(starts, times)] - times

        watched = np.minimum(until(NO_LABEL), self.end - times)
        watched[is_observed(times) & (self.labels(times) == NO_LABEL)] = 0
        waits = np.full((len(times), self._unknown + 1), np.inf, np.float32)
        for action in set(self._started.tolist()) - {NO_LABEL}:
            waits[:, action] = np.where(is_within(wait := until(action), watched), wait, np.inf)
        waits[:, -1] = watched
        return waits


def fill_gaps(
    labels: Labels, previous: Labels, unknown: int, unlabeled: str, rng: np.random.Generator
) -> Labels:
    """Labels unannotated clips in one of Table 1's three ways."""
    if unlabeled == "unknown":
        return labels
    fill = previous if unlabeled == "previous" else rng.integers(unknown, size=len(labels))
    return np.where(labels == unknown, fill, labels)


def next_labels(labels: Int[np.ndarray, "*m t"], target: ArrayLike) -> Int[np.ndarray, "*m t"]:
    """Position t predicts label t + 1, and the last position predicts the target."""
    return np.concatenate([labels[..., 1:], np.asarray(target)[..., None]], axis=-1)
