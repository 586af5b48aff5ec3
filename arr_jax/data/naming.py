"""The file behind each name in the annotations, and the one name that it then goes by."""

import collections
from collections.abc import Sequence
from pathlib import Path

from arr_jax.data.segments import Segment
from arr_jax.data.sources.media import Media, Spelling
from arr_jax.errors import UserError


def find_files(segments: Sequence[Segment], media: Media, problems: list[str]) -> dict[str, Path]:
    """The file behind each video name. Different names for one file get the same path."""
    paths: dict[str, Path] = {}
    files: dict[Path, Path] = {}
    for name, origin in sorted({s.video: s.origin for s in reversed(segments)}.items()):
        try:
            path = media.find(name)
            paths[name] = files.setdefault(path.resolve(), path)
        except UserError as error:
            problems.append(f"{origin}: {error}")
    return paths


def fullest_names(paths: dict[str, Path]) -> dict[Path, str]:
    """Of the names that the annotations give each file, the one that says most."""

    def fullness(name: str) -> tuple[int, str, str]:
        folders, _, suffix = Spelling.of(name)
        return len(folders), suffix, name

    return {paths[name]: name for name in sorted(paths, key=fullness)}


def shortest_names[File](names: dict[File, str]) -> dict[File, str]:
    """The shortest form of each file's name that no other file shares."""
    spellings = {path: Spelling.of(name) for path, name in names.items()}
    forms = {path: (s.stem, s.path, s.path + s.suffix, str(path)) for path, s in spellings.items()}
    counts = collections.Counter(form for each in forms.values() for form in set(each))
    return {path: next(f for f in each if counts[f] == 1) for path, each in forms.items()}
