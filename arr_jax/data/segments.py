"""What every annotation reader produces."""

import collections
import dataclasses
from collections.abc import Iterable
from typing import NamedTuple

from arr_jax.vocabulary import Vocabulary


class Segment(NamedTuple):
    """An annotated stretch of a video, in seconds."""

    video: str
    start: float
    stop: float
    action: int  # `Vocabulary.unknown` for background, and `NO_LABEL` in a test set.
    origin: str  # "file:line", for messages.
    id: str = ""  # The benchmark's own name for the row.


type Subsets = dict[str, dict[str, set[str]]]
"""The ids of rows that are also scored on their own, as in `subsets["tail"]["verb"]`."""

PARTS = ("action", "verb", "noun")
UNSPLIT = ""


@dataclasses.dataclass(frozen=True)
class Annotations:
    vocabulary: Vocabulary
    splits: dict[str, list[Segment]]  # If the files name no splits, the one key is `UNSPLIT`.
    problems: list[str]  # Rows that could not be read.
    folds: tuple[int, ...] = ()  # The numbers of the folds that the files define.
    subsets: Subsets = dataclasses.field(default_factory=dict)
    covers_videos: bool = False  # Whether labels run to each video's end, as frame-wise ones do.
    shares_videos: bool = False  # Whether the benchmark splits by clip, as EGTEA does.
    groups: dict[str, str] = dataclasses.field(default_factory=dict)  # Of the videos that have one.
    notes: tuple[str, ...] = ()  # What is usable, but may not be what was meant.


def by_video(segments: Iterable[Segment]) -> dict[str, list[Segment]]:
    """Groups segments by their video. Any other video has an empty list."""
    groups = collections.defaultdict(list)
    for segment in segments:
        groups[segment.video].append(segment)
    return groups
