"""Table 5's decoders at a size that suits a CPU, over three seeds.

python -m benchmarks.table5 demo runs/demo_paper    # A finished run, whose encoder is frozen.
python -m benchmarks.table5 gtea GTEA         # The folder in the frame-wise layout.
"""

import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

import arr_jax
from arr_jax.commands.setup import open_data
from arr_jax.config.parsing import with_values
from arr_jax.config.resolve import resolve
from arr_jax.files import write_csv

FULL_SIZE = {f"model.decoder.{k}": v for k, v in arr_jax.default_config().model.decoder.items()}
FULL_SIZE |= {"model.dtype": "bfloat16", "train.learning_rate": 1e-4, "train.epochs": 5}
RANDOM = {"pretrain.steps": 0}
GPT2 = FULL_SIZE | {"model.decoder.weights": "openai-community/gpt2"}

type Comparison = tuple[list[ConfigDict], dict[str, dict[str, Any]]]  # Its folds, and its decoders.


def on_the_demo(run: str, scratch: Path) -> Comparison:
    """Three of the training videos keep their labels, and pre-training reads all 80."""
    config = arr_jax.load_config("demo_paper")
    table = arr_jax.demo_table(config)
    kept = ("video", "demo_000", "demo_002", "demo_003")
    lines = [x for x in table.read_text().splitlines() if x.startswith(kept) or x.endswith("val")]
    (scratch / "few.csv").write_text("\n".join(lines))
    config.data.update(annotations=str(scratch / "few.csv"), media=str(table.parent))
    config.model.encoder.update(weights=run, trains="none")
    config.pretrain.update(videos=(str(table.parent),), clips=True, learning_rate=2e-3)
    full = {"train.epochs": 16, "model.dtype": "float32"}
    decoders = {"random": RANDOM, "pre-trained": {}}
    return [config], decoders | {
        "random, full size": FULL_SIZE | RANDOM | full,
        "GPT-2": GPT2 | full,
    }


def on_gtea(folder: str, scratch: Path) -> Comparison:
    """Two folds, of every other video, on frozen CLIP's features."""
    config = with_values(arr_jax.load_config("gtea_frozen"), {"data.annotations": folder})
    arr_jax.extract(config, scratch / "features")
    data = open_data(resolve(config))
    videos, targets = (
        sorted(data.input.videos),
        data.targets(data.splits["train"] + data.splits["val"]),
    )
    config = with_values(
        config, FULL_SIZE | {"pretrain.steps": None, "pretrain.learning_rate": 3e-5}
    )
    config.data.update(
        num_clips=8, format="table", input="features", media=str(scratch / "features")
    )
    folds = []
    for half in (0, 1):
        rows = [
            (
                *s[:3],
                data.vocabulary.actions[s.action],
                "val" if s.video in videos[half::2] else "train",
            )
            for s in targets
        ]
        write_csv(scratch / f"{half}.csv", ("video", "start", "stop", "action", "split"), rows)
        folds.append(with_values(config, {"data.annotations": scratch / f"{half}.csv"}))
    return folds, {"random": RANDOM, "pre-trained": {}, "GPT-2": GPT2}


def top1(folds: list[ConfigDict], changes: dict[str, Any]) -> float:
    results = []
    for config in folds:
        with tempfile.TemporaryDirectory() as workdir:
            results.append(arr_jax.train(with_values(config, changes), workdir))
    return statistics.fmean([x["action"]["top1"] for x in results], [x["targets"] for x in results])


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folds, decoders = {"demo": on_the_demo, "gtea": on_gtea}[sys.argv[1]](
            sys.argv[2], Path(scratch)
        )
        for name, changes in decoders.items():
            scores = [top1(folds, changes | {"seed": seed}) for seed in range(3)]
            each = ", ".join(f"{score:.1f}" for score in scores)
            print(f"{name:20}{statistics.mean(scores):5.1f}  ({each})", flush=True)


if __name__ == "__main__":
    main()
