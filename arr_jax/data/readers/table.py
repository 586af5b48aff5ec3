"""Reads a user's own table: `video, start, stop, action`, and any `verb, noun, split, group`."""

from pathlib import Path

from arr_jax.data.readers.rows import Row, parse_rows, read_rows, span_reader
from arr_jax.data.segments import UNSPLIT, Annotations, Segment
from arr_jax.data.text import some_of
from arr_jax.errors import UserError
from arr_jax.vocabulary import Vocabulary

_REQUIRED = ("video", "start", "stop", "action")
_OPTIONAL = ("verb", "noun", "split", "group")
_SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
_SPLITS |= dict.fromkeys(("val", "valid", "validation", "dev"), "val")


def read_table(path: Path, background: str) -> Annotations:
    if path.is_dir():
        raise UserError(
            f"data.annotations is the folder {path}, but a table is a file. "
            "Give the file, or set data.format to the folder's format."
        )
    problems: list[str] = []
    table = read_rows(path, _REQUIRED, problems, _OPTIONAL)
    vocabulary = _vocabulary(table.rows, background, problems)
    classes = {action: i for i, action in enumerate(vocabulary.actions)}
    span = span_reader(table, "start", "stop")

    def parse(origin: str, row: Row) -> tuple[str, Segment]:
        action = classes.get(row["action"], vocabulary.unknown)
        segment = Segment(row["video"], *span(row), action, origin)
        if "split" not in row:
            return UNSPLIT, segment
        if row["split"].lower() not in _SPLITS:
            raise ValueError(f"the split is {row['split']!r}, but must be train, val or test")
        return _SPLITS[row["split"].lower()], segment

    splits: dict[str, list[Segment]] = {}
    for split, segment in parse_rows(table.rows, parse, problems):
        splits.setdefault(split, []).append(segment)
    groups, notes = _groups(table.rows, problems)
    if "test" in splits and "val" not in splits:
        splits["val"] = splits.pop("test")
        notes += ("The table has test rows and no val rows, so the test rows are scored as val.",)
    return Annotations(vocabulary, splits, problems, groups=groups, notes=notes)


def _groups(rows: dict[str, Row], problems: list[str]) -> tuple[dict[str, str], tuple[str, ...]]:
    """Each video's group, which any one of its rows may give, and a note on videos without."""
    first: dict[str, str] = {}
    for origin, row in rows.items():
        if group := row.get("group"):
            earlier = first.setdefault(row["video"], origin)
            if rows[earlier]["group"].casefold() != group.casefold():
                problems.append(
                    f"{origin}: {row['video']} is in the group {group!r} here, but in "
                    f"{rows[earlier]['group']!r} at {earlier}. Give each video one group, or "
                    "rename the column if it means something else."
                )
    groups = {video: rows[origin]["group"].casefold() for video, origin in first.items()}
    alone = sorted({row["video"] for row in rows.values()} - groups.keys()) if groups else []
    return groups, (f"These videos have no group: {some_of(alone)}.",) if alone else ()


def _vocabulary(rows: dict[str, Row], background: str, problems: list[str]) -> Vocabulary:
    """Sorts the actions by name. Adds to `problems` where rows disagree about one."""
    labelled = {o: row for o, row in rows.items() if row["action"].lower() != background.lower()}
    parts = [part for part in ("verb", "noun") if any(row.get(part) for row in labelled.values())]
    spellings: dict[tuple[str, str], str] = {}
    first: dict[str, str] = {}
    for origin, row in labelled.items():
        for column in ("action", *parts):
            name = row[column]
            spelling = spellings.setdefault((column, name.lower()), name)
            earlier = first.setdefault(row["action"], origin)
            if not name:
                problems.append(f"{origin}: the row has no {column}, though others have.")
            elif name != spelling:
                problems.append(f"{origin}: the {column} {name!r} is also written {spelling!r}.")
            elif rows[earlier][column] not in ("", name):
                problems.append(
                    f"{origin}: {row['action']!r} has the {column} {name!r} here, "
                    f"but {rows[earlier][column]!r} at {earlier}."
                )
    actions = sorted(first)
    names = {part: tuple(rows[first[action]][part] for action in actions) for part in parts}
    return Vocabulary(tuple(actions), names.get("verb", ()), names.get("noun", ()))
