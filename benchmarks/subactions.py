"""NAM beside its baselines over five seeds, and then without each loss.

python -m benchmarks.subactions DATA    # It holds mad, gtea and breakfast_coffee.
"""

import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import arr_jax
from arr_jax.config.parsing import with_values

SETS = {
    "mad": {"data.input": "features"},
    "gtea": {},
    "breakfast_coffee": {"data.input": "features", "data.background": "SIL"},
}
ABLATIONS = {
    **{
        f"no {name} loss": {f"subactions.weights.{name}": 0}
        for name in arr_jax.default_config().subactions.weights
    },
    "most confident frames": {"subactions.exploration": "confident"},
    "no positives across videos": {"subactions.across": 0},
}


def runs(changes: dict[str, Any], seeds: int, config: str = "subactions") -> list[dict[str, Any]]:
    results = []
    for seed in range(seeds):
        with tempfile.TemporaryDirectory() as workdir:
            given = with_values(arr_jax.load_config(config), changes | {"seed": seed})
            results.append(arr_jax.subactions(given, workdir))
    return results


def show(title: str, figures: list[dict[str, Any]]) -> None:
    mof, miou = ([x[name] for x in figures] for name in ("mof", "miou"))
    used = [x["nodes_used"] for x in figures if "nodes_used" in x]
    spread = f"{np.mean(mof):.1f} ± {np.std(mof, ddof=1):.1f}"
    print(f"{title:46}{spread}  mIoU {np.mean(miou):.1f}  {used or ''}", flush=True)


def compare(name: str, results: list[dict[str, Any]]) -> None:
    show(f"{name}: NAM", results)
    for baseline in ("kmeans", "equal_slices"):
        show(f"{name}: {baseline}", [x[baseline] for x in results])


def main() -> None:
    framewise = {"data.format": "framewise", "data.fps": 15}
    sets = {
        name: framewise | x | {"data.annotations": Path(sys.argv[1], name)}
        for name, x in SETS.items()
    }
    for name, data in sets.items():
        compare(name, runs(data, seeds=5))
    compare("demo", runs({}, 5, "subactions_demo"))
    show("demo: 14 nodes", runs({"subactions.nodes": 14}, 5, "subactions_demo"))
    for title, changes in ABLATIONS.items():
        for name, data in sets.items():
            show(f"{name}: {title}", runs(data | changes, seeds=2))


if __name__ == "__main__":
    main()
