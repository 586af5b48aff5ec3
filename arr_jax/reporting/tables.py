"""Results as tables of text: one run's, or those of several with their spread."""

import collections
import statistics
from collections.abc import Sequence
from typing import Any, NamedTuple

from arr_jax import summaries
from arr_jax.config import flatten, with_values
from arr_jax.config_checks import INCIDENTAL_KEYS
from arr_jax.data.segments import PARTS
from arr_jax.evaluation.metrics import METRICS
from arr_jax.files import read_json
from arr_jax.reporting import paper
from arr_jax.workdir import Workdir

_REPEATS = (INCIDENTAL_KEYS | {"seed", "data.fold"}) - {"evaluation.prior_adjustment"}


class Table(NamedTuple):
    caption: str
    header: Sequence[str]
    rows: list[list[str]]


def of_run(run: Workdir, results: dict[str, Any]) -> Table:
    rows = summaries.figure_rows(results)
    if published := _published(run, results):
        rows |= {f"the paper's {published.title}: {k}": v for k, v in published.figures.items()}
    cells = [
        [name, *(_spread([x[m]] if m in x else []) for m in METRICS)] for name, x in rows.items()
    ]
    return Table(
        f"{summaries.scored(results)} {summaries.headline(results['headline'])}",
        ["", *METRICS],
        cells,
    )


def of_subactions(results: dict[str, Any]) -> Table:
    rows = [
        [k, *(f"{x[m]:.1f}" for m in ("mof", "miou"))]
        for k, x in summaries.subaction_rows(results).items()
    ]
    return Table(summaries.nodes_in_use(results), ["", "mof", "miou"] if rows else [], rows)


def across(runs: Sequence[Workdir]) -> list[Table]:
    """A table for each task, and in it a row for the runs that differ only in fold and seed."""
    tasks: dict[Any, dict[Any, list[tuple[Workdir, dict]]]] = collections.defaultdict(dict)
    for run in runs:
        config, results = run.config(), read_json(run.results)
        recipe = frozenset((k, v) for k, v in flatten(config).items() if k not in _REPEATS)
        task = (
            config.data.annotations,
            run.vocabulary(),
            results["split"],
            config.data.anticipation_time,
            results["input"] == "labels",
        )
        tasks[task].setdefault(recipe, []).append((run, results))
    return [_of_task(task[0], groups) for task, groups in tasks.items()]


def _of_task(data: str, groups: dict[Any, list[tuple[Workdir, dict]]]) -> Table:
    every = [results for group in groups.values() for _, results in group]
    main, common = every[0]["headline"]["metric"], frozenset.intersection(*groups)
    columns = [(part, main) for part in PARTS[1:] if part in every[0]] + [
        ("action", m) for m in METRICS
    ]

    def row(name: str, count: str, figures: Sequence[Any]) -> list[str]:
        return [
            name,
            count,
            *(_spread([x[p][m] for x in figures if m in x.get(p, {})]) for p, m in columns),
        ]

    rows, published = [], {}
    for recipe, group in groups.items():
        name = ", ".join(f"{key}={value}" for key, value in sorted(recipe - common)) or "ARR"
        rows.append(row(name, str(len(group)), [results for _, results in group]))
        if theirs := _published(*group[0]):
            published[theirs.title] = row(f"the paper's {theirs.title}", "", [theirs.figures])
    first = [results["baselines"] for _, results in next(iter(groups.values()))]
    rows += [
        row(f"baseline: {b}", str(len(first)), [{"action": x[b]} for x in first]) for b in first[0]
    ]
    caption = (
        f"{data or 'The demo'}: {every[0]['split']}{summaries.caveats(every)}. "
        "The mean ± the standard deviation, over folds and seeds."
    )
    return Table(
        caption, ["", "runs", *(f"{p} {m}" for p, m in columns)], rows + list(published.values())
    )


def _published(run: Workdir, results: dict[str, Any]) -> paper.Row | None:
    config = with_values(run.config(), {"data.eval_split": results["split"]})
    return None if results["trained_on_split"] else paper.row(config, run.vocabulary())


def _spread(values: Sequence[float]) -> str:
    if len(values) > 1:
        return f"{statistics.mean(values):.1f} ± {statistics.stdev(values):.1f}"
    return f"{values[0]:.1f}" if values else ""
