"""Writes that a kill cannot leave half done, and JSON files."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock

from arr_jax.errors import UserError


@contextlib.contextmanager
def replacing(path: Path, shared: bool = False) -> Iterator[Path]:
    """Yields a path to write, which then takes `path`'s place. Writers of a `shared` one queue."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    with filelock.FileLock(partial.with_suffix(".lock")) if shared else contextlib.nullcontext():
        try:
            yield partial
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def write_json(path: Path, value: dict[str, Any], shared: bool = False) -> None:
    with replacing(path, shared) as partial:
        partial.write_text(json.dumps(value, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, TypeError, ValueError) as error:
        raise UserError(f"cannot read {path} ({error}). Restore it from a copy.") from None
