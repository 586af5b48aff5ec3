"""What every annotation reader produces."""

import dataclasses
from typing import NamedTuple

import numpy as np
from jaxtyping import Int


class Segment(NamedTuple):
    """An annotated stretch of a video, in seconds from its first frame."""

    video: str
    start: float
    stop: float
    action: int  # `Vocabulary.unknown` for background, and `NO_LABEL` in a test set.
    origin: str  # "file:line", for messages.
    id: str = ""  # The benchmark's own name for the row.


@dataclasses.dataclass(frozen=True)
class Vocabulary:
    """The actions in class order, and each one's verb and noun where the data has them."""

    actions: tuple[str, ...]
    verbs: tuple[str, ...] = ()
    nouns: tuple[str, ...] = ()
    verb_ids: tuple[int, ...] = ()  # EK100's, by which a submission names an action.
    noun_ids: tuple[int, ...] = ()

    @property
    def unknown(self) -> int:
        """The extra class for unlabelled time. It comes after the actions, and has no name."""
        return len(self.actions)

    @property
    def parts(self) -> tuple[tuple[str, ...], ...]:
        """Each action's verb, and each one's noun, as far as the data has them."""
        return tuple(names for names in (self.verbs, self.nouns) if names)


def numbered(names: tuple[str, ...]) -> Int[np.ndarray, " actions"]:
    """Each action's verb, or each one's noun, as its place among the sorted names."""
    return np.unique(names, return_inverse=True)[1]


Subsets = dict[str, dict[str, set[str]]]
"""The ids of rows that are also scored on their own, as in `subsets["tail"]["verb"]`."""

PARTS = ("action", "verb", "noun")
UNSPLIT = ""


@dataclasses.dataclass(frozen=True)
class Annotations:
    vocabulary: Vocabulary
    splits: dict[str, list[Segment]]  # All under `UNSPLIT` where the files name no splits.
    problems: list[str]  # Rows that could not be read.
    folds: tuple[int, ...] = ()  # All that the files define.
    subsets: Subsets = dataclasses.field(default_factory=dict)
    covers_videos: bool = False  # Whether labels run to each video's end, as frame-wise ones do.
    shares_videos: bool = False  # Whether the benchmark splits by clip, as EGTEA does.
