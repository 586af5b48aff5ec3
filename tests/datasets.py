"""Small datasets on disk, as users would lay them out."""

import zlib

import numpy as np

from tests.helpers import tiny_config, write_files, write_video

FPS, SECONDS = 4, 12
ACTIONS = ("cut", "pour", "wash")


def rng_of(recording):
    return np.random.default_rng(zlib.crc32(recording.encode()))


def actions_of(recording):
    """The (start, stop, action) of each of a recording's actions."""
    rng = rng_of(recording)
    starts = np.arange(2, SECONDS - 2, 2) + rng.integers(100) / 100
    return [
        (round(start, 2), round(start + 2, 2), rng.choice(ACTIONS)) for start in starts.tolist()
    ]


def write_features(path, recording, rows=FPS * SECONDS, width=4):
    """Each `recording` has values of its own, wherever they are written."""
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path, rng_of(recording).standard_normal((rows, width), np.float32))


def write_noise_video(path, recording):
    path.parent.mkdir(parents=True, exist_ok=True)
    frames = rng_of(recording).integers(256, size=(FPS * SECONDS, 4, 5, 3), dtype=np.uint8)
    write_video(path, frames.repeat(8, axis=1).repeat(8, axis=2), FPS)


def write_table(folder, rows, header="video,start,stop,action"):
    lines = [header, *(",".join(map(str, row)) for row in rows)]
    return write_files(folder, {"table.csv": "\n".join(lines)}) / "table.csv"


def on_features(folder, changes=()):
    """A tiny run on the folder's table and features."""
    data = {"data.annotations": folder / "table.csv", "data.input": "features", "data.fps": FPS}
    return tiny_config(folder / ".cache", data | {"train.steps": 2} | dict(changes))


def feature_dataset(folder, videos, changes=(), **columns):
    """Writes a table and features, and returns a config for them.

    `videos` is a list of names, or maps each name to the recording that it holds. Each of the
    `columns` is a function of a video's name.
    """
    recordings = videos if isinstance(videos, dict) else dict(zip(videos, videos, strict=True))
    rows = []
    for name, recording in recordings.items():
        write_features(folder / f"{name.removesuffix('.mp4')}.npy", recording)
        rows += [(name, *x, *(f(name) for f in columns.values())) for x in actions_of(recording)]
    write_table(folder, rows, ",".join(["video", "start", "stop", "action", *columns]))
    return on_features(folder, changes)


def scored_videos(workdir, split="val"):
    return set(np.load(workdir / f"scores/{split}.npz")["video"].tolist())
