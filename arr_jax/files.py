"""File writes that lose nothing, and the reading and writing of JSON and CSV."""

import contextlib
import csv
import itertools
import json
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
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


def require_writable(
    path: Path, kinds: Mapping[str, Callable[[Path], bool]], inputs: Iterable[Path] = ()
) -> None:
    """Refuses, before any work, an output that could not be written or that would cost a file.

    `kinds` maps each allowed suffix to a test of whether a file is such an output. Only those
    files may be replaced, and never one of the command's `inputs`.
    """
    is_ours = kinds.get(path.suffix.lower())
    if path.is_dir() or not is_ours:
        raise UserError(f"--output must be a file that ends in {' or '.join(kinds)}, not {path}.")
    if path.exists():
        if any(given.exists() and given.samefile(path) for given in inputs):
            raise UserError(f"the output would replace the input {path}. Choose another --output.")
        if not (path.is_file() and (path.stat().st_size == 0 or is_ours(path))):
            raise UserError(
                f"{path} exists, and is not an earlier output of this command. "
                "Choose another --output, or delete it."
            )
    path.parent.mkdir(parents=True, exist_ok=True)


def opening(path: Path) -> bytes:
    """A file's first few thousand bytes, which tell what kind of file it is."""
    with path.open("rb") as file:
        return file.read(4096)


def has_columns(path: Path, columns: Sequence[str]) -> bool:
    """Whether a file begins as `write_csv` begins one with these columns."""
    return opening(path).startswith(f"{','.join(columns)}\r\n".encode())


def has_members(path: Path, names: Iterable[str]) -> bool:
    """Whether a file is a zip of exactly these files."""
    try:
        with zipfile.ZipFile(path) as file:
            return set(file.namelist()) == set(names)
    except zipfile.BadZipFile:
        return False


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
