"""Finds the file, of any kind, that an annotation's video name stands for."""

import collections
import hashlib
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple, Protocol

import numpy as np
from jaxtyping import UInt8
from numpy.typing import ArrayLike

from arr_jax.data.text import clean_name
from arr_jax.errors import UserError

VIDEO_SUFFIXES = frozenset(
    {".3gp", ".avi", ".flv", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4"}
    | {".mpeg", ".mpg", ".mts", ".mxf", ".ogv", ".ts", ".webm", ".wmv"}
)
# Windows, macOS and file servers keep deleted files and previews in these, out of sight.
_SYSTEM_FOLDERS = frozenset({"$recycle.bin", "__macosx", "#recycle", "@recycle", "@eadir"})
_SAMPLED_BYTES = 1 << 16
_INNER_SAMPLES, _INNER_BYTES = 32, 1 << 13
FINGERPRINT_LENGTH = 24


class Pixels(Protocol):
    """One video's frames, however they are stored."""

    path: Path
    content: str  # A hash that every copy of it shares.
    delay: float  # The time of the first frame on a player's clock.
    start: float  # Its time on the annotations' clock: `delay`, or 0 if they count frames.
    duration: float  # The time at which the last frame ends.

    def read(self, times: ArrayLike, short_side: int) -> UInt8[np.ndarray, "x h w c"]:
        """For each time, a frame that was shown at or before it, or else the first."""

    def fingerprint(self) -> str:
        """A hash that changes whenever the frames do."""


class Spelling(NamedTuple):
    """A video's name as the annotations write it, in its parts."""

    folders: tuple[str, ...]
    stem: str
    suffix: str

    @classmethod
    def of(cls, name: str) -> "Spelling":
        path = PurePosixPath(name.replace("\\", "/"))
        folders = tuple(part for part in path.parent.parts if part not in (path.anchor, ".."))
        if path.suffix.lower() in VIDEO_SUFFIXES:
            return cls(folders, path.stem, path.suffix.lower())
        return cls(folders, path.name, "")

    @property
    def path(self) -> str:
        return "/".join([*self.folders, self.stem])


class Media:
    """An index of the videos, frame folders or feature files under `root`, by video name."""

    def __init__(
        self, root: Path, paths: Iterable[Path], open: Callable[[Path], Any] | None, kind: str
    ) -> None:
        """`kind` is the noun in messages such as "there is no video named ..."."""
        self.root, self.open, self._kind = root, open, kind
        self._by_ending = collections.defaultdict(list)  # By the stem and any folders above it.
        for path in paths:
            for ending in endings(tuple(map(clean_name, (*path.parent.parts, path.stem)))):
                self._by_ending[ending].append(path)

    def find(self, name: str) -> Path:
        """The one path for a video's name, which may include folders and an extension."""
        folders, stem, suffix = Spelling.of(name)
        if self._kind != "video":
            suffix = ""  # The frames or features of "a.mp4" are stored under "a".
        elif (folders or suffix) and (direct := self.root / name.replace("\\", "/")).is_file():
            return direct
        named = self._by_ending.get((*folders, stem), [])
        matches = (path for path in named if suffix in ("", path.suffix.lower()))
        if not (first := next(matches, None)):
            raise UserError(
                f"there is no {self._kind} named {name} in {self.root}. Check data.media."
            )
        if other := next((path for path in matches if path.resolve() != first.resolve()), None):
            raise UserError(
                f"the {self._kind} {name} could be {first} or {other}. "
                "Give its folder and extension, or move the other away."
            )
        return first


def endings(parts: tuple[str, ...]) -> list[tuple[str, ...]]:
    """A path's parts, and then the same with one leading folder fewer each time."""
    return [parts[i:] for i in range(len(parts))]


def video_files(root: Path, open: Callable[[Path], Pixels]) -> Media:
    paths = list(files(root, VIDEO_SUFFIXES))
    if not paths:
        raise NoMediaError(f"there are no videos in {root}. Set data.media to their folder.")
    return Media(root, paths, open, "video")


def names_alone(names: Iterable[str]) -> Media:
    """An index of bare names, for label input. `a` and `folder/a` count as the same video."""
    spellings = {Spelling.of(name)._replace(suffix="") for name in names}
    shorter = {
        s._replace(folders=s.folders[i + 1 :]) for s in spellings for i in range(len(s.folders))
    }
    paths = [Path(f"{spelling.path}.*") for spelling in sorted(spellings - shorter)]
    return Media(Path(), paths, None, "name")


class NoMediaError(UserError):
    """The folder holds nothing of the kind that was asked for."""


def walk(root: Path) -> Iterator[tuple[Path, list[str]]]:
    """Yields each visible folder under `root` once, following links, with its visible files."""
    if not root.is_dir():
        raise NoMediaError(f"there is no folder {root}. Check data.media.")
    seen = set()
    for folder, subfolders, names in os.walk(root, followlinks=True):
        subfolders[:] = _visible(subfolders)
        if (real := Path(folder).resolve()) in seen:
            subfolders.clear()
            continue
        seen.add(real)
        yield Path(folder), _visible(names)


def _visible(names: Iterable[str]) -> list[str]:
    return sorted(x for x in names if not (x.startswith(".") or x.lower() in _SYSTEM_FOLDERS))


def files(root: Path, suffixes: Iterable[str]) -> Iterator[Path]:
    endings = tuple(suffixes)
    for folder, names in walk(root):
        yield from (folder / name for name in names if name.lower().endswith(endings))


def file_fingerprint(path: Path, with_time: bool = True) -> str:
    """A hash of a file's size, modification time and two ends. Moving the file leaves it alone."""
    status = path.stat()
    digest = hashlib.sha256(f"{status.st_size} {status.st_mtime_ns * with_time}".encode())
    with path.open("rb") as file:
        digest.update(file.read(_SAMPLED_BYTES))
        file.seek(max(status.st_size - _SAMPLED_BYTES, 0))
        digest.update(file.read())
    return digest.hexdigest()[:FINGERPRINT_LENGTH]


def file_content(path: Path) -> str:
    """A hash that all copies of a file share: of its size and ends, then of samples in between."""
    size, digest = path.stat().st_size, hashlib.sha256()
    with path.open("rb") as file:
        for sample in range(_INNER_SAMPLES):
            file.seek(size * sample // _INNER_SAMPLES)
            digest.update(file.read(_INNER_BYTES))
    return file_fingerprint(path, with_time=False) + digest.hexdigest()[:8]


def scaled(sides: tuple[int, ...], short_side: int | None) -> tuple[int, int]:
    """A frame's two sides, scaled so that the shorter is `short_side`."""
    scale = short_side / min(sides) if short_side else 1
    return round(sides[0] * scale), round(sides[1] * scale)
