"""Results as tables of text: one run's, or those of several with their spread."""

import collections
import statistics
from collections.abc import Sequence
from typing import Any, NamedTuple

from arr_jax.config.defaults import Settings
from arr_jax.data.segments import PARTS
from arr_jax.errors import UserError
from arr_jax.evaluation import METRICS, Results
from arr_jax.reporting import paper, summaries
from arr_jax.runs import Recipe, Workdir

type Groups = dict[frozenset, list[tuple[Workdir, Results]]]  # Runs, by their recipe's row.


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


def of_timeline(results: Results) -> dict[str, Table]:
    """The tables of `soon` and of the alerts, where a run has them, by their headings."""
    tables = {}
    if soon := summaries.soon_rows(results):
        caption = "Mean average precision and calibration error, in percent, over all moments."
        rows = [[name, *(f"{x:.1f}" for x in row.values())] for name, row in soon.items()]
        tables["Soon"] = Table(caption, ["", *next(iter(soon.values()))], rows)
    if results.alerts and results.validation:
        active = {name: x for name, x in results.alerts.items() if x["raised"]}
        columns = next(iter(results.alerts.values()))
        rows = [[name, *map(_figure, x.values())] for name, x in active.items()]
        caption = " ".join([summaries.of_alerts(results), *results.validation["notes"]])
        header = ["", *(column.replace("_", " ") for column in columns)]
        tables["Alerts"] = Table(caption, header if rows else [], rows)
    return tables


def _figure(value: float | None) -> str:
    return "" if value is None else str(value) if isinstance(value, int) else f"{value:.1f}"


def of_subactions(results: dict[str, Any]) -> Table:
    scored = summaries.subaction_rows(results).items()
    rows = [[name, f"{x['mof']:.1f}", f"{x['miou']:.1f}"] for name, x in scored]
    return Table(summaries.nodes_in_use(results), ["", "mof", "miou"] if rows else [], rows)


def across(runs: Sequence[Workdir]) -> list[Table]:
    """A table for each task, and in it a row for the runs that differ only in fold and seed."""
    tasks: dict[Any, Groups] = collections.defaultdict(dict)
    target_lists: dict[Any, dict[str, int]] = collections.defaultdict(dict)
    for run in runs:
        if not ((results := run.results()) and results.action):
            raise UserError(f"{run} has no scores of anticipation to compare. Leave it out.")
        recipe = run.recipe()
        settings, how = recipe.settings, results.scored_with or _as_stored(recipe, results)
        data = how["data.annotations"], run.vocabulary(), results.split
        # Folds score different targets, so the n-th list of one fold goes with that of the others.
        lists = target_lists[data, settings["data.fold"]]
        variant = lists.setdefault(how["targets"], len(lists))
        question = settings["data.anticipation_time"], results.input == "labels"
        row = recipe.row(how) | {("trained_on_split", results.trained_on_split)}
        tasks[data, variant, question].setdefault(row, []).append((run, results))
    return [_of_task(groups) for groups in tasks.values()]


def _as_stored(recipe: Recipe, results: Results) -> dict[str, Any]:
    """The nearest to `scored_with` for the results of release 0.1: paths in place of content."""
    known = {"evaluation.prior_adjustment": results.prior_adjustment or 0.0}
    return {**recipe.settings, **known, "targets": results.targets, "unfinished_at": None}


def _row_name(differences: frozenset[tuple[str, Any]], settings: Settings) -> str:
    """Names a row by what sets it apart. A hash of content follows the path where that lay."""

    def describe(key: str, value: Any) -> str:
        if key not in ("data.media", "pretrain.videos") or value == settings[key]:
            return f"{key}={value}"
        where = settings[key] if key == "data.media" else ",".join(settings[key])
        return f"{key}={where} ({value[:8] or 'none'})"

    return ", ".join(describe(*pair) for pair in sorted(differences)) or "ARR"


def _of_task(groups: Groups) -> Table:
    every = [results for group in groups.values() for _, results in group]
    main, common = every[0].headline["metric"], frozenset.intersection(*groups)
    columns = [(part, main) for part in PARTS[1:] if getattr(every[0], part)]
    columns += [("action", metric) for metric in METRICS]

    def row(name: str, count: str, runs: Sequence[Any]) -> list[str]:
        values = ([x[part][m] for x in runs if m in x.get(part, {})] for part, m in columns)
        return [name, count, *map(_spread, values)]

    rows, published = [], {}
    for recipe, group in groups.items():
        name = _row_name(recipe - common, group[0][0].settings())
        rows.append(row(name, str(len(group)), [results.to_dict() for _, results in group]))
        if theirs := _published(*group[0]):
            published[theirs.title] = row(f"the paper's {theirs.title}", "", [theirs.metrics])
    first_group = next(iter(groups.values()))
    first = [results.baselines for _, results in first_group]
    for name in first[0]:
        rows.append(row(f"baseline: {name}", str(len(first)), [{"action": x[name]} for x in first]))
    data = first_group[0][0].settings()["data.annotations"]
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
