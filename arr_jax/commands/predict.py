"""The `predict` command, and loading a model to call from Python."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from arr_jax.commands.setup import PathLike, as_paths, begin, config_of
from arr_jax.config.experiment import Experiment
from arr_jax.inference import writing
from arr_jax.inference.model import Model, open_sources
from arr_jax.runs import Workdir


def load(workdir: PathLike) -> Model:
    """A trained run's model, to predict on files or on live frames."""
    return Model(*_trained(workdir))


def predict(
    workdir: PathLike, videos: Sequence[PathLike], output: PathLike | None = None
) -> list[dict[str, Any]]:
    """Writes the predictions for these videos to `output`. Returns a summary of each video's."""
    paths = as_paths(videos)
    outputs = writing.output_paths(Path(output).expanduser(), paths) if output else []
    trained = _trained(workdir)
    sources = open_sources(*trained, paths)
    return writing.write(Model(*trained), sources, outputs)


def _trained(workdir: PathLike) -> tuple[Experiment, Workdir]:
    run = Workdir(workdir)
    run.require_trained()
    return begin(config_of(run)), run
