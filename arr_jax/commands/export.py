"""The `export` command."""

from pathlib import Path

from arr_jax.commands.predict import load
from arr_jax.commands.setup import PathLike
from arr_jax.files import require_writable
from arr_jax.inference import exporting


def export(workdir: PathLike, output: PathLike) -> None:
    """Writes a trained run's model as a zip file that needs only JAX to run."""
    path = Path(output).expanduser()
    require_writable(path, {".zip": exporting.is_export})
    exporting.write(load(workdir), path)
