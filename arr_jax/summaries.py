"""Results as text for a terminal."""

from typing import Any

from arr_jax.data.segments import PARTS
from arr_jax.evaluation.metrics import METRICS


def of_run(results: dict[str, Any], workdir: str) -> str:
    if "action" not in results:
        return (
            f"The {results['targets']} targets of {results['split']} have no labels to score "
            f"against. Their predictions are in {workdir}/scores/{results['split']}.npz"
        )
    lines = [
        *([of_pretraining(results["pretrain"])] if "pretrain" in results else []),
        scored(results),
        *_table(figure_rows(results)),
        headline(results["headline"]),
        f"Saved in {workdir.rstrip('/')}/results.json",
    ]
    return "\n".join(lines)


def scored(results: dict[str, Any]) -> str:
    targets = f"{results['targets']} targets of {results['split']}"
    return f"{targets}{caveats([results])}, at step {results['step']}."


def figure_rows(results: dict[str, Any]) -> dict[str, Any]:
    rows = {f"next {part}": results.get(part) for part in PARTS}
    rows["action, not adjusted"] = results.get("unadjusted", {}).get("action")
    rows |= {f"{name} actions": results.get(name, {}).get("action") for name in ("unseen", "tail")}
    rows |= {f"baseline: {name}": figures for name, figures in results["baselines"].items()}
    rows["recognition"] = results["recognition"]
    rows["baseline: most frequent"] = results["recognition_baseline"]
    return {name: figures for name, figures in rows.items() if figures}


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
        f"{targets} targets of {folds[0]['split']}{caveats(folds)}:",
        *_table(rows),
        headline(overall["headline"], "the folds' mean "),
        f"Saved in {workdir.rstrip('/')}/folds.json",
    ]
    return "\n".join(lines)


def caveats(runs: list[dict[str, Any]]) -> str:
    seen = ", which the model was trained on" if any(r["trained_on_split"] for r in runs) else ""
    return seen + (", from true past labels and no video" if runs[0]["input"] == "labels" else "")


def _table(rows: dict[str, Any]) -> list[str]:
    return [
        " " * 26 + "".join(f"{column:>11}" for column in METRICS),
        *(
            f"{name:26}" + "".join(f"{figures[column]:11.1f}" for column in METRICS)
            for name, figures in rows.items()
        ),
    ]


def headline(figure: dict[str, Any], kind: str = "") -> str:
    low, high = figure["interval"]
    value = f"{figure['value']:.1f} (95% interval {low:.1f} to {high:.1f})"
    return f"Next action, {kind}{figure['metric']}: {value}"


def of_predictions(videos: list[dict[str, Any]]) -> str:
    def best(guesses: list[dict[str, Any]]) -> str:
        return "".join(f"{x['action']} ({x['probability']:.0%})" for x in guesses[:1])

    lines = []
    for video in videos:
        lines += [f"{video['video']}: {video['clips']} clips", f"{'time':>10}  {'current':32}next"]
        lines += [
            f"{row['time']:8.1f} s  {best(row['current']):31} {best(row['next'])}"
            for row in video["changes"]
        ]
        if video["more"]:
            lines.append(f"{'':12}... and {video['more']} more changes.")
    return "\n".join(lines)


def of_subactions(results: dict[str, Any]) -> str:
    rows = subaction_rows(results)
    lines = [
        nodes_in_use(results),
        *([f"{'':14}{'mof':>7}{'miou':>7}"] if rows else []),
        *(f"{name:14}{x['mof']:7.1f}{x['miou']:7.1f}" for name, x in rows.items()),
        f"Segments and pictures are in {results['workdir']}",
    ]
    return "\n".join(lines)


def nodes_in_use(results: dict[str, Any]) -> str:
    return (
        f"{results['nodes_used']} of {results['nodes']} nodes are in use, in "
        f"{results['instances']} instances from {results['videos']} videos."
    )


def subaction_rows(results: dict[str, Any]) -> dict[str, Any]:
    rows = {"NAM": results, "k-means": results["kmeans"], "equal slices": results["equal_slices"]}
    return rows if "mof" in results else {}


def of_segments(rows: list[dict[str, Any]]) -> str:
    lines = [f"{x['video']} {x['start']:8.1f} to {x['stop']:.1f} s: node {x['node']}" for x in rows]
    more = [f"... and {len(lines) - 40} more."] if len(lines) > 40 else []
    return "\n".join(lines[:40] + more)
