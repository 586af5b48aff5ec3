"""The commands that use a trained run, as functions."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from arr_jax import commands
from arr_jax.commands import PathLike
from arr_jax.data.sources.video import open_videos
from arr_jax.files import require_writable
from arr_jax.inference import exporting, writing
from arr_jax.inference.model import Model
from arr_jax.workdir import Workdir


def load(workdir: PathLike) -> Model:
    return Model(Workdir(workdir))


def predict(
    workdir: PathLike, videos: Sequence[PathLike], output: PathLike | None = None
) -> list[dict[str, Any]]:
    """Writes the predictions for these videos to `output`. Returns a summary of each video's."""
    paths = commands.paths(videos)
    outputs = writing.output_paths(Path(output).expanduser(), paths) if output else []
    opened = open_videos(paths)
    return writing.write(load(workdir), opened, outputs)


def export(workdir: PathLike, output: PathLike) -> None:
    require_writable(Path(output).expanduser())
    exporting.write(load(workdir), Path(output).expanduser())
