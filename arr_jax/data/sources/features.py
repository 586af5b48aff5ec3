"""One video's stored features, and the `.npy` file that holds them."""

import dataclasses
import functools
import hashlib
import math
from collections.abc import Callable
from pathlib import Path

import numpy as np
from jaxtyping import Float, Int

from arr_jax.data.sources.manifest import Manifest
from arr_jax.errors import UserError

VALUES_AT_ONCE = 1 << 20


@dataclasses.dataclass(frozen=True, eq=False)
class Features:
    """One video's features. All of them were finite when they were opened."""

    path: Path
    times: Float[np.ndarray, " rows"]  # The time of the latest pixel behind each row.
    duration: float  # NaN where it is not known.
    width: int
    fetch: Callable[[Int[np.ndarray, " x"]], Float[np.ndarray, "x d"]]
    content: str  # A hash of all their values.
    source: str = ""  # The content of the video that they were extracted from, if that is known.
    manifest: Manifest | None = None  # With one, rows are clips. Otherwise they are frames.
    longest_gap: float = math.inf  # How old a row may be and still stand for a time.

    def read(self, rows: Int[np.ndarray, "*x"]) -> Float[np.ndarray, "*x d"]:
        return np.asarray(self.fetch(rows.ravel()), np.float32).reshape(*rows.shape, self.width)


class Array:
    """A `.npy` file with two axes. Opening it hashes and checks all its values."""

    def __init__(self, path: Path) -> None:
        self.path, self._modified = path, path.stat().st_mtime_ns
        values = _mapped(path, self._modified)
        self.shape, self.content = values.shape, content_of(values)
        self._is_finite = all(is_finite(piece).all() for piece in _pieces(values))

    def as_frames(self, interval: float, lookahead: int, frames_last: bool) -> Features:
        """Features of frames that lie `interval` apart, each of which has seen `lookahead` more."""
        return self._features(lookahead * interval, 0.0, interval, frames_last)

    def as_clips(self, manifest: Manifest, start: float, source: str) -> Features:
        """Features of clips, as `extract` writes them. The first clip ends at `start`."""
        features = self._features(start, start, manifest.interval, frames_last=False)
        return dataclasses.replace(features, manifest=manifest, source=source)

    def _features(self, first: float, start: float, interval: float, frames_last: bool) -> Features:
        def rows() -> np.ndarray:
            values = _mapped(self.path, self._modified)
            return values.T if frames_last else values

        count, width = rows().shape
        times, content = first + np.arange(count) * interval, self.content + "T" * frames_last
        if not self._is_finite:
            raise not_finite(self.path, times[np.argmin(is_finite(rows()).all(axis=1))])
        duration = start + count * interval
        return Features(self.path, times, duration, width, lambda x: rows()[x], content)


def content_of(values: np.ndarray) -> str:
    digest = hashlib.sha256(f"{values.shape} {values.dtype} {values.flags.fnc}".encode())
    for piece in _pieces(values):
        digest.update(piece.data)
    return digest.hexdigest()[:32]


def shape_of(path: Path) -> tuple[int, ...]:
    return _mapped(path, path.stat().st_mtime_ns).shape


def is_finite(values: np.ndarray) -> np.ndarray:
    """Whether each value is finite in float32, in which the model reads it."""
    with np.errstate(over="ignore"):
        return np.isfinite(values.astype(np.float32, copy=False))


def not_finite(path: Path, time: float) -> UserError:
    return UserError(f"{path} holds NaN or infinity at {time:.1f} s. Compute it again.")


def _pieces(values: np.ndarray) -> list[np.ndarray]:
    """Views of all the values, in the order in which they are stored."""
    return np.array_split(values.ravel(order="K"), 1 + values.size // VALUES_AT_ONCE)


@functools.lru_cache(maxsize=128)  # Each keeps a file open.
def _mapped(path: Path, modified: int) -> np.ndarray:
    try:
        values = np.lib.format.open_memmap(path, mode="r")
    except (EOFError, OSError, ValueError) as error:
        raise UserError(f"cannot read the features {path}: {error}. Replace the file.") from None
    if values.ndim != 2 or not values.size or values.dtype.kind not in "fiub":
        raise UserError(
            f"{path} holds {values.dtype} of shape {values.shape}, "
            "but features are numbers along two axes, frames and width."
        )
    return values.view(np.ndarray)
