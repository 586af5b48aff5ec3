"""Results as text for a terminal."""

import statistics
from collections.abc import Mapping
from typing import Any

from arr_jax.evaluation import METRICS, Results
from arr_jax.reporting import summaries

_MOST_SEGMENTS = 40


def of_run(stored: dict[str, Any], workdir: str) -> str:
    results, folder = Results(**stored), workdir.rstrip("/")
    if not results.action:
        return (
            f"The {results.targets} targets of {results.split} have no labels to score against. "
            f"Their predictions are in {folder}/scores/{results.split}.npz"
        )
    lines = [summaries.of_pretraining(results.pretrain)] if results.pretrain else []
    lines += [summaries.scored(results), *_table(summaries.metric_rows(results), METRICS)]
    if soon := summaries.soon_rows(results):
        lines += _table(soon, tuple(next(iter(soon.values()))))
    if results.alerts:
        lines.append(summaries.of_alerts(results))
    lines += [summaries.headline(results.headline), f"Saved in {folder}/results.json"]
    return "\n".join(lines)


def of_folds(overall: dict[str, Any], workdir: str) -> str:
    folds = [Results(**fold) for fold in overall["folds"].values()]
    rows = {f"fold {number}": fold["action"] for number, fold in overall["folds"].items()}
    groups = {"mean": list(rows.values())}
    groups |= {f"baseline: {b}": [fold.baselines[b] for fold in folds] for b in folds[0].baselines}
    for name, group in groups.items():
        rows[name] = {metric: statistics.mean(x[metric] for x in group) for metric in METRICS}
    lines = [
        f"{sum(x.targets for x in folds)} targets of {folds[0].split}{summaries.caveats(folds)}:",
        *_table(rows, METRICS),
        *summaries.pooled(overall["pooled"]),
        summaries.headline(overall["headline"], "the folds' mean "),
        f"Saved in {workdir.rstrip('/')}/folds.json",
    ]
    return "\n".join(lines)


def of_predictions(videos: list[dict[str, Any]]) -> str:
    def best(guesses: list[dict[str, Any]]) -> str:
        return "".join(f"{x['action']} ({x['probability']:.0%})" for x in guesses[:1])

    lines = []
    for video in videos:
        lines += [f"{video['video']}: {video['clips']} clips", f"{'time':>10}  {'current':32}next"]
        for row in video["changes"]:
            alerts = "".join(f"  alert: {action}" for action in row.get("alerts", ()))
            guesses = f"{best(row['current']):31} {best(row['next'])}"
            lines.append(f"{row['time']:8.1f} s  {guesses}{alerts}")
        if video["more"]:
            lines.append(f"{'':12}... and {video['more']} more changes.")
    return "\n".join(lines)


def of_subactions(results: dict[str, Any]) -> str:
    rows = summaries.subaction_rows(results)
    lines = [summaries.nodes_in_use(results), *(_table(rows, ("mof", "miou")) if rows else [])]
    return "\n".join([*lines, f"Segments and pictures are in {results['workdir']}"])


def of_segments(rows: list[dict[str, Any]]) -> str:
    lines = [f"{x['video']} {x['start']:8.1f} to {x['stop']:.1f} s: node {x['node']}" for x in rows]
    if len(lines) > _MOST_SEGMENTS:
        lines[_MOST_SEGMENTS:] = [f"... and {len(lines) - _MOST_SEGMENTS} more."]
    return "\n".join(lines)


def _table(rows: Mapping[str, Any], columns: tuple[str, ...]) -> list[str]:
    widths = {column: max(len(column) + 2, 11) for column in columns}.items()
    header = " " * 26 + "".join(f"{column:>{width}}" for column, width in widths)
    cells = {name: "".join(f"{x[c]:{width}.1f}" for c, width in widths) for name, x in rows.items()}
    return [header, *(f"{name:26}{text}" for name, text in cells.items())]
