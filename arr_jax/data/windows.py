"""The window of labelled clips that leads up to each anchor (section 3.1)."""

import copy
import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Int, Shaped

from arr_jax.data import timing
from arr_jax.data.dataset import Dataset
from arr_jax.data.inputs import Ends, Input, Rng
from arr_jax.data.segments import Segment, by_video
from arr_jax.data.tasks import Labelling, Window
from arr_jax.data.timing import Labels
from arr_jax.errors import UserError
from arr_jax.example import NO_LABEL, Example


class Anchors(NamedTuple):
    """The video and the time at which each window ends. A window sees nothing later."""

    videos: list[str]
    times: Float[np.ndarray, " windows"]
    upcoming: Int[np.ndarray, " windows"]  # The action that starts τa later, or `NO_LABEL`.

    @classmethod
    def before(cls, targets: Sequence[Segment], sampling: timing.Sampling) -> "Anchors":
        """An anchor τa before each target."""
        times = sampling.anchor_time([target.start for target in targets])
        return cls([s.video for s in targets], times, np.array([s.action for s in targets]))

    def clip_ends(self, sampling: timing.Sampling) -> Iterator[tuple[str, np.ndarray]]:
        """Each video in turn, with the ends of its windows' clips as [windows, t]."""
        for video, group in itertools.groupby(range(len(self.videos)), self.videos.__getitem__):
            yield video, sampling.ends_until(self.times[list(group)])


class Reading(NamedTuple):
    views: Shaped[np.ndarray, "crops k ..."]  # Zeros where a clip is not observed.
    observed: Bool[np.ndarray, " k"]
    labels: Int[np.ndarray, " k"]


class Windows:
    """One window for each target of the dataset's training side, or of its scored split.

    Training windows take labels from the training side alone. Evaluation windows take them from all
    rows, and keep gaps as *unknown* except in what a label encoder is given.
    """

    def __init__(self, data: Dataset, labelling: Labelling, *, training: bool) -> None:
        self.data, self.input, self.labelling, self.training = data, data.input, labelling, training
        segments = data.training if training else data.segments(data.sides.scored)
        self.targets = data.targets(segments)
        self.videos = sorted(
            {s.video for s in (segments if labelling.at_all_moments else self.targets)}
        )
        if not self.targets:
            split = " and ".join(data.sides.train) if training else data.sides.scored
            key = "data.train_splits" if training else "data.eval_split (holdout is part of train)"
            raise UserError(f"there are no actions in {split}. Add some, or change {key}.")
        self.anchors = Anchors.before(self.targets, self.input.sampling)
        self._ends = self.input.sampling.ends_until(self.anchors.times)

    def __len__(self) -> int:
        return len(self._ends)

    def count(self, epoch: int) -> int:
        return len(self)

    def reading(self, input: Input) -> Self:
        """The same windows on another form of their input: prepared frames, or cached features."""
        windows = copy.copy(self)
        windows.input = input
        return windows

    def within(self, videos: Iterable[str]) -> Self:
        """These windows, for `Stretches` that cover only some of their videos."""
        windows = copy.copy(self)
        windows.videos = sorted(videos)
        return windows

    def true_labels(self) -> Int[np.ndarray, "windows t"]:
        """Every window's labels, with gaps as *unknown* whatever training fills them with."""
        return self._labels[0]

    def example(self, index: int, rng: Rng, epoch: int = 0) -> Example:
        """Reads a window: once for training, or once for each evaluation crop."""
        video, ends, observed = self.anchors.videos[index], self._ends[index], self._observed[index]
        true, previous = self._labels
        views, _, labels = self._read(video, ends, observed, true[index], previous[index], rng)
        window = Window(self.timelines[video], ends, labels, self.anchors.upcoming[index])
        m, t = len(views), len(observed)
        # A model of all moments learns from stretches, and reads a window only to be scored.
        answers = {} if self.labelling.at_all_moments else self.labelling.labels(window)
        return Example(
            clips=views.reshape(m * t, *views.shape[2:]),
            windows=np.arange(m * t).reshape(m, t),
            observed=np.array([observed] * m),
            labels={name: np.array([x] * m) for name, x in answers.items()},
            real=np.ones(m, bool),
        )

    def read(self, video: str, ends: Ends, rng: Rng) -> Reading:
        """Any clips of a video, labelled as these windows are."""
        timeline, observed = self.timelines[video], self.input.is_observed(video, ends)
        true = np.where(observed, timeline.labels(ends), NO_LABEL)
        return self._read(video, ends, observed, true, timeline.previous_actions(ends), rng)

    @functools.cached_property
    def timelines(self) -> dict[str, timing.Timeline]:
        """Each video's labels, as far as these windows may know them."""
        data = self.data
        visible = data.training if self.training else itertools.chain(*data.splits.values())
        hidden = by_video(data.held_out if self.training else [])
        return {
            video: timing.Timeline(
                segments, data.vocabulary.unknown, hidden[video], data.ends[video]
            )
            for video, segments in by_video(visible).items()
        }

    def _read(
        self, video: str, ends: Ends, observed: np.ndarray, true: Labels, previous: Labels, rng: Rng
    ) -> Reading:
        unknown = self.data.vocabulary.unknown
        filled = timing.fill_gaps(true, previous, unknown, self.labelling.unlabeled, rng)
        views = self.input.read(video, ends[observed], filled[observed], rng, self.training)
        clips = np.zeros((len(views), len(ends), *views[0].shape[1:]), views[0].dtype)
        for crop, view in zip(clips, views, strict=True):
            crop[observed] = view
        return Reading(clips, observed, filled if self.training else true)

    @functools.cached_property
    def _observed(self) -> Bool[np.ndarray, "windows t"]:
        groups = self.anchors.clip_ends(self.input.sampling)
        return np.concatenate([self.input.is_observed(video, ends) for video, ends in groups])

    @functools.cached_property
    def _labels(self) -> tuple[Int[np.ndarray, "windows t"], Int[np.ndarray, "windows t"]]:
        """Each clip's label, and the last action to have stopped before it."""
        groups = [(self.timelines[v], x) for v, x in self.anchors.clip_ends(self.input.sampling)]
        true = np.concatenate([timeline.labels(ends) for timeline, ends in groups])
        before = np.concatenate([timeline.previous_actions(ends) for timeline, ends in groups])
        return np.where(self._observed, true, NO_LABEL), before


def unreadable(data: Dataset) -> list[str]:
    """The reasons, if any, why a window that the run trains on or scores cannot be read."""
    sampling, used = data.input.sampling, {*data.training, *data.segments(data.sides.scored)}
    return [
        problem
        for video, ends in Anchors.before(data.targets(sorted(used)), sampling).clip_ends(sampling)
        for problem in data.input.problems(video, ends[timing.is_observed(ends)])
    ]
