"""The sentences and rows about results that the terminal and the report share."""

from collections.abc import Sequence
from typing import Any

from arr_jax.evaluation import Metrics, Results


def scored(results: Results) -> str:
    """A sentence that names the split, its targets and the checkpoint that was scored."""
    targets = f"{results.targets} targets of {results.split}"
    return f"{targets}{caveats([results])}, at step {results.step}."


def caveats(runs: Sequence[Results]) -> str:
    """Clauses that warn of scores on training data, or from labels in place of video."""
    seen = ", which the model was trained on" if any(x.trained_on_split for x in runs) else ""
    return seen + (", from true past labels and no video" if runs[0].input == "labels" else "")


def headline(metric: dict[str, Any], kind: str = "") -> str:
    low, high = metric["interval"]
    value = f"{metric['value']:.1f} (95% interval {low:.1f} to {high:.1f})"
    return f"Next action, {kind}{metric['metric']}: {value}"


def metric_rows(results: Results) -> dict[str, Metrics]:
    """Each group of metrics that the results have, under its title."""
    rows = {
        "next action": results.action,
        "next verb": results.verb,
        "next noun": results.noun,
        "action, not adjusted": (results.unadjusted or {}).get("action"),
        "unseen actions": (results.unseen or {}).get("action"),
        "tail actions": (results.tail or {}).get("action"),
        **{f"baseline: {name}": metrics for name, metrics in results.baselines.items()},
        "recognition": results.recognition,
        "baseline: most frequent": results.recognition_baseline,
    }
    return {title: metrics for title, metrics in rows.items() if metrics}


def of_pretraining(metrics: dict[str, Any]) -> str:
    done = f"Pre-trained on {metrics['videos']} videos, with {metrics['skipped']} skipped."
    if metrics["mse"] is None:
        return f"{done} Measuring the error needs a second video, to hold out."
    ours, copied, mean = (f"{metrics[f'{x}mse']:.4g}" for x in ("", "copy_last_", "window_mean_"))
    errors = f"{ours}, against {copied} for copying the last and {mean} for the window's mean"
    return f"{done}\nThe next feature's held-out error is {errors}."


def nodes_in_use(results: dict[str, Any]) -> str:
    where = f"{results['instances']} instances from {results['videos']} videos"
    return f"{results['nodes_used']} of {results['nodes']} nodes are in use, in {where}."


def subaction_rows(results: dict[str, Any]) -> dict[str, Any]:
    """The metrics of NAM and of its baselines. There are none without fine labels."""
    rows = {"NAM": results, "k-means": results["kmeans"], "equal slices": results["equal_slices"]}
    return rows if "mof" in results else {}
