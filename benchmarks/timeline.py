"""The timeline recipe's scores on real data and on the demo, and how its cost grows.

python -m benchmarks.timeline salads 50SALADS_STREAMS
python -m benchmarks.timeline gtea GTEA
python -m benchmarks.timeline demo
python -m benchmarks.timeline scaling 50SALADS_STREAMS
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

import arr_jax
from arr_jax.config.parsing import with_values
from arr_jax.evaluation.moments import Moments
from benchmarks.speed import python

SEEDS = range(3)
FEATURES = {"data.format": "framewise", "data.input": "features"}
SALADS = FEATURES | {"data.fps": 3, "data.feature_lookahead": 3}


def train(name: str, changes: dict[str, Any]) -> dict[str, float]:
    """One run's main figures."""
    with tempfile.TemporaryDirectory() as workdir:
        began = time.monotonic()
        results = arr_jax.train(with_values(arr_jax.load_config(name), changes), workdir)
        seconds = time.monotonic() - began
        moments = Moments.load(Path(workdir, "scores/val_timeline.npz"))
    soon, alerts = results["soon"]["5"], results["alerts"].values()
    return {
        "next": results["action"]["top1"],
        "next from the true label": results["baselines"]["previous_label"]["top1"],
        "within 5 s": soon["mean_ap"],
        "within 5 s from the true label": soon["baselines"]["previous_label"]["mean_ap"],
        "current": results["timeline"]["top1"],
        "starts": sum(x["events"] for x in alerts),
        "alerts": sum(x["raised"] for x in alerts),
        "right alerts": sum(x["raised"] * (x["precision"] or 0) / 100 for x in alerts),
        "seconds": seconds,
        **(happened_at_80(moments) if name == "demo" else {}),
    }


def happened_at_80(moments: Moments) -> dict[str, float]:
    """How often an action started where `soon` gave it 75 to 85%, over all horizons."""
    outcomes = []
    for horizon in moments.horizons:
        is_near = np.abs(moments.soon_within(horizon) - 0.8) <= 0.05
        is_near &= moments.is_watched(horizon)[:, None]
        outcomes += moments.starts_within(horizon)[is_near].tolist()
    return {"happened at 80%": 100 * statistics.mean(outcomes)}


def show(title: str, runs: list[dict[str, float]]) -> None:
    means = (f"{name} {statistics.mean(run[name] for run in runs):.1f}" for name in runs[0])
    print(f"{title}: {', '.join(means)}", flush=True)


def over_seeds(folds: list[dict[str, Any]]) -> None:
    every = []
    for seed in SEEDS:
        runs = [train("custom_frozen", fold | {"seed": seed}) for fold in folds]
        show(f"seed {seed}, the mean of a fold", runs)
        every += runs
    show("all seeds", every)


def salads(root: str) -> None:
    """Each fold has its own features. Fold 1 is left out, as the settings were chosen on it."""
    data = SALADS | {"data.annotations": root}
    folds = [{"data.fold": i, "data.media": Path(root, f"video_fold{i}")} for i in range(2, 6)]
    over_seeds([data | fold for fold in folds])


def gtea(root: str) -> None:
    data = {"data.format": "framewise", "data.annotations": root, "data.fps": 15, "prepare.fps": 15}
    over_seeds([data | {"data.fold": fold} for fold in range(1, 8)])


def demo(*seeds: str) -> None:
    for seed in seeds or range(5):
        show(f"seed {seed}", [train("demo", {"seed": seed})])


def scaling(root: str) -> None:
    """Trains on fold 1 for ten epochs, with each video as it is and ten times as long."""
    for times in (1, 10):
        with tempfile.TemporaryDirectory() as folder:
            for name in ("mapping.txt", "splits"):
                Path(folder, name).symlink_to(Path(root, name).absolute())
            Path(folder, "groundTruth").mkdir()
            for path in Path(root, "groundTruth").glob("*.txt"):
                labels = "\n".join(path.read_text().split() * times)
                Path(folder, "groundTruth", path.name).write_text(labels)
                features = np.load(Path(root, "video_fold1", f"{path.stem}.npy"))
                np.save(Path(folder, path.stem), np.tile(features, times))
            changes = SALADS | {
                "data.annotations": folder,
                "timeline.patience": 1,
                "train.epochs": 10,
            }
            flags = [f"--config.{key}={value}" for key, value in changes.items()]
            command = "-m", "arr_jax.main", "--config=custom_frozen", f"--workdir={folder}/run"
            began = time.monotonic()
            _, memory = python(*command, *flags)
            print(f"{times} times the video: {time.monotonic() - began:.0f} s, {memory:.2f} GB")


if __name__ == "__main__":
    parts: dict[str, Any] = {"salads": salads, "gtea": gtea, "demo": demo, "scaling": scaling}
    parts[sys.argv[1]](*sys.argv[2:])
