"""The `subactions` command, as functions."""

from collections.abc import Sequence
from typing import Any

from ml_collections import ConfigDict

from arr_jax.commands.setup import (
    PathLike,
    as_output,
    as_paths,
    begin,
    config_of,
    dataset,
    recipe_of,
)
from arr_jax.config.parsing import with_values
from arr_jax.data.inputs import LabelInput, PixelInput
from arr_jax.discovery import stage
from arr_jax.discovery.outputs import COLUMNS
from arr_jax.discovery.tracks import Recogniser
from arr_jax.errors import UserError
from arr_jax.files import has_columns, require_writable, write_csv
from arr_jax.reporting import findings
from arr_jax.runs import Workdir

_PIXEL_KEYS = ["data.short_side", "data.crop_size", "data.frames_per_clip"]
_PIXEL_KEYS += ["data.clip_seconds", "data.anticipation_time"]


def subactions(config: ConfigDict, workdir: PathLike) -> dict[str, Any]:
    """Trains NAM on frozen features, and writes what it finds. Returns what `results.json` holds.

    Given a trained run's `workdir`, it takes that run's encoder and works in its `subactions/`.
    """
    experiment, run = begin(config), Workdir(workdir)
    source = experiment.start.init_from
    if run.kind() == "arr":
        source, run = str(run), run.within("subactions")
    if source:
        experiment = begin(_on_run(config, source))
    recognises = experiment.discovery.instances == "recognition"
    if recognises and not source:
        raise UserError("subactions.instances=recognition needs a trained run as init_from.")
    if isinstance(experiment.input, LabelInput):
        raise UserError("subactions needs video, frames or features, and data.input is labels.")
    run.require_ours()
    data = dataset(experiment, run)
    trained = Workdir(source) if recognises else None
    recogniser = Recogniser(begin(config_of(trained)), trained) if trained else None
    with run.holding(recipe := recipe_of(experiment, run, data, kind="nam").with_footage()):
        results, found = stage.discover(experiment, run, recipe, data, recogniser)
        videos = data.input.videos if isinstance(data.input, PixelInput) else {}
        run.folder.write(lambda: found.save(run.path))
        run.folder.write(lambda: findings.draw(found, run.path, videos))
        run.write({run.results_file.name: results})
        return results


def find_subactions(
    workdir: PathLike, videos: Sequence[PathLike], output: PathLike | None = None
) -> list[dict[str, Any]]:
    """Applies a trained NAM to new videos. Returns their segments, and writes them to any CSV."""
    run = Workdir(workdir)
    run = run.within("subactions") if run.kind() == "arr" else run
    run.require_trained("nam")
    experiment, path = begin(config_of(run)), as_output(output)
    if path:  # A table of segments can serve as annotations too.
        tables = filter(None, [experiment.data.annotations, experiment.discovery.labels])
        require_writable(path, {".csv": lambda old: has_columns(old, COLUMNS)}, tables)
    rows = stage.apply(experiment, run, as_paths(videos))
    if path:
        write_csv(path, COLUMNS, (row.values() for row in rows))
    return rows


def _on_run(config: ConfigDict, source: str) -> ConfigDict:
    """The config with the run's model and, unless it names data of its own, the run's data."""
    run = Workdir(source)
    run.require_trained()
    data = _PIXEL_KEYS if config.data.annotations else ["data."]
    taken = ("model.", "train.moments", "timeline.", *data)
    kept = ("data.feature_interval", "data.threads")
    theirs = {k: v for k, v in run.settings().items() if k.startswith(taken) and k not in kept}
    return with_values(config, theirs | {"init_from": source})
