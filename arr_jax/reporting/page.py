"""The `report` command: one HTML page that needs no other file."""

import base64
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import jinja2

from arr_jax import summaries
from arr_jax.commands import PathLike, as_list
from arr_jax.errors import UserError
from arr_jax.files import read_json, replacing, require_writable
from arr_jax.reporting import tables
from arr_jax.reporting.run_plots import Plots
from arr_jax.workdir import Workdir

_PLOTS = {
    "curves": ("Losses", "Each logged step's."),
    "recall": (
        "Recall by class",
        "For up to 30 of the most frequent actions, with no prior adjustment.",
    ),
    "transitions": (
        "What follows each action",
        "Among the scored targets, as in the paper's figure 2.",
    ),
    "examples": ("Right and wrong predictions", "The last frame of each clip, as in figure 6."),
    "attention": (
        "Where the encoder looks",
        "The last layer's attention in a clip, as in figure 7.",
    ),
}
_FINDINGS = {
    "timelines": ("Sub-action timelines", "For up to 24 videos."),
    "transitions": (
        "Sub-action transitions",
        "For up to 24 actions. A thicker arrow is more frequent.",
    ),
    "nodes": ("Each node's frames", "Those that it is surest of, from different instances."),
}


class Section(NamedTuple):
    heading: str
    text: str
    table: tables.Table | None = None
    png: bytes = b""


def report(workdirs: PathLike | Sequence[PathLike], output: PathLike) -> None:
    """Writes one run's page or, given several runs or a folder of folds, their tables."""
    path = Path(output).expanduser()
    require_writable(path, ".html", ".htm")
    runs = list({str(run): run for x in as_list(workdirs) for run in _runs(Workdir(x))}.values())
    if len(runs) == 1:
        title, sections = str(runs[0]), list(_of_run(runs[0]))
    else:
        title, sections = f"{len(runs)} runs", list(_of_runs(runs))
    text = Path(__file__).with_suffix(".html").read_text(encoding="utf-8")
    page = jinja2.Template(text, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    with replacing(path) as partial:
        html = page.render(title=title, sections=sections, encode=base64.b64encode)
        partial.write_text(html, encoding="utf-8")


def _runs(folder: Workdir) -> list[Workdir]:
    folds = sorted(path.parent.name for path in folder.path.glob("fold*/run.json"))
    return [folder.within(fold) for fold in folds] if folds and not folder.has_run() else [folder]


def _of_run(run: Workdir) -> Iterator[Section]:
    plots, is_arr = Plots(run), run.kind() == "arr"
    results = read_json(run.results) if run.results.exists() else {}
    if "action" in results:
        table = tables.of_run(run, results)
        yield Section("Results, in percent", table.caption, table)
    if "pretrain" in results:
        yield Section("Pre-training", summaries.of_pretraining(results["pretrain"]))
    for name, (heading, text) in _PLOTS.items():
        try:
            if is_arr or name == "curves":
                yield Section(heading, text, png=getattr(plots, name)().png())
        except UserError as error:
            yield Section(heading, f"Not shown: {str(error)[:300]}")
    yield from _of_subactions(run.within("subactions") if is_arr else run)


def _of_subactions(run: Workdir) -> Iterator[Section]:
    if run.results.exists():
        table = tables.of_subactions(read_json(run.results))
        yield Section("Sub-actions", table.caption, table)
        for name, words in _FINDINGS.items():
            if (path := run.path / f"{name}.png").exists():
                yield Section(*words, png=path.read_bytes())


def _of_runs(runs: Sequence[Workdir]) -> Iterator[Section]:
    for run in runs:
        if not (run.results.exists() and "action" in read_json(run.results)):
            raise UserError(f"{run} has no scores of anticipation to compare. Leave it out.")
    for table in tables.across(runs):
        yield Section("Results, in percent", table.caption, table)
