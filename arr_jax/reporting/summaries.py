"""The sentences and rows about results that the terminal and the report share."""

from collections.abc import Sequence
from typing import Any

from arr_jax.evaluation import Metrics, Results

_BASELINES = {
    "most_frequent": "guessing the most frequent action",
    "previous_label": "a table that is told the true current action",
    "base_rate": "each action's usual rate",
}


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


def verdict(results: Results) -> list[str]:
    """Plain sentences on whether the model beats its baselines."""
    metric, value = results.headline["metric"], results.headline["value"]
    low, high = results.headline["interval"]
    sentences = []
    for name, scores in results.baselines.items():
        theirs = scores[metric]
        outcome = (
            "beats"
            if theirs < low
            else "loses to"
            if theirs > high
            else "is not clearly apart from"
        )
        figures = f"{value:.1f} against {theirs:.1f} in {metric}"
        sentences.append(f"On the next action, the model {outcome} {_BASELINES[name]}: {figures}.")
    if results.soon:
        horizon = list(results.soon)[len(results.soon) // 2]
        ours, others = results.soon[horizon]["mean_ap"], results.soon[horizon]["baselines"]
        name = max(others, key=lambda name: others[name]["mean_ap"])
        theirs = others[name]["mean_ap"]
        sentences.append(
            f"On what starts within {horizon} s, it is {'' if ours > theirs else 'not '}ahead of "
            f"{_BASELINES[name]}: {ours:.1f} against {theirs:.1f} in mean average precision."
        )
    if results.trained_on_split:
        sentences.append("It was trained on these videos, so none of this is a test.")
    return sentences


def pooled(metrics: dict[str, Any]) -> list[str]:
    """Sentences on all folds' targets and moments, taken as one set."""
    sentences = [f"{headline(metrics['headline'], 'pooled ')}."]
    if soon := metrics.get("soon"):
        each = ", ".join(f"{x['mean_ap']:.1f} within {horizon} s" for horizon, x in soon.items())
        sentences.append(f"Soon, pooled mean average precision: {each}.")
    return sentences


def soon_rows(results: Results) -> dict[str, dict[str, float]]:
    """Each horizon's mean average precision, that of its baselines, and its calibration error."""
    return {
        f"within {horizon} s": {
            "mean_ap": x["mean_ap"],
            **{name: baseline["mean_ap"] for name, baseline in x["baselines"].items()},
            "calibration_error": x["calibration_error"],
        }
        for horizon, x in (results.soon or {}).items()
    }


def of_alerts(results: Results) -> str:
    each = (results.alerts or {}).values()
    right = round(sum(x["raised"] * (x["precision"] or 0) / 100 for x in each))
    raised, events = (sum(x[key] for x in each) for key in ("raised", "events"))
    return f"Alerts: {raised} were raised, and they warned of {right} of {events} starts."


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
