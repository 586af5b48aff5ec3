"""Loads configs from files, and changes their keys by name."""

import difflib
import os
import re
import runpy
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from arr_jax.config.defaults import Settings, default_config
from arr_jax.errors import UserError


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
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(path)]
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


def as_document(settings: Settings) -> dict[str, Any]:
    """The nested form in which `config.json` stores these settings."""
    return with_values(default_config(), settings).to_dict()


def from_document(document: Mapping[str, Any]) -> Settings:
    """The settings in a `config.json`. Keys that it lacks have their defaults."""
    return flatten(with_values(default_config(), flatten(document)))


def _convert(key: str, value: Any, kind: type, optional: bool) -> Any:
    if optional and value in (None, "None", "none", ""):
        return None
    if kind is str:
        return "" if value is None else str(value)
    if key == "data.horizons":
        return tuple(sorted({_convert(f"each of {key}", x, float, False) for x in _items(value)}))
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
    """The items of a list, or of a list as people type it: `a,b` or `('a', 'b')`."""
    if isinstance(value, list | tuple):
        return tuple(map(str, value))
    text = re.sub(r"^[(\[](.*)[)\]]$", r"\1", str(value or "").strip())
    return tuple(filter(None, (item.strip(" '\"") for item in text.split(","))))


def closest_key(typed: str, least: float = 0.6) -> str | None:
    """The config key most like the one `typed`, with or without its section, if one is close."""

    def closeness(known: str) -> float:
        forms = (known, known.rpartition(".")[2])
        return max(difflib.SequenceMatcher(None, typed, form).ratio() for form in forms)

    # Of keys that are as close, `train`'s comes first, and then the shortest.
    keys = sorted(flatten(default_config()), key=lambda x: (not x.startswith("train."), len(x)))
    closest = max(keys, key=closeness)
    return closest if closeness(closest) > least else None


def _unknown_key(key: str) -> str:
    hint = f"Did you mean {closest}?" if (closest := closest_key(key)) else "See docs/configs.md."
    return f"there is no config key {key}. {hint}"


def _find_config(name: str | os.PathLike[str]) -> Path:
    package = Path(__file__).parents[1]
    # A wheel holds the configs inside the package, and a checkout beside it.
    shipped = package / "configs" if (package / "configs").is_dir() else package.parent / "configs"
    for path in (Path(name).expanduser(), shipped / f"{name}.py"):
        if path.is_file():
            return path
    paths = (path.relative_to(shipped) for path in shipped.rglob("*.py"))
    names = ", ".join(sorted(path.with_suffix("").as_posix() for path in paths))
    raise UserError(f"there is no config {name}. Give a Python file, or one of: {names}.")
