"""The window of labelled clips that leads up to each target (section 3.1)."""

import collections
import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int, Shaped

from arr_jax.data import timing
from arr_jax.data.clips import Clips
from arr_jax.data.dataset import Dataset
from arr_jax.data.segments import Segment
from arr_jax.data.tasks import ANTICIPATION, RECOGNITION, Window
from arr_jax.example import NO_LABEL, Example


class Reading(NamedTuple):
    views: Shaped[np.ndarray, "crops k ..."]  # Zeros where a clip is not observed.
    observed: Bool[np.ndarray, " k"]
    labels: Int[np.ndarray, " k"]


class Windows:
    """One window for each target among `segments`.

    Training windows take labels from `segments` alone. Evaluation windows take them from all rows,
    and keep gaps as *unknown* except in what a label encoder is given.
    """

    def __init__(
        self,
        dataset: Dataset,
        segments: Sequence[Segment],
        sampling: timing.Sampling,
        clips: Clips,
        unlabeled: str,
        *,
        training: bool,
    ) -> None:
        self.targets, self.clips, self.sampling = dataset.targets(segments), clips, sampling
        self.starts = np.array([target.start for target in self.targets])
        self._dataset, self._segments = dataset, segments
        self._unlabeled, self._training = unlabeled, training
        self._ends = sampling.clip_ends(self.starts)

    def __len__(self) -> int:
        return len(self.targets)

    def count(self, epoch: int) -> int:
        return len(self)

    def problems(self) -> list[str]:
        """Why some windows cannot be read."""
        return [
            problem
            for video, ends in self._ends_by_video()
            for problem in self.clips.problems(video, ends[timing.is_observed(ends)])
        ]

    def true_labels(self) -> Int[np.ndarray, "targets t"]:
        """Every window's labels, with gaps as *unknown* whatever training fills them with."""
        return self._labels[0]

    def example(self, index: int, rng: np.random.Generator, epoch: int = 0) -> Example:
        """Reads a target's window: once for training, or once for each evaluation crop."""
        target, (true, previous) = self.targets[index], self._labels
        views, observed, labels = self._read(
            target.video,
            self._ends[index],
            self._observed[index],
            true[index],
            previous[index],
            rng,
        )
        answers = self.task_labels(target.video, self._ends[index], labels, target.action)
        m, t = len(views), len(observed)
        return Example(
            clips=views.reshape(m * t, *views.shape[2:]),
            windows=np.arange(m * t).reshape(m, t),
            observed=np.array([observed] * m),
            labels={name: np.array([x] * m) for name, x in answers.items()},
            real=np.ones(m, bool),
        )

    def read(self, video: str, ends: Float[np.ndarray, " k"], rng: np.random.Generator) -> Reading:
        """Any clips of a video, labelled as these windows are."""
        timeline, observed = self._timelines[video], self.clips.is_observed(video, ends)
        true = np.where(observed, timeline.labels(ends), NO_LABEL)
        return self._read(video, ends, observed, true, timeline.previous_actions(ends), rng)

    def task_labels(self, video: str, ends: Any, labels: Any, upcoming: Any) -> dict[str, Any]:
        window = Window(self._timelines[video], ends, labels, upcoming)
        return {task.head.name: task.labels(window) for task in (RECOGNITION, ANTICIPATION)}

    def _read(
        self,
        video: str,
        ends: Float[np.ndarray, " k"],
        observed: Bool[np.ndarray, " k"],
        true: Int[np.ndarray, " k"],
        previous: Int[np.ndarray, " k"],
        rng: np.random.Generator,
    ) -> Reading:
        unknown = self._dataset.vocabulary.unknown
        filled = timing.fill_gaps(true, previous, unknown, self._unlabeled, rng)
        views = self.clips.read(video, ends[observed], filled[observed], rng)
        clips = np.zeros((len(views), len(ends), *views[0].shape[1:]), views[0].dtype)
        for crop, view in zip(clips, views, strict=True):
            crop[observed] = view
        return Reading(clips, observed, filled if self._training else true)

    @functools.cached_property
    def _observed(self) -> Bool[np.ndarray, "targets t"]:
        return np.concatenate([self.clips.is_observed(*group) for group in self._ends_by_video()])

    @functools.cached_property
    def _timelines(self) -> dict[str, timing.Timeline]:
        everything = itertools.chain(*self._dataset.splits.values())
        visible = set(self._segments if self._training else everything)
        held_out, unknown = (
            _by_video(self._dataset.held_out(visible)),
            self._dataset.vocabulary.unknown,
        )
        return {
            video: timing.Timeline(segments, unknown, held_out[video])
            for video, segments in _by_video(visible).items()
        }

    @functools.cached_property
    def _labels(self) -> tuple[Int[np.ndarray, "targets t"], Int[np.ndarray, "targets t"]]:
        """Each clip's label, and the last action to have stopped before it."""
        groups = [(self._timelines[video], ends) for video, ends in self._ends_by_video()]
        true = np.concatenate([timeline.labels(ends) for timeline, ends in groups])
        before = np.concatenate([timeline.previous_actions(ends) for timeline, ends in groups])
        unlabelled = np.array([target.action == NO_LABEL for target in self.targets])
        return np.where(self._observed & ~unlabelled[:, None], true, NO_LABEL), before

    def _ends_by_video(self) -> Iterator[tuple[str, Float[np.ndarray, "windows t"]]]:
        indices = range(len(self.targets))
        for video, group in itertools.groupby(indices, key=lambda i: self.targets[i].video):
            yield video, self._ends[list(group)]


def _by_video(segments: Iterable[Segment]) -> dict[str, list[Segment]]:
    groups = collections.defaultdict(list)
    for segment in segments:
        groups[segment.video].append(segment)
    return groups
