"""What the readers of a benchmark's folder share."""

import re
from collections.abc import Iterable
from pathlib import Path

from arr_jax.data.segments import Segment
from arr_jax.errors import UserError

_MARKERS = {
    "epic": "EPIC_100_verb_classes.csv",
    "rulstm": "actions.csv",
    "egtea": "action_idx.txt",
    "framewise": "groundTruth",
}


def require_layout(folder: Path, layout: str) -> None:
    """Refuses a folder that lacks the file by which this layout is known."""
    if (folder / _MARKERS[layout]).exists():
        return
    if fits := [other for other, marker in _MARKERS.items() if (folder / marker).exists()]:
        remedy = f"It looks like another format: set data.format={fits[0]}."
    elif below := sorted(folder.glob(f"*/{_MARKERS[layout]}")):
        remedy = f"Set data.annotations={below[0].parent}."
    else:
        remedy = "Set data.annotations to the folder that holds it, or change data.format."
    raise UserError(
        f"{folder} has no {_MARKERS[layout]}, which the {layout} format needs. {remedy}"
    )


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
