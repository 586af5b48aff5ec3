"""Atomic file writes, and the reading and writing of JSON and CSV."""

import contextlib
import csv
import itertools
import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import filelock

from arr_jax.errors import UserError


@contextlib.contextmanager
def replacing(path: Path, shared: bool = False) -> Iterator[Path]:
    """Yields a temporary path that then replaces `path`. Writers of a `shared` path take turns."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    with filelock.FileLock(partial.with_suffix(".lock")) if shared else contextlib.nullcontext():
        try:
            yield partial
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def require_writable(path: Path, *suffixes: str) -> None:
    """Refuses, before any work, an output that could not be written after it."""
    if path.is_dir() or (suffixes and path.suffix.lower() not in suffixes):
        kind = f" that ends in {' or '.join(suffixes)}" if suffixes else ""
        raise UserError(f"--output must be a file{kind}, not {path}.")
    path.parent.mkdir(parents=True, exist_ok=True)


def write_json(path: Path, value: dict[str, Any], shared: bool = False) -> None:
    with replacing(path, shared) as partial:
        partial.write_text(json.dumps(value, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Iterable[Any]]) -> None:
    """Writes a table. Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def cell(value: Any) -> Any:
        is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
        return f"'{value}" if is_formula else value

    with replacing(path) as partial, partial.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(map(cell, row) for row in itertools.chain([columns], rows))


def read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, TypeError, ValueError) as error:
        raise UserError(f"cannot read {path} ({error}). Restore it from a copy.") from None
