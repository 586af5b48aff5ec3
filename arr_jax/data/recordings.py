"""How a run remembers its videos, and recognises them in a later dataset."""

import collections
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import NamedTuple

from arr_jax.data.sources.media import FINGERPRINT_LENGTH, Spelling, endings


class Recording(NamedTuple):
    """What is known of a video, whichever form it is stored in. Any but the name may be unknown."""

    name: str
    content: str = ""  # A hash of its media. Extracted features have their video's.
    first_start: str = ""  # When its first action starts, which tells apart videos of one name.
    split: str = ""  # "train", "holdout", "val" or "test".


def as_documents(videos: Iterable[Recording]) -> list[dict[str, str]]:
    return [video._asdict() for video in sorted(videos)]


def from_documents(stored: Iterable[dict[str, str] | str]) -> list[Recording]:
    """Recordings as JSON holds them. Release 0.1 stored only their names."""
    return [Recording(x) if isinstance(x, str) else Recording(**x) for x in stored]


class Past(NamedTuple):
    """What an earlier run has settled about a dataset."""

    recordings: Sequence[Recording] = ()  # They stay on the sides that they had.
    width: int | None = None  # The width of its stored features.
    is_version_1: bool = False  # Whether the run goes on by the names and splits of release 0.1.


def recognise(known: Iterable[Recording], ours: Iterable[Recording]) -> dict[str, list[Recording]]:
    """The `known` recordings that each of `ours` is, by name. Strangers are left out.

    Equal content settles it. A copy that was re-encoded, or turned into features, is known by its
    name and its first action. Where there is no content to compare, either of those is enough.
    A recording that one rule has found is not looked for by the weaker ones.
    """
    unclaimed, strangers = set(known), list(ours)
    found: dict[str, list[Recording]] = {}
    for known_keys, our_keys, fits in _RULES:
        index: dict[Hashable, dict[Hashable, Recording]] = collections.defaultdict(dict)
        for x in sorted(unclaimed):
            for key in known_keys(x):  # One of each kind stands for all, or thousands could match.
                index[key].setdefault((x.split, x.first_start, bool(x.content)), x)
        for video in strangers:
            candidates = (x for key in our_keys(video) for x in index.get(key, {}).values())
            if same := [x for x in candidates if fits(x, video)]:
                found[video.name] = same
                unclaimed.difference_update(same)
        strangers = [video for video in strangers if video.name not in found]
    return found


class _Rule(NamedTuple):
    """Two recordings are one if they share a key, and `fits` allows it."""

    known_keys: Callable[[Recording], Iterable[Hashable]]
    our_keys: Callable[[Recording], Iterable[Hashable]]
    fits: Callable[[Recording, Recording], bool]


def _parts(video: Recording) -> tuple[str, ...]:
    folders, stem, _ = Spelling.of(video.name)
    return (*folders, stem)


def _lacks_content(a: Recording, b: Recording) -> bool:
    return not (a.content and b.content)


def _may_be_one(a: Recording, b: Recording) -> bool:
    starts = {a.first_start, b.first_start} - {""}
    return _lacks_content(a, b) or len(starts) < 2


_RULES = (
    _Rule(  # The same content, of which release 0.1 stored only the start.
        lambda x: [x.content] if x.content else [],
        lambda x: {x.content, x.content[:FINGERPRINT_LENGTH]},
        lambda a, b: True,
    ),
    _Rule(lambda x: [_parts(x)], lambda x: [_parts(x)], _may_be_one),  # The same name.
    _Rule(lambda x: [_parts(x)], lambda x: endings(_parts(x)), _may_be_one),  # With more folders.
    _Rule(lambda x: endings(_parts(x)), lambda x: [_parts(x)], _may_be_one),  # With fewer.
    _Rule(  # In a folder of another name.
        lambda x: [(_parts(x)[-1], x.first_start)] if x.first_start else [],
        lambda x: [(_parts(x)[-1], x.first_start)],
        _lacks_content,
    ),
)
