"""Makes a tiny example of everything that users store, with what the release predicts from each.

    python tests/stored/make.py tests/stored/v1.tar.xz

Run it with a release installed, and with the oldest jax that the release supports. It uses only
the documented interface. An archive is never made again: a new format version gets a new one.
"""

import contextlib
import json
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

import av
import numpy as np

import arr_jax

FPS, SECONDS = 4, 12
ACTIONS = ["cut bread", "cut cheese", "take bread"]
SIZES = {"width": 8, "depth": 2, "heads": 2}
COMMON = {"data.annotations": "videos/segments.csv", "data.cache": "cache", "prepare.fps": 2}
COMMON |= {"data.num_clips": 3, "data.frames_per_clip": 2, "data.short_side": 16}
COMMON |= {"data.crop_size": 16, "model.encoder.patch_size": 8, "model.encoder.weights": ""}
COMMON |= {f"model.{part}.{k}": v for part in ("encoder", "decoder") for k, v in SIZES.items()}
COMMON |= {"model.decoder.max_positions": 4, "model.dtype": "float32", "pretrain.steps": 0}
COMMON |= {"train.steps": 12, "train.batch_size": 4, "train.learning_rate": 0.01}
COMMON |= {"train.log_every": 1, "train.checkpoint_every": 4}
PRETRAINS = {"pretrain.steps": 4, "pretrain.batch_size": 4}
FROZEN = {"model.encoder.weights": "finished", "model.encoder.trains": "none"}
FROZEN |= {"data.eval_crops": 1, "model.tied_actions": True}
ON_FEATURES = {"data.input": "features", "data.media": "features", "model.encoder.width": 768}
ON_LABELS = {"data.input": "labels", "model.decoder.kind": "gru"}
SUBACTIONS = {"subactions.steps": 8, "subactions.nodes": 3}


def write_dataset():
    """Three lossless videos of a sliding bar, whose colour is the action."""
    Path("videos").mkdir()
    rows = ["video,start,stop,action,verb,noun,split"]
    for number, (name, split) in enumerate({"a": "train", "b": "train", "c": "val"}.items()):
        frames = np.full((FPS * SECONDS, 16, 24, 3), 30, np.uint8)
        for start in range(2, SECONDS, 2):
            action = (number + start // 2) % 3
            words = ACTIONS[action].replace(" ", ",")
            rows.append(f"{name},{start},{start + 2},{ACTIONS[action]},{words},{split}")
            for i, frame in enumerate(frames[start * FPS : (start + 2) * FPS]):
                frame[:, 2 * i + number : 2 * i + number + 6, action] = 220
        with av.open(f"videos/{name}.avi", "w") as container:
            stream = container.add_stream("ffv1", FPS, width=24, height=16, pix_fmt="bgr0")
            for frame in frames:
                container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
            container.mux(stream.encode())
        os.utime(f"videos/{name}.avi", (1e9, 1e9))  # Whole seconds, which an archive keeps.
    Path("videos/segments.csv").write_text("\n".join(rows))


def command(*arguments, changes=()):
    flags = [f"--config.{key}={value}" for key, value in dict(changes).items()]
    return [sys.executable, "-m", "arr_jax.main", *arguments, *flags]


def arr(*arguments, changes=()):
    subprocess.run(command(*arguments, changes=changes), check=True)


def interrupt(workdir, changes):
    """Trains, and sends SIGTERM as soon as a step of training is logged."""
    log = Path(workdir, "metrics.jsonl")
    flags = "--config=custom", f"--workdir={workdir}"
    with subprocess.Popen(command(*flags, changes=changes)) as process:
        while process.poll() is None and not (log.exists() and log.stat().st_size):
            time.sleep(0.001)
        process.terminate()
    assert process.returncode == 130


def make():
    write_dataset()
    arr("--config=custom", "--workdir=finished", changes=COMMON | PRETRAINS)
    interrupt("interrupted", COMMON | PRETRAINS)
    arr("pretrain", "--config=custom", "--workdir=pretrained", changes=COMMON | PRETRAINS)
    arr("--config=custom", "--workdir=frozen", changes=COMMON | FROZEN)
    arr("extract", "--workdir=finished", "--output=features")
    arr("--config=custom", "--workdir=on_features", changes=COMMON | ON_FEATURES)
    arr("--config=custom", "--workdir=on_labels", changes=COMMON | ON_LABELS)
    on_pixels = COMMON | SUBACTIONS | {"init_from": "finished"}
    arr("subactions", "--config=subactions", "--workdir=subactions", changes=on_pixels)
    on_features = COMMON | SUBACTIONS | ON_FEATURES
    arr(
        "subactions", "--config=subactions", "--workdir=subactions_on_features", changes=on_features
    )
    arr("export", "--workdir=finished", "--output=model.zip")
    arr("prepare", "--config=custom", changes=COMMON)
    expected = {run: arr_jax.load(run).predict("videos/c.avi") for run in ("finished", "frozen")}
    for run, new in {
        "subactions": "videos/c.avi",
        "subactions_on_features": "features/c.npy",
    }.items():
        expected[run] = arr_jax.find_subactions(run, [new])
    Path("expected.json").write_text(json.dumps(expected))


def anonymous(member):
    member.uname = member.gname = ""
    if "tfevents" in member.name:  # Its name ends with the host's.
        member.name = ".".join(member.name.split(".")[:4])
    return member


if __name__ == "__main__":
    archive = Path(sys.argv[1]).absolute()
    os.environ["JAX_TRACEBACK_IN_LOCATIONS_LIMIT"] = "0"  # Keeps source paths out of the export.
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        make()
        with tarfile.open(archive, "x:xz") as file:
            for path in sorted(Path().iterdir()):
                file.add(path, filter=anonymous)
