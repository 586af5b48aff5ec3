"""RULSTM's LMDB, which holds the features of many videos' frames."""

import hashlib
import itertools
import math
import threading
import weakref
from pathlib import Path

import lmdb
import numpy as np
from jaxtyping import Float, Int

from arr_jax.data.readers import rulstm
from arr_jax.data.sources.features import VALUES_AT_ONCE, Features, is_finite, not_finite
from arr_jax.errors import UserError

_RULSTM_STEP = 0.25  # Seconds between the frames of RULSTM's small download.

# LMDB refuses to open a database twice in one process.
_databases: weakref.WeakValueDictionary[Path, lmdb.Environment] = weakref.WeakValueDictionary()
_one_scan_at_a_time = threading.Lock()  # Threads would trade the GIL at every key.


def open_database(folder: Path) -> lmdb.Environment:
    folder = folder.resolve()
    try:
        database = _databases.get(folder) or lmdb.open(str(folder), readonly=True, lock=False)
    except lmdb.Error as error:
        raise UserError(f"cannot read the LMDB {error}. Download it again.") from None
    # Reading past the end of a mapped file would kill the process.
    pages = database.info()["last_pgno"] + 1
    if (folder / "data.mdb").stat().st_size < pages * database.stat()["psize"]:
        raise UserError(f"the LMDB {folder} is truncated. Download it again.")
    _databases[folder] = database
    return database


def list_videos(database: lmdb.Environment) -> list[str]:
    """The videos in keys like `P01_01_frame_0000000001.jpg`, found by skipping their frames."""
    videos, after = [], b""
    with database.begin() as transaction:
        cursor = transaction.cursor()
        while cursor.set_range(after):
            video, mark, _ = cursor.key().rpartition(b"_frame_")
            after = video + mark + b"\xff" if mark else cursor.key() + b"\0"
            videos += [video.decode()] if mark else []
    return videos


def features_of(database: lmdb.Environment, video: str, lookahead: int) -> Features:
    """Opens one video's features. They are read through once, to hash and to check them."""
    path, prefix = Path(database.path(), video), f"{video}_frame_".encode()
    with _one_scan_at_a_time, database.begin() as transaction:
        cursor = transaction.cursor()
        cursor.set_range(prefix)
        width = len(cursor.value()) // 4
        keys = itertools.takewhile(lambda x: x.startswith(prefix), cursor.iternext(values=False))
        frames = np.array([int(key[len(prefix) :].partition(b".")[0]) for key in keys])

    def fetch(rows: Int[np.ndarray, " x"]) -> Float[np.ndarray, "x d"]:
        with database.begin() as transaction:
            keys = (prefix + b"%010d.jpg" % frame for frame in frames[rows].tolist())
            values = [transaction.get(key, b"") for key in keys]
        if not width or set(map(len, values)) - {4 * width}:
            raise UserError(f"the frames of {path} are not all float32 values of one width.")
        return np.frombuffer(b"".join(values), np.float32).reshape(len(rows), width)

    times, digest = (frames - 1 + lookahead) / rulstm.FPS, hashlib.sha256(frames.tobytes())
    for rows in np.array_split(np.arange(len(frames)), 1 + len(frames) * width // VALUES_AT_ONCE):
        with _one_scan_at_a_time:
            values = fetch(rows)
        digest.update(values.data)
        if not (finite := is_finite(values).all(axis=1)).all():
            raise not_finite(path, times[rows[np.argmin(finite)]])
    content = digest.hexdigest()[:32]
    return Features(path, times, math.nan, width, fetch, content, longest_gap=_RULSTM_STEP)
