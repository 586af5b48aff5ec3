"""What `check` says of data that is usable but will disappoint, and of data that is not usable."""

import collections
from collections.abc import Iterator, Sequence

import numpy as np

from arr_jax.data import timing
from arr_jax.data.dataset import Dataset
from arr_jax.data.segments import Segment, by_video
from arr_jax.data.text import some_of
from arr_jax.errors import UserError

_FEW = 5


def require_learnable(data: Dataset) -> None:
    if not data.vocabulary.actions:
        raise UserError("the annotations have no class but background. Label some actions.")
    if not (targets := data.targets(data.training)):
        splits = " and ".join(data.sides.train)
        raise UserError(f"there are no actions in {splits}. Add some, or change data.train_splits.")
    if len(_unseen(data, targets)) == len(targets):
        raise UserError(
            f"there is nothing to learn from: no training action has video {_ahead(data)} before "
            "it starts. Use untrimmed videos, and check the start times."
        )


def notes(data: Dataset) -> list[str]:
    return [*data.notes, *_of_times(data), *_of_classes(data), *_of_videos(data)]


def _of_times(data: Dataset) -> Iterator[str]:
    targets = data.targets(data.labelled)
    if unseen := _unseen(data, targets):
        yield (
            f"{len(unseen):,} of {len(targets):,} targets have no video {_ahead(data)} before "
            f"them, and are predicted from no observation: {_origins(unseen)}."
        )
    instants = [(target.video, round(target.start / timing.TOLERANCE)) for target in targets]
    counts = collections.Counter(instants)
    if tied := [s for s, instant in zip(targets, instants, strict=True) if counts[instant] > 1]:
        yield (
            f"{len(tied):,} targets start at the same instant as another in their video, so they "
            f"get the same prediction: {_origins(tied)}."
        )


def _of_classes(data: Dataset) -> Iterator[str]:
    names, split = data.vocabulary.actions, data.sides.scored
    counts = collections.Counter(names[target.action] for target in data.targets(data.training))
    scored = [] if split == "test" else data.targets(data.segments(split))
    if not (scored or split == "test"):
        yield f"There are no actions in {split}, so there is nothing to score."
    if len(names) == 1:
        yield f"The only class is {names[0]}, so the next action is always right, whatever is seen."
    if absent := sorted({names[target.action] for target in scored} - counts.keys()):
        yield f"These classes are only in {split}, and are not learned: {some_of(absent, 10)}."
    if rare := [name for name in sorted(counts) if counts[name] < _FEW]:
        yield f"These classes have fewer than {_FEW} training examples: {some_of(rare, 10)}."


def _of_videos(data: Dataset) -> Iterator[str]:
    train, val = ({s.video for s in data.splits[side]} for side in ("train", "val"))
    trained = {data.groups[video][0] for video in train - val}
    if alike := sorted(video for video in val - train if data.groups[video][0] in trained):
        yield (
            "These videos in val share their group with one in train, which flatters their "
            f"score: {some_of(alike)}."
        )
    ends = {video: max(s.stop for s in rows) for video, rows in by_video(data.labelled).items()}
    videos = data.input.videos
    if videos and all(ends[video] < videos[video].duration / 2 for video in ends):
        yield (
            "In every video, the labels end before its middle. Check that times are in seconds, "
            "and that any data.fps is right."
        )


def _unseen(data: Dataset, targets: Sequence[Segment]) -> list[Segment]:
    """The targets whose windows have no observed clip."""
    unseen = []
    for video, own in by_video(targets).items():
        times = data.input.sampling.anchor_time([target.start for target in own])
        unseen += [own[i] for i in np.flatnonzero(~data.input.is_observed(video, times))]
    return unseen


def _ahead(data: Dataset) -> str:
    return f"{data.input.sampling.anticipation_time:g} s"


def _origins(segments: Sequence[Segment]) -> str:
    return some_of([segment.origin for segment in segments])
