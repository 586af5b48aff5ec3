"""The report: one HTML page that needs no other file."""

import base64
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import jinja2

from arr_jax.errors import UserError
from arr_jax.files import opening, read_json, replacing
from arr_jax.reporting import summaries, tables
from arr_jax.reporting.run_plots import RunPlots
from arr_jax.reporting.timeline_plots import MOST_VIDEOS
from arr_jax.runs import Workdir

_TEMPLATE = Path(__file__).with_suffix(".html")
_PLOTS = {  # Each method of `RunPlots`, with its heading and its caption.
    "curves": ("Losses", "At each logged step. Any dashed lines are on the validation videos."),
    "recall": (
        "Recall and precision by class",
        "Up to 30 most frequent next actions, with their targets in brackets and no adjustment.",
    ),
    "confusion": ("Confusion", "The best guess at the next action, as a share of each row."),
    "transitions": ("What follows each action", "Among the scored targets, as in figure 2."),
    "examples": ("Right and wrong predictions", "The last frame of each clip, as in figure 6."),
    "attention": ("Where the encoder looks", "The last layer's attention, as in figure 7."),
}
_TIMELINE_PLOTS = {  # The same for a run at all moments.
    "timelines": ("Timelines", f"For up to {MOST_VIDEOS} scored videos. White is unknown."),
    "reliability": ("Reliability of soon", "Points below the diagonal promised too much."),
}
_FINDINGS = {  # The same for each picture that `subactions` saves.
    "timelines": ("Sub-action timelines", "For up to 24 videos."),
    "transitions": (
        "Sub-action transitions",
        "Up to 24 actions. Thicker arrows are more frequent.",
    ),
    "nodes": ("Each node's frames", "The frames that attend to it most, from different instances."),
}


class Section(NamedTuple):
    heading: str
    text: str
    table: tables.Table | None = None
    png: bytes = b""


def is_report(path: Path) -> bool:
    """Whether a file begins as every report does, up to its title."""
    head = _TEMPLATE.read_bytes().partition(b"<title>")[0]
    return opening(path).partition(b"<title>")[0].split() == head.split()


def write(path: Path, title: str, sections: Iterable[Section]) -> None:
    text = _TEMPLATE.read_text(encoding="utf-8")
    page = jinja2.Template(text, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    html = page.render(title=title, sections=sections, encode=base64.b64encode)
    with replacing(path) as partial:
        partial.write_text(html, encoding="utf-8")


def of_run(run: Workdir, plots: RunPlots) -> Iterator[Section]:
    is_arr = run.kind() == "arr"
    if (results := run.results()) and results.action:
        yield Section("Does it work?", " ".join(summaries.verdict(results)))
        table = tables.of_run(run, results)
        yield Section("Results, in percent", table.caption, table)
        yield from (Section(k, x.caption, x) for k, x in tables.of_timeline(results).items())
    if pretraining := run.pretraining.metrics():
        yield Section("Pre-training", summaries.of_pretraining(pretraining))
    drawn = _TIMELINE_PLOTS | _PLOTS if results and results.timeline else _PLOTS
    for name, (heading, text) in drawn.items():
        try:
            if is_arr or name == "curves":
                yield Section(heading, text, png=getattr(plots, name)().png())
        except UserError as error:
            yield Section(heading, f"Not shown: {str(error)[:300]}")
    yield from _of_subactions(run.within("subactions") if is_arr else run)


def of_runs(runs: Sequence[Workdir]) -> list[Section]:
    return [Section("Results, in percent", table.caption, table) for table in tables.across(runs)]


def of_folds(folder: Workdir) -> list[Section]:
    """The pooled figures of a folder of folds, if all of them have been trained."""
    overall = read_json(folder.folds_file) if folder.folds_file.exists() else {}
    if "pooled" not in overall:
        return []
    return [
        Section(f"The folds of {folder}, pooled", " ".join(summaries.pooled(overall["pooled"])))
    ]


def _of_subactions(run: Workdir) -> Iterator[Section]:
    if run.results_file.exists():
        table = tables.of_subactions(read_json(run.results_file))
        yield Section("Sub-actions", table.caption, table)
        for name, words in _FINDINGS.items():
            if (path := run.path / f"{name}.png").exists():
                yield Section(*words, png=path.read_bytes())
