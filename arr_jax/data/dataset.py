"""Annotated segments by split, with what is known of their videos."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Iterable, Mapping, Sequence

from arr_jax.data.inputs import Input
from arr_jax.data.recordings import Recording
from arr_jax.data.segments import Segment, Subsets, by_video
from arr_jax.data.sources.media import Spelling
from arr_jax.data.splits import Group, shuffled
from arr_jax.errors import UserError
from arr_jax.vocabulary import Vocabulary

_LEAST_TO_VALIDATE, _ENOUGH_TO_VALIDATE = 10, 20  # In targets.


@dataclasses.dataclass(frozen=True)
class Sides:
    """Which splits a run trains on, and which it scores."""

    train: tuple[str, ...] = ("train",)
    scored: str = "val"
    spares_holdout: bool = False  # Whether training leaves out the videos of `holdout`.
    fold: int = 1
    folds: int | None = None  # If set, `val` is that fold of so many, in a cross-validation.


@dataclasses.dataclass(frozen=True)
class Dataset:
    """Annotated segments by split, with the input that reads their videos."""

    vocabulary: Vocabulary
    splits: dict[str, list[Segment]]  # "train", "val" and any "test", with background, in order.
    input: Input
    sides: Sides = dataclasses.field(default_factory=Sides)
    subsets: Subsets = dataclasses.field(default_factory=dict)
    # The next three are by video.
    spellings: Mapping[str, Spelling] = dataclasses.field(default_factory=dict)
    recordings: Mapping[str, Recording] = dataclasses.field(default_factory=dict)
    groups: Mapping[str, Group] = dataclasses.field(default_factory=dict)
    notes: Sequence[str] = ()  # What was noticed while opening it.
    shares_videos: bool = False  # Whether the benchmark splits by clip, as EGTEA does.
    is_version_1: bool = False  # Whether it has the names and splits of release 0.1.

    def segments(self, split: str) -> list[Segment]:
        """A split's segments. `holdout` is a stable share of the videos in `train`."""
        if split != "holdout":
            return self.splits.get(split, [])
        held = [s for s in self.splits["train"] if self.recordings[s.video].split == split]
        if not held:
            raise too_few_to_split(split)
        return held

    @functools.cached_property
    def training(self) -> list[Segment]:
        """The segments that a run may learn from, in order."""
        left_out = set(self.segments("holdout")) if self.sides.spares_holdout else set()
        chosen = {segment for split in self.sides.train for segment in self.segments(split)}
        return sorted(chosen - left_out)

    @functools.cached_property
    def ends(self) -> dict[str, float]:
        """When each video ends or, where its media does not tell, when its labels do."""
        by_stop = sorted(itertools.chain(*self.splits.values()), key=lambda segment: segment.stop)
        durations = {name: video.duration for name, video in self.input.videos.items()}
        known = {name: x for name, x in durations.items() if math.isfinite(x)}
        return {segment.video: segment.stop for segment in by_stop} | known

    def validation_videos(self, share: float) -> list[str]:
        """Whole groups of training videos with about a `share` of the targets, to validate on.

        There are none if they would have too few targets to judge by, or over half of all.
        """
        videos = by_video(self.training)
        counts = {video: len(self.targets(segments)) for video, segments in videos.items()}
        contents = {video: self.recordings[video].content for video in videos}
        chosen: list[str] = []
        total, count = sum(counts.values()), 0
        wanted = max(share * total, _ENOUGH_TO_VALIDATE) if share else 0
        for group in shuffled({x: self.groups[x] for x in videos}, contents, "validation"):
            size = sum(counts[video] for video in group)
            is_nearer = count + size / 2 < wanted or count < min(wanted, _LEAST_TO_VALIDATE)
            if is_nearer and count + size <= total / 2:
                chosen, count = chosen + group, count + size
        return sorted(chosen) if count >= _LEAST_TO_VALIDATE else []

    @property
    def labelled(self) -> list[Segment]:
        """The segments of all splits but a test set."""
        return self.splits["train"] + self.splits["val"]

    @property
    def held_out(self) -> list[Segment]:
        """The targets of any split that a run may not learn from."""
        everything = set(itertools.chain(*self.splits.values()))
        return self.targets(sorted(everything - set(self.training)))

    def targets(self, segments: Iterable[Segment]) -> list[Segment]:
        """The segments that are actions, and not background."""
        return [segment for segment in segments if segment.action != self.vocabulary.unknown]


def too_few_to_split(split: str) -> UserError:
    return UserError(
        f"the {split} split holds out whole videos, so it needs at least two. "
        "Identical files, and the videos of one group, count as one."
    )
