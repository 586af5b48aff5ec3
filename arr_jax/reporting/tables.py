"""Results as tables of text: one run's, or those of several with their spread."""

import collections
import statistics
from collections.abc import Sequence
from typing import Any, NamedTuple

from arr_jax.data.segments import PARTS
from arr_jax.errors import UserError
from arr_jax.evaluation import METRICS, Results
from arr_jax.reporting import paper, summaries
from arr_jax.runs import Workdir

Groups = dict[frozenset, list[tuple[Workdir, Results]]]  # Runs, by their recipe's row.


class Table(NamedTuple):
    caption: str
    header: Sequence[str]
    rows: list[list[str]]


def of_run(run: Workdir, results: Results) -> Table:
    rows = summaries.metric_rows(results)
    if published := _published(run, results):
        rows |= {f"the paper's {published.title}: {k}": v for k, v in published.metrics.items()}
    cells = [[k, *(_spread([x[m]] if m in x else []) for m in METRICS)] for k, x in rows.items()]
    caption = f"{summaries.scored(results)} {summaries.headline(results.headline)}"
    return Table(caption, ["", *METRICS], cells)


def of_subactions(results: dict[str, Any]) -> Table:
    scored = summaries.subaction_rows(results).items()
    rows = [[name, f"{x['mof']:.1f}", f"{x['miou']:.1f}"] for name, x in scored]
    return Table(summaries.nodes_in_use(results), ["", "mof", "miou"] if rows else [], rows)


def across(runs: Sequence[Workdir]) -> list[Table]:
    """A table for each task, and in it a row for the runs that differ only in fold and seed."""
    tasks: dict[Any, Groups] = collections.defaultdict(dict)
    for run in runs:
        if not ((results := run.results()) and results.action):
            raise UserError(f"{run} has no scores of anticipation to compare. Leave it out.")
        recipe = run.recipe()
        data = recipe.settings["data.annotations"], run.vocabulary(), results.split
        question = recipe.settings["data.anticipation_time"], results.input == "labels"
        tasks[data + question].setdefault(recipe.row(), []).append((run, results))
    return [_of_task(task[0], groups) for task, groups in tasks.items()]


def _of_task(data: str, groups: Groups) -> Table:
    every = [results for group in groups.values() for _, results in group]
    main, common = every[0].headline["metric"], frozenset.intersection(*groups)
    columns = [(part, main) for part in PARTS[1:] if getattr(every[0], part)]
    columns += [("action", metric) for metric in METRICS]

    def row(name: str, count: str, runs: Sequence[Any]) -> list[str]:
        values = ([x[part][m] for x in runs if m in x.get(part, {})] for part, m in columns)
        return [name, count, *map(_spread, values)]

    rows, published = [], {}
    for recipe, group in groups.items():
        name = ", ".join(f"{key}={value}" for key, value in sorted(recipe - common)) or "ARR"
        rows.append(row(name, str(len(group)), [results.to_dict() for _, results in group]))
        if theirs := _published(*group[0]):
            published[theirs.title] = row(f"the paper's {theirs.title}", "", [theirs.metrics])
    first = [results.baselines for _, results in next(iter(groups.values()))]
    for name in first[0]:
        rows.append(row(f"baseline: {name}", str(len(first)), [{"action": x[name]} for x in first]))
    caption = f"{data or 'The demo'}: {every[0].split}{summaries.caveats(every)}. "
    caption += "The mean ± the standard deviation, over folds and seeds."
    header = ["", "runs", *(f"{part} {metric}" for part, metric in columns)]
    return Table(caption, header, [*rows, *published.values()])


def _published(run: Workdir, results: Results) -> paper.Row | None:
    settings = {**run.settings(), "data.eval_split": results.split}
    return None if results.trained_on_split else paper.row(settings, run.vocabulary())


def _spread(values: Sequence[float]) -> str:
    if len(values) > 1:
        return f"{statistics.mean(values):.1f} ± {statistics.stdev(values):.1f}"
    return f"{values[0]:.1f}" if values else ""
