"""Results as text for a terminal."""

from pathlib import Path
from typing import Any

from arr_jax.data.segments import PARTS
from arr_jax.evaluation.metrics import METRICS


def of_run(results: dict[str, Any], workdir: str) -> str:
    scored = f"{results['targets']} targets of {results['split']}"
    if "action" not in results:
        path = Path(workdir, "scores", f"{results['split']}.npz")
        return f"The {scored} have no labels to score against. Their predictions are in {path}"
    rows = {f"next {part}": results.get(part) for part in PARTS}
    rows |= {f"{name} actions": results.get(name, {}).get("action") for name in ("unseen", "tail")}
    rows |= {f"baseline: {name}": figures for name, figures in results["baselines"].items()}
    rows["recognition"] = results["recognition"]
    rows["baseline: most frequent"] = results["recognition_baseline"]
    lines = [
        *([of_pretraining(results["pretrain"])] if "pretrain" in results else []),
        f"{scored}{_caveats([results])}, at step {results['step']}:",
        *_table(rows),
        f"Next action, {_headline(results['headline'])}",
        f"Saved in {Path(workdir, 'results.json')}",
    ]
    return "\n".join(lines)


def of_pretraining(figures: dict[str, Any]) -> str:
    done = f"Pre-trained on {figures['videos']} videos, with {figures['skipped']} skipped."
    if figures["mse"] is None:
        return f"{done} Holding one out to measure the error takes two."
    ours, copied, mean = (f"{figures[f'{x}mse']:.4g}" for x in ("", "copy_last_", "window_mean_"))
    errors = f"{ours}, against {copied} for copying the last and {mean} for the window's mean"
    return f"{done}\nThe next feature's held-out error is {errors}."


def of_folds(overall: dict[str, Any], workdir: str) -> str:
    folds = list(overall["folds"].values())
    rows = {f"fold {number}": fold["action"] for number, fold in overall["folds"].items()}
    groups = {"mean": list(rows.values())}
    groups |= {f"baseline: {b}": [f["baselines"][b] for f in folds] for b in folds[0]["baselines"]}
    for name, group in groups.items():
        rows[name] = {c: sum(figures[c] for figures in group) / len(group) for c in METRICS}
    targets = sum(fold["targets"] for fold in folds)
    lines = [
        f"{targets} targets of {folds[0]['split']}{_caveats(folds)}:",
        *_table(rows),
        f"Next action, the folds' mean {_headline(overall['headline'])}",
        f"Saved in {Path(workdir, 'folds.json')}",
    ]
    return "\n".join(lines)


def _caveats(runs: list[dict[str, Any]]) -> str:
    seen = ", which the model was trained on" if any(r["trained_on_split"] for r in runs) else ""
    return seen + (", from true past labels and no video" if runs[0]["input"] == "labels" else "")


def _table(rows: dict[str, Any]) -> list[str]:
    return [
        " " * 26 + "".join(f"{column:>11}" for column in METRICS),
        *(
            f"{name:26}" + "".join(f"{figures[column]:11.1f}" for column in METRICS)
            for name, figures in rows.items()
            if figures
        ),
    ]


def _headline(headline: dict[str, Any]) -> str:
    low, high = headline["interval"]
    return f"{headline['metric']}: {headline['value']:.1f} (95% interval {low:.1f} to {high:.1f})"
