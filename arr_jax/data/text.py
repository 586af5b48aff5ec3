"""Reads and normalises the text of annotation files."""

import unicodedata
from collections.abc import Sequence
from pathlib import Path

from arr_jax.errors import UserError

MOST_BYTES = 10**9
_INVISIBLE = str.maketrans("", "", "\0\u200b\u2060\ufeff")


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MOST_BYTES:
            raise UserError(
                f"{path} is over the limit of 1 GB. Check data.annotations, or split it."
            )
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise UserError(
            f'{path} is not UTF-8 text. Save it as UTF-8 ("CSV UTF-8" in a spreadsheet).'
        ) from None
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}. Check data.annotations.") from None


def clean_name(name: str) -> str:
    """Normalises a name: single spaces, composed accents, and no invisible characters."""
    return " ".join(unicodedata.normalize("NFC", name).translate(_INVISIBLE).split())


def some_of(items: Sequence[str], most: int = 3) -> str:
    """The first few items, for a message, and a count of the rest."""
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(items[:most]) + rest


def read_lines(path: Path) -> list[str]:
    return [clean_name(line) for line in read_text(path).rstrip().splitlines()]
