"""The time rules: which frames a target may see, and which label each clip has.

Time is float64 seconds from a video's first frame. Everything that compares times asks this module.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float, Int
from numpy.typing import ArrayLike

from arr_jax.data.segments import Segment
from arr_jax.example import NO_LABEL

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


def grid(duration: float, interval: float) -> Float[np.ndarray, " x"]:
    """The multiples of `interval`, from 0 to `duration`."""
    return np.arange(int((duration + TOLERANCE) / interval) + 1) * interval


@dataclasses.dataclass(frozen=True)
class Sampling:
    """Where the clips of a target's window lie (section 3.1)."""

    num_clips: int  # T
    frames_per_clip: int  # n
    anticipation_time: float  # τa
    clip_seconds: float  # δ

    def clip_ends(self, target_start: Float[np.ndarray, "*x"] | float) -> Float[np.ndarray, "*x t"]:
        """e_t = s − τa − (T − t)·δ."""
        steps_back = np.arange(self.num_clips)[::-1]
        starts = np.asarray(target_start)[..., None]
        return starts - self.anticipation_time - steps_back * self.clip_seconds

    def nearest_points(
        self, target_start: Float[np.ndarray, " x"], phase: Float[np.ndarray, " x"]
    ) -> Int[np.ndarray, " x"]:
        """The j for which `phase` + j·δ is nearest to e_T. Only training may shift a window so."""
        last_end = target_start - self.anticipation_time
        return np.rint((last_end - phase) / self.clip_seconds).astype(int)

    def frame_times(self, ends: Float[np.ndarray, "*t"]) -> Float[np.ndarray, "*t n"]:
        """n times δ/n apart, the last at e_t. Those before the video repeat its first frame."""
        n = self.frames_per_clip
        return np.maximum(ends[..., None] - np.arange(n)[::-1] * self.clip_seconds / n, 0)


def is_observed(ends: Float[np.ndarray, "*t"]) -> Bool[np.ndarray, "*t"]:
    """False for a clip that ends before the video starts. Nothing is read for it."""
    return ends >= -TOLERANCE


def is_clear(
    first: Float[np.ndarray, " x"], last: Float[np.ndarray, " x"], start: float, stop: float
) -> Bool[np.ndarray, " x"]:
    """Whether no time from `first` to `last` lies in the segment from `start` to `stop`."""
    return (last + TOLERANCE < start) | (stop <= first + TOLERANCE)


class Timeline:
    """The labels of one video. Time inside a `held_out` segment has none."""

    def __init__(
        self, segments: Sequence[Segment], unknown: int, held_out: Sequence[Segment] = ()
    ) -> None:
        def precedence(segment: Segment) -> tuple[int, int, int]:
            start, stop = round(segment.start / TOLERANCE), round(segment.stop / TOLERANCE)
            return -start, stop, segment.action

        ordered = sorted(segments, key=precedence)
        self._unknown = unknown
        self._spans, self._held_out = _spans(ordered), _spans(held_out)
        self._actions = np.array([segment.action for segment in ordered], np.int32)

    def labels(self, ends: Float[np.ndarray, " t"]) -> Int[np.ndarray, " t"]:
        """The label of each clip: that of the segment with start ≤ e_t < stop, or *unknown*.

        Of several segments, the latest to start wins, then the earliest to stop, then the lowest
        class. A clip that is held out or not observed gets `NO_LABEL`.
        """
        labels = self._first_action(_inside(ends, self._spans), self._actions)
        hidden = _inside(ends, self._held_out).any(axis=1) | ~is_observed(ends)
        return np.where(hidden, NO_LABEL, labels)

    def previous_actions(self, ends: Float[np.ndarray, " t"]) -> Int[np.ndarray, " t"]:
        """The last action to have stopped by each time, or *unknown* before the first."""
        order = np.argsort(-self._spans[:, 1], kind="stable")
        stopped = self._spans[order, 1] <= ends[:, None] + TOLERANCE
        actions = self._actions[order]
        return self._first_action(stopped & (actions != self._unknown), actions)

    def _first_action(
        self, matches: Bool[np.ndarray, "t s"], actions: Int[np.ndarray, " s"]
    ) -> Int[np.ndarray, " t"]:
        or_unknown = np.column_stack([matches, np.ones(len(matches), bool)])
        return np.append(actions, [self._unknown])[or_unknown.argmax(axis=1)]


def fill_gaps(
    labels: Int[np.ndarray, " t"],
    previous: Int[np.ndarray, " t"],
    unknown: int,
    unlabeled: str,
    rng: np.random.Generator,
) -> Int[np.ndarray, " t"]:
    """Labels unannotated clips in one of Table 1's three ways."""
    if unlabeled == "unknown":
        return labels
    fill = previous if unlabeled == "previous" else rng.integers(unknown, size=len(labels))
    return np.where(labels == unknown, fill, labels)


def next_labels(labels: Int[np.ndarray, "*m t"], target: ArrayLike) -> Int[np.ndarray, "*m t"]:
    """Position t predicts label t + 1, and the last position predicts the target."""
    return np.concatenate([labels[..., 1:], np.asarray(target)[..., None]], axis=-1)


def _spans(segments: Sequence[Segment]) -> Float[np.ndarray, "s 2"]:
    return np.array([(s.start, s.stop) for s in segments], np.float64).reshape(-1, 2)


def _inside(
    times: Float[np.ndarray, " t"], spans: Float[np.ndarray, "s 2"]
) -> Bool[np.ndarray, "t s"]:
    nudged = times[:, None] + TOLERANCE
    return (spans[:, 0] <= nudged) & (nudged < spans[:, 1])
