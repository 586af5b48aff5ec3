"""Action anticipation from video, in JAX."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from arr_jax.commands.check import check
    from arr_jax.commands.evaluate import evaluate
    from arr_jax.commands.export import export
    from arr_jax.commands.extract import extract
    from arr_jax.commands.folds import train_folds
    from arr_jax.commands.predict import load, predict
    from arr_jax.commands.prepare import prepare
    from arr_jax.commands.pretrain import pretrain
    from arr_jax.commands.report import Plots, report
    from arr_jax.commands.setup import demo_table
    from arr_jax.commands.subactions import find_subactions, subactions
    from arr_jax.commands.train import train
    from arr_jax.config.defaults import default_config
    from arr_jax.config.parsing import load_config
    from arr_jax.data.sources.video import read_frames
    from arr_jax.errors import UserError
    from arr_jax.models.nam import NodeAttention

_HOMES = {
    **{x: f"commands.{x}" for x in ("check", "evaluate", "export", "extract", "predict")},
    **{x: f"commands.{x}" for x in ("prepare", "pretrain", "report", "subactions", "train")},
    "NodeAttention": "models.nam",
    "Plots": "commands.report",
    "UserError": "errors",
    "default_config": "config.defaults",
    "demo_table": "commands.setup",
    "find_subactions": "commands.subactions",
    "load": "commands.predict",
    "load_config": "config.parsing",
    "read_frames": "data.sources.video",
    "train_folds": "commands.folds",
}

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    """Imports on first use, so that the models load without PyAV and `read_frames` without JAX."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
