"""Action anticipation from video, in JAX."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from arr_jax.commands import check, evaluate, extract, prepare, pretrain, train, train_folds
    from arr_jax.config import default_config, load_config
    from arr_jax.data.sources.video import read_frames
    from arr_jax.discovery.command import find_subactions, subactions
    from arr_jax.errors import UserError
    from arr_jax.inference.command import export, load, predict
    from arr_jax.loading import demo_table
    from arr_jax.models.nam import NodeAttention
    from arr_jax.reporting.page import report
    from arr_jax.reporting.run_plots import Plots

_HOMES = {
    "commands": "check evaluate extract prepare pretrain train train_folds",
    "config": "default_config load_config",
    "data.sources.video": "read_frames",
    "discovery.command": "find_subactions subactions",
    "errors": "UserError",
    "inference.command": "export load predict",
    "loading": "demo_table",
    "models.nam": "NodeAttention",
    "reporting.page": "report",
    "reporting.run_plots": "Plots",
}

__all__ = [
    "NodeAttention",
    "Plots",
    "UserError",
    "check",
    "default_config",
    "demo_table",
    "evaluate",
    "export",
    "extract",
    "find_subactions",
    "load",
    "load_config",
    "predict",
    "prepare",
    "pretrain",
    "read_frames",
    "report",
    "subactions",
    "train",
    "train_folds",
]


def __getattr__(name: str) -> Any:
    """Imports on first use, so that the models load without PyAV and `read_frames` without JAX."""
    for home, names in _HOMES.items():
        if name in names.split():
            return getattr(importlib.import_module(f"{__name__}.{home}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
