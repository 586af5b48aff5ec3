"""What every annotation reader produces."""

import dataclasses
from typing import NamedTuple


class Segment(NamedTuple):
    """An annotated stretch of a video, in seconds from its first frame."""

    video: str
    start: float
    stop: float
    action: int  # `Vocabulary.unknown` for background.
    origin: str  # "file:line", for messages.


@dataclasses.dataclass(frozen=True)
class Vocabulary:
    """The actions in class order, and each one's verb and noun where the data has them."""

    actions: tuple[str, ...]
    verbs: tuple[str, ...] = ()
    nouns: tuple[str, ...] = ()

    @property
    def unknown(self) -> int:
        """The extra class for unlabelled time. It comes after the actions, and has no name."""
        return len(self.actions)


@dataclasses.dataclass(frozen=True)
class Annotations:
    vocabulary: Vocabulary
    splits: dict[str, list[Segment]]  # All under `UNSPLIT` where the files name no splits.
    problems: list[str]  # Rows that could not be read.
    covers_videos: bool = False  # Whether labels run to each video's end, as frame-wise ones do.
    has_folds: bool = False


UNSPLIT = ""
