"""Videos that were extracted to numbered JPEG files."""

import array
import collections
import hashlib
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import UInt8
from numpy.typing import ArrayLike

from arr_jax.data import timing
from arr_jax.data.readers import rulstm
from arr_jax.data.sources import jpeg
from arr_jax.data.sources.media import Media, NoMediaError, scaled, walk
from arr_jax.errors import UserError

_NUMBERED = re.compile(r"(.*?)(\d{1,12})(\.jpe?g)", re.IGNORECASE)
_RULSTM_MARK = "_frame_"  # As in P01_01_frame_0000000001.jpg, in any folder.
_FLOW = re.compile(r"flow|^[uvxy][-_]?$", re.IGNORECASE)  # As in flow_x_00001.jpg, or x_00001.jpg.
_FRAMES_SAMPLED = 32
_EPIC_VIDEO = re.compile(r"P\d\d_(\d\d\d?)")


class _Pattern(NamedTuple):
    """What the names of one video's frames share."""

    folder: Path
    prefix: str
    suffix: str


class Frames:
    """One video's frames, numbered without gaps from 0 or 1. The first is shown at time 0."""

    delay = start = 0.0

    def __init__(self, pattern: _Pattern, numbers: array.array, digits: int, fps: float) -> None:
        self._pattern, self._digits, self._first = pattern, digits, min(min(numbers), 1)
        self._fps, self._count = fps, max(numbers) + 1 - self._first
        self.path = pattern.folder / f"{pattern.prefix}*{pattern.suffix}"
        self.duration = self._count / fps
        if len(numbers) != self._count:
            ordered = np.append(np.unique(numbers), -1)
            gap = np.argmax(ordered != np.arange(len(ordered)) + self._first)
            raise UserError(
                f"{self.path} has {len(numbers)} frames, but its numbers run to {max(numbers)}. "
                f"Extract them all, starting with {self._file(int(gap)).name}."
            )
        self._shape = jpeg.decode(self._file(0)).shape[:2]
        jpeg.decode(self._file(self._count - 1))  # An extraction that stopped cuts this one short.
        digest = hashlib.sha256(f"{self._count}".encode())
        for index in np.unique(np.linspace(0, self._count - 1, _FRAMES_SAMPLED, dtype=int)):
            digest.update(self._file(int(index)).read_bytes())
        self.content = digest.hexdigest()[:32]

    def read(self, times: ArrayLike, short_side: int) -> UInt8[np.ndarray, "x h w c"]:
        indices = timing.frames_shown_at_rate(self._fps, self._count, np.asarray(times))
        return jpeg.decode_each(indices, self._file, scaled(self._shape, short_side))

    def fingerprint(self) -> str:
        digest = hashlib.sha256(f"{self._fps}".encode() + self._file(0).read_bytes())
        for status in (self._file(index).stat() for index in range(self._count)):
            digest.update(f"{status.st_size} {status.st_mtime_ns} ".encode())
        return digest.hexdigest()[:24]

    def _file(self, index: int) -> Path:
        folder, prefix, suffix = self._pattern
        return folder / f"{prefix}{index + self._first:0{self._digits}}{suffix}"


def frame_folders(root: Path, fps: float | None) -> Media:
    """Indexes the frames under `root`. Their folder names the video, unless their names do."""
    numbers: dict[_Pattern, array.array] = collections.defaultdict(lambda: array.array("q"))
    digits: dict[_Pattern, int] = {}
    for folder, names in walk(root):
        for match in filter(None, map(_NUMBERED.fullmatch, names)):
            pattern = _Pattern(folder, match[1], match[3])
            numbers[pattern].append(int(match[2]))
            digits[pattern] = min(digits.get(pattern, len(match[2])), len(match[2]))
    if not numbers:
        raise NoMediaError(f"there are no numbered JPEG frames in {root}. Check data.media.")

    videos = collections.defaultdict(list)
    for pattern in numbers:
        named = pattern.prefix.endswith(_RULSTM_MARK)
        video = pattern.folder / (pattern.prefix.removesuffix(_RULSTM_MARK) if named else "")
        videos[Path(f"{video.absolute()}.*")].append(pattern)

    def open_frames(path: Path) -> Frames:
        in_colour = [pattern for pattern in videos[path] if not _FLOW.search(pattern.prefix)]
        pattern, *others = in_colour or videos[path]
        if others:
            raise UserError(
                f"{pattern.folder} holds frames named {pattern.prefix}*{pattern.suffix} and "
                f"{others[0].prefix}*{others[0].suffix}. Move one kind away."
            )
        return Frames(pattern, numbers[pattern], digits[pattern], fps or _known_rate(pattern))

    return Media(root, videos, open_frames, "set of frames")


def _known_rate(pattern: _Pattern) -> float:
    """The rate at which the benchmarks' publishers extracted frames with such names."""
    if pattern.prefix.endswith(_RULSTM_MARK):
        return rulstm.FPS
    if pattern.prefix == "frame_" and (epic := _EPIC_VIDEO.fullmatch(pattern.folder.name)):
        return 50 if len(epic[1]) == 3 else 60
    raise UserError("these frames' names do not tell their rate. Set data.fps to it.")
