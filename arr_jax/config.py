"""The default config, which is the paper's recipe, and how configs are loaded and changed."""

import difflib
import os
import re
import runpy
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from arr_jax.errors import UserError


def default_config() -> ConfigDict:
    """Sections 3 and 4.2 of the paper. docs/configs.md explains each key."""
    data = {
        "format": "table",
        "annotations": "",
        "input": "video",
        "media": "",
        "cache": "~/.cache/arr_jax",
        "instructions": "",
        "demo_videos": 0,
        "fold": 1,
        "fps": placeholder(float),
        "background": "background",
        "train_splits": ("train",),
        "eval_split": "val",
        "num_clips": 8,
        "frames_per_clip": 4,
        "anticipation_time": 1.0,
        "clip_seconds": placeholder(float),
        "history_seconds": placeholder(float),
        "unlabeled": "unknown",
        "label_noise": 0.0,
        "feature_lookahead": placeholder(int),
        "feature_interval": placeholder(float),
        "short_side": 256,
        "crop_size": 224,
        "eval_crops": 3,
        "threads": placeholder(int),
    }
    encoder = {
        "kind": "aim",
        "weights": "usual",
        "trains": "adapters",
        "width": 768,
        "depth": 12,
        "heads": 12,
        "patch_size": 16,
        "adapter_ratio": 0.25,
        "adapter_scale": 0.5,
        "drop_path": 0.2,
        "int8": False,
    }
    decoder = {
        "kind": "transformer",
        "weights": "",
        "width": 768,
        "depth": 12,
        "heads": 12,
        "max_positions": 1024,
        "dropout": 0.1,
    }
    pretrain = {
        "videos": (),
        "clips": False,
        "epochs": 3,
        "steps": placeholder(int),
        "batch_size": 32,
        "learning_rate": 1e-4,
        "warmup": 0.1,
    }
    train = {
        "epochs": 50,
        "steps": placeholder(int),
        "batch_size": 8,
        "shared_clips": placeholder(int),
        "micro_batch_size": placeholder(int),
        "remat": False,
        "learning_rate": 1e-4,
        "weight_decay": 4e-5,
        "warmup": 0.4,
        "log_every": 10,
        "checkpoint_every": 1000,
    }
    subactions = {
        "nodes": placeholder(int),
        "instances": "auto",
        "labels": "",
        "steps": 300,
        "learning_rate": 3e-3,
        "noise": 1.1,
        "exploration": "pairs",
        "across": 0.5,
        "weights": {
            "exploration": 1.0,
            "diversity": 2.0,
            "length": 1.0,
            "background": 0.1,
            "entropy": 0.1,
        },
    }
    fields = {
        "seed": 0,
        "init_from": "",
        "data": data,
        "prepare": {"enabled": True, "fps": 12.0, "quality": 85},
        "model": {"dtype": "auto", "tied_actions": False, "encoder": encoder, "decoder": decoder},
        "pretrain": pretrain,
        "loss": {"recognition": True, "positions": "all"},
        "train": train,
        "subactions": subactions,
        "distributed": {
            "coordinator": "",
            "num_processes": placeholder(int),
            "process_id": placeholder(int),
            "auto": False,
            "shard_weights": False,
        },
        "evaluation": {"headline": "top1", "prior_adjustment": 0.0},
        "submission": {"sls_pt": 5, "sls_tl": 3, "sls_td": placeholder(int)},
    }
    return ConfigDict(fields).lock()


def reads_pixels(config: ConfigDict) -> bool:
    return config.data.input in ("video", "frames")


def is_frozen(config: ConfigDict) -> bool:
    """Whether it encodes pixels with an encoder that does not train."""
    return reads_pixels(config) and config.model.encoder.trains == "none"


def pretrains(config: ConfigDict) -> bool:
    """Whether a run begins by pre-training, which is for a decoder that would start at random."""
    has_weights = config.init_from or config.model.decoder.weights
    return config.pretrain.steps != 0 and config.data.input != "labels" and not has_weights


def load_config(name: str | os.PathLike[str]) -> ConfigDict:
    """Runs `get_config()` from a file, or from the shipped config of this name."""
    path = _find_config(name)
    try:
        get_config = runpy.run_path(str(path)).get("get_config")
        if get_config is None:
            raise UserError(f"{path} must define get_config(), which returns the config.")
        return with_values(default_config(), flatten(get_config()))
    except UserError:
        raise
    except Exception as error:  # Whatever the user's own code raises.
        lines = [
            f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)
        ]
        where = f"{path}:{lines[-1]}" if lines else path
        if unknown := re.search(r'Key "(.*?)" does not exist', str(error)):
            raise UserError(f"{where}: {_unknown_key(unknown[1])}") from None
        raise UserError(
            f"{where}: {type(error).__name__}: {' '.join(str(error).split())}"
        ) from error


def flatten(config: ConfigDict | Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """The config's values under keys like `train.epochs`."""
    flat: dict[str, Any] = {}
    for key, value in config.items():
        if isinstance(value, ConfigDict | Mapping):
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def with_values(config: ConfigDict, values: Mapping[str, Any]) -> ConfigDict:
    """A copy of `config` with these keys changed. Values may be text from a command line."""
    result = default_config()
    defaults = flatten(result)
    for key, value in (flatten(config) | dict(values)).items():
        if key not in defaults:
            raise UserError(_unknown_key(key))
        section, _, field = key.rpartition(".")
        fields = result[section] if section else result
        fields[field] = _convert(key, value, fields.get_type(field), defaults[key] is None)
    return result


def _convert(key: str, value: Any, kind: type, optional: bool) -> Any:
    if optional and value in (None, "None", "none", ""):
        return None
    if kind is str:
        return "" if value is None else str(value)
    if kind is tuple:
        return _items(value)
    try:
        if kind is bool:
            return {"true": True, "1": True, "false": False, "0": False}[str(value).lower()]
        return kind(str(value))
    except (KeyError, ValueError):
        expected = {bool: "true or false", int: "a whole number", float: "a number"}[kind]
        raise UserError(f"{key} must be {expected}, not {value!r}.") from None


def _items(value: Any) -> tuple[str, ...]:
    """Those of a list, or of text such as `a,b` or `('a', 'b')`."""
    if isinstance(value, list | tuple):
        return tuple(map(str, value))
    text = re.sub(r"^[(\[](.*)[)\]]$", r"\1", str(value or "").strip())
    return tuple(filter(None, (item.strip(" '\"") for item in text.split(","))))


def _unknown_key(key: str) -> str:
    def closeness(known: str) -> float:
        forms = (known, known.rpartition(".")[2])
        return max(difflib.SequenceMatcher(None, key, form).ratio() for form in forms)

    closest = max(sorted(flatten(default_config()), key=len), key=closeness)
    hint = f"Did you mean {closest}?" if closeness(closest) > 0.6 else "See docs/configs.md."
    return f"there is no config key {key}. {hint}"


def _find_config(name: str | os.PathLike[str]) -> Path:
    package = Path(__file__).parent
    # A wheel holds the configs inside the package, and a checkout beside it.
    shipped = package / "configs" if (package / "configs").is_dir() else package.parent / "configs"
    for path in (Path(name).expanduser(), shipped / f"{name}.py"):
        if path.is_file():
            return path
    names = ", ".join(
        sorted(p.relative_to(shipped).with_suffix("").as_posix() for p in shipped.rglob("*.py"))
    )
    raise UserError(f"there is no config {name}. Give a Python file, or one of: {names}.")
