"""The `subactions` command, as functions."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from arr_jax import commands, loading
from arr_jax.commands import PathLike
from arr_jax.config import flatten, with_values
from arr_jax.discovery import stage
from arr_jax.discovery.outputs import COLUMNS
from arr_jax.errors import UserError
from arr_jax.files import require_writable, write_csv
from arr_jax.workdir import Workdir

_PIXEL_KEYS = (
    "data.short_side",
    "data.crop_size",
    "data.frames_per_clip",
    "data.clip_seconds",
    "data.anticipation_time",
)


def subactions(config: ConfigDict, workdir: PathLike) -> dict[str, Any]:
    """Trains NAM on frozen features, and writes what it finds. Returns what `results.json` holds.

    Given a trained run's `workdir`, it takes that run's encoder and works in its `subactions/`.
    """
    config, run = commands.checked(config), Workdir(workdir)
    if run.kind() == "arr":
        config.init_from, run = str(run), run.within("subactions")
    if config.init_from:
        config = commands.checked(_on_run(config, Workdir(config.init_from)))
    elif config.subactions.instances == "recognition":
        raise UserError(
            "subactions.instances=recognition needs a trained run. Give it as init_from."
        )
    if config.data.input == "labels":
        raise UserError("subactions needs video, frames or features, and data.input is labels.")
    run.require_ours()
    data = loading.dataset(config)
    with commands.continuing(config, run, data, kind="nam"):
        return stage.discover(config, run, data)


def find_subactions(
    workdir: PathLike, videos: Sequence[PathLike], output: PathLike | None = None
) -> list[dict[str, Any]]:
    """Applies a trained NAM to new videos. Returns their segments, and writes them to any CSV."""
    run = Workdir(workdir)
    run = run.within("subactions") if run.kind() == "arr" else run
    run.require_checkpoint("nam")
    if output:
        require_writable(Path(output).expanduser(), ".csv")
    rows = stage.apply(run, commands.paths(videos))
    if output:
        write_csv(Path(output).expanduser(), COLUMNS, (row.values() for row in rows))
    return rows


def _on_run(config: ConfigDict, run: Workdir) -> ConfigDict:
    """The config with the run's model and, unless it names data of its own, the run's data."""
    run.require_checkpoint()
    theirs = flatten(run.config())
    taken = ("model.", *_PIXEL_KEYS) if config.data.annotations else ("model.", "data.")
    kept = ("data.feature_interval", "data.threads")
    return with_values(
        config, {k: v for k, v in theirs.items() if k.startswith(taken) and k not in kept}
    )
