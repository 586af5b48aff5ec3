"""Stored features: a `.npy` file for each video, or RULSTM's LMDB."""

import contextlib
import dataclasses
import functools
import json
import math
import threading
import weakref
from collections.abc import Callable
from pathlib import Path

import lmdb
import numpy as np
from jaxtyping import Float, Int

from arr_jax.data.readers import rulstm
from arr_jax.data.sources.media import Media, NoMediaError, files
from arr_jax.errors import UserError

MANIFEST = "arr_features.json"
FORMAT_VERSION = 1
_RULSTM_STEP = 0.25  # Seconds between the frames of RULSTM's small download.
_FILES_SAMPLED = 50

# LMDB refuses to open a database twice in one process.
_databases: weakref.WeakValueDictionary[Path, lmdb.Environment] = weakref.WeakValueDictionary()
_one_scan_at_a_time = threading.Lock()  # Threads would trade the GIL at every key.


@dataclasses.dataclass(frozen=True)
class Manifest:
    """Marks a folder's `.npy` files as [clips, width], where clip i ends at i · `interval`."""

    interval: float
    encoder: str  # Where its weights came from, in words.
    trained_on: tuple[str, ...]  # The videos whose labels the encoder has learned from.
    key: str  # A hash of the encoder's weights and settings.
    format_version: int = FORMAT_VERSION


@dataclasses.dataclass(frozen=True, eq=False)
class Features:
    """One video's features."""

    path: Path
    times: Float[np.ndarray, " rows"]  # The time of the latest pixel behind each row.
    duration: float  # NaN where it is not known.
    width: int
    fetch: Callable[[Int[np.ndarray, " x"]], Float[np.ndarray, "x d"]]
    manifest: Manifest | None = None  # With one, rows are clips. Otherwise they are frames.
    longest_gap: float = math.inf  # How old a row may be and still stand for a time.

    def read(self, rows: Int[np.ndarray, "*x"]) -> Float[np.ndarray, "*x d"]:
        values = np.asarray(self.fetch(rows.ravel()), np.float32)
        if not np.isfinite(values).all():
            time = self.times[rows.ravel()[np.argmin(np.isfinite(values).all(axis=1))]]
            raise UserError(f"{self.path} holds NaN or infinity at {time:.1f} s. Compute it again.")
        return values.reshape(*rows.shape, self.width)


def feature_files(root: Path, fps: float | None, lookahead: int, frames_last: bool) -> Media:
    """Indexes the features under `root`. Each has seen `lookahead` frames after its own.

    A file's frames lie along the axis whose length varies between videos. If that does not settle
    it, `frames_last` does.
    """
    found = list(files(root, (".npy", "data.mdb")))
    if not found:
        raise NoMediaError(f"there is no .npy file or LMDB in {root}. Check data.media.")
    arrays = [path for path in found if path.suffix.lower() == ".npy"]
    databases = [_open_database(path.parent) for path in found if path.name == "data.mdb"]
    stored = {Path(db.path(), f"{video}.*"): db for db in databases for video in _list_videos(db)}
    frames_last = _has_frames_last(arrays[:_FILES_SAMPLED], frames_last)

    def open_features(path: Path) -> Features:
        if path in stored:
            return _from_database(stored[path], path.stem, lookahead)
        if manifest := find_manifest(path.parent):
            return clip_features(path, manifest)
        return _from_array(path, _interval(fps), lookahead, frames_last)

    return Media(root, [*arrays, *stored], open_features, "set of features")


def clip_features(path: Path, manifest: Manifest, start: float = 0.0) -> Features:
    """Opens a file of clip features, as `extract` writes them. The first clip ends at `start`."""
    features = _from_array(path, manifest.interval, lookahead=0, frames_last=False)
    times, duration = start + features.times, start + features.duration
    return dataclasses.replace(features, times=times, duration=duration, manifest=manifest)


def open_file(path: Path, fps: float | None, lookahead: int, width: int) -> Features:
    """Opens one `.npy` file, whose frames lie along the axis that is not `width` long."""
    if not path.is_file():
        raise UserError(f"there are no features at {path}.")
    shape, manifest = _mapped(path, path.stat().st_mtime_ns).shape, find_manifest(path.parent)
    if width not in shape:
        raise UserError(f"{path} has the shape {shape}, but this run takes {width} values a frame.")
    if manifest:
        return clip_features(path, manifest)
    return _from_array(path, _interval(fps), lookahead, frames_last=shape[1] != width)


def _interval(fps: float | None) -> float:
    if fps is None:
        raise UserError("features need their rate. Set data.fps to the rows a second.")
    return 1 / fps


def find_manifest(folder: Path) -> Manifest | None:
    """The manifest in this folder or the nearest above it."""
    folder = folder.absolute()
    path = next((p / MANIFEST for p in (folder, *folder.parents) if (p / MANIFEST).exists()), None)
    if path is None:
        return None
    try:
        fields = json.loads(path.read_text(encoding="utf-8"))
        if fields["format_version"] > FORMAT_VERSION:
            raise UserError(f"{path} is of a newer format. Upgrade arr_jax.")
        return Manifest(**fields | {"trained_on": tuple(fields["trained_on"])})
    except (KeyError, TypeError, ValueError) as error:
        raise UserError(f"cannot read {path} ({error}). Extract the features again.") from None


def _from_array(path: Path, interval: float, lookahead: int, frames_last: bool) -> Features:
    def rows() -> np.ndarray:
        values = _mapped(path, modified)
        return values.T if frames_last else values

    modified = path.stat().st_mtime_ns
    count, width = rows().shape
    times = (np.arange(count) + lookahead) * interval
    return Features(path, times, count * interval, width, lambda indices: rows()[indices])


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


def _has_frames_last(paths: list[Path], usually: bool) -> bool:
    shapes = []
    for path in paths:
        with contextlib.suppress(UserError, OSError):  # It is reported if an annotation names it.
            shapes.append(_mapped(path, path.stat().st_mtime_ns).shape)
    first, last = (len({shape[axis] for shape in shapes}) for axis in (0, 1))
    return usually if first == last else last > first


def _open_database(folder: Path) -> lmdb.Environment:
    folder = folder.resolve()
    try:
        options = {"readonly": True, "lock": False, "readahead": False}
        database = _databases.get(folder) or lmdb.open(str(folder), **options)
    except lmdb.Error as error:
        raise UserError(f"cannot read the LMDB {error}. Download it again.") from None
    # Reading past the end of a mapped file would kill the process.
    pages = database.info()["last_pgno"] + 1
    if (folder / "data.mdb").stat().st_size < pages * database.stat()["psize"]:
        raise UserError(f"the LMDB {folder} is truncated. Download it again.")
    _databases[folder] = database
    return database


def _list_videos(database: lmdb.Environment) -> list[str]:
    """The videos in keys like `P01_01_frame_0000000001.jpg`, found by skipping their frames."""
    videos, after = [], b""
    with database.begin() as transaction:
        cursor = transaction.cursor()
        while cursor.set_range(after):
            video, mark, _ = cursor.key().rpartition(b"_frame_")
            after = video + mark + b"\xff" if mark else cursor.key() + b"\0"
            videos += [video.decode()] if mark else []
    return videos


def _from_database(database: lmdb.Environment, video: str, lookahead: int) -> Features:
    prefix, numbers = f"{video}_frame_".encode(), []
    with _one_scan_at_a_time, database.begin() as transaction:
        cursor = transaction.cursor()
        cursor.set_range(prefix)
        width = len(cursor.value()) // 4
        for key in cursor.iternext(values=False):
            if not key.startswith(prefix):
                break
            numbers.append(int(key[len(prefix) :].partition(b".")[0]))
    frames = np.array(numbers)

    def fetch(rows: Int[np.ndarray, " x"]) -> Float[np.ndarray, "x d"]:
        with database.begin() as transaction:
            keys = (prefix + b"%010d.jpg" % frame for frame in frames[rows].tolist())
            values = [transaction.get(key, b"") for key in keys]
        return np.frombuffer(b"".join(values), np.float32).reshape(len(rows), width)

    times = (frames - 1 + lookahead) / rulstm.FPS
    path = Path(database.path(), video)
    return Features(path, times, math.nan, width, fetch, longest_gap=_RULSTM_STEP)
