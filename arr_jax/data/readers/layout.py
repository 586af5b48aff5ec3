"""What the readers of a benchmark's folder share."""

import re
from collections.abc import Iterable
from pathlib import Path

from arr_jax.data.segments import Segment
from arr_jax.errors import UserError


def list_folds(folder: Path, pattern: str, fold: int) -> tuple[int, ...]:
    """The numbers that fill the `{}` in these file names. If there are any, `fold` must be one."""
    name = re.compile(r"(\d+)".join(map(re.escape, pattern.split("{}"))))
    folds = sorted(int(match[1]) for p in folder.glob("*") if (match := name.fullmatch(p.name)))
    if folds and fold not in folds:
        raise UserError(
            f"there is no {folder / pattern.format(fold)}. "
            f"Set data.fold to one of {', '.join(map(str, folds))}."
        )
    return tuple(folds)


def repeated_ids(splits: Iterable[list[Segment]]) -> list[str]:
    """A row that is listed twice would count twice, or be both trained on and scored."""
    first: dict[str, str] = {}
    return [
        f"{s.origin}: {s.id} is also at {first[s.id]}. Keep one of them."
        for segments in splits
        for s in segments
        if first.setdefault(s.id, s.origin) != s.origin
    ]
