"""Action anticipation from video, in JAX."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from arr_jax.commands import check, evaluate, extract, prepare, pretrain, train, train_folds
    from arr_jax.config import default_config, load_config
    from arr_jax.data.sources.video import read_frames
    from arr_jax.errors import UserError

__all__ = [
    "UserError",
    "check",
    "default_config",
    "evaluate",
    "extract",
    "load_config",
    "prepare",
    "pretrain",
    "read_frames",
    "train",
    "train_folds",
]

_HOMES = {
    "UserError": "errors",
    "check": "commands",
    "default_config": "config",
    "evaluate": "commands",
    "extract": "commands",
    "load_config": "config",
    "prepare": "commands",
    "pretrain": "commands",
    "read_frames": "data.sources.video",
    "train": "commands",
    "train_folds": "commands",
}


def __getattr__(name: str) -> Any:
    """Imports on first use, so that the models load without PyAV and `read_frames` without JAX."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
