"""What the readers of a benchmark's folder share."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from arr_jax.data.segments import Segment
from arr_jax.errors import UserError


def list_folds(folder: Path, pattern: str, fold: int) -> tuple[int, ...]:
    """The folds whose files match `pattern`, with `{}` for the number. `fold` must be one."""
    name = re.compile(r"(\d+)".join(map(re.escape, pattern.split("{}"))))
    folds = sorted(int(match[1]) for p in folder.glob("*") if (match := name.fullmatch(p.name)))
    if folds and fold not in folds:
        raise UserError(
            f"there is no {folder / pattern.format(fold)}. "
            f"Set data.fold to one of {', '.join(map(str, folds))}."
        )
    return tuple(folds)


def repeated_ids(splits: Iterable[list[Segment]]) -> list[str]:
    """Finds rows that are listed twice, which would count twice or leak into the scored split."""
    first: dict[str, str] = {}
    return [
        f"{s.origin}: {s.id} is also at {first[s.id]}. Keep one of them."
        for segments in splits
        for s in segments
        if first.setdefault(s.id, s.origin) != s.origin
    ]


def whole_number(text: str) -> int:
    if not (digits := text.removesuffix(".0")).isdecimal():  # As pandas writes some columns.
        raise ValueError(f"{text!r} is not a whole number from 0")
    return int(digits)


def known_class(text: str, classes: Mapping[int, object], listed_in: str) -> int:
    if (number := whole_number(text)) not in classes:
        raise ValueError(f"the class {number} is not in {listed_in}")
    return number
