"""Reads a user's own table: `video, start, stop, action`, and optionally `verb, noun, split`."""

import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path

from arr_jax.data.segments import UNSPLIT, Annotations, Segment, Vocabulary
from arr_jax.data.text import clean_name, read_text
from arr_jax.errors import UserError

_REQUIRED = ("video", "start", "stop", "action")
_OPTIONAL = ("verb", "noun", "split")
_DELIMITERS = ",;\t|"

_SECONDS = re.compile(r"(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d{1,2})?")
_CLOCK = re.compile(r"(?:(\d+):(?=[0-5]?\d:))?(\d+):([0-5]?\d(?:[.,]\d+)?)")
_MAYBE_THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")

Row = dict[str, str]


def read_table(path: Path, background: str) -> Annotations:
    delimiter, rows, problems = _read_rows(path)
    decimal_mark = _decimal_mark(delimiter, rows)
    vocabulary = _vocabulary(rows, background, problems)
    classes = {action: i for i, action in enumerate(vocabulary.actions)}

    splits: dict[str, list[Segment]] = {}
    for origin, row in rows.items():
        try:
            start, stop = (_seconds(row[column], decimal_mark) for column in ("start", "stop"))
            if stop < start:
                raise ValueError(f"it stops at {row['stop']}, before it starts at {row['start']}")
            split = row.get("split", UNSPLIT).lower()
            if "split" in row and split not in ("train", "val"):
                raise ValueError(f"the split is {row['split']!r}, but must be train or val")
        except ValueError as error:
            problems.append(f"{origin}: {error}.")
            continue
        action = classes.get(row["action"], vocabulary.unknown)
        splits.setdefault(split, []).append(Segment(row["video"], start, stop, action, origin))
    return Annotations(vocabulary, splits, problems)


def _read_rows(path: Path) -> tuple[str, dict[str, Row], list[str]]:
    """Returns the delimiter, the complete rows by "file:line", and what is wrong with the rest."""
    text = read_text(path)
    delimiter, header_line, header = _find_header(path, text)
    columns = {name: header.index(name) for name in _REQUIRED + _OPTIONAL if name in header}
    width = max(i for i, name in enumerate(header) if name) + 1
    if twice := [name for name in columns if header.count(name) > 1]:
        raise UserError(f"{path}:{header_line}: two columns are named {twice[0]}. Rename one.")

    rows, problems = {}, []
    for line, cells in _records(path, text, delimiter):
        if not any(cells) or [c.lower() for c in cells] == header:
            continue
        origin = f"{path}:{line}"
        row = {name: cells[i] if i < len(cells) else "" for name, i in columns.items()}
        if line < header_line and not (_is_time(row["start"]) and _is_time(row["stop"])):
            continue  # A title, rather than a row that was sorted above the header.
        if any(cells[width:]):
            problems.append(
                f"{origin}: the row has more cells than the header has names. "
                f"Put double quotes around a value that holds {delimiter!r}."
            )
        elif empty := [name for name in _REQUIRED if not row[name]]:
            problems.append(f"{origin}: the row has no {' and no '.join(empty)}.")
        else:
            rows[origin] = row
    if not rows and not problems:
        raise UserError(f"{path} has a header but no rows.")
    return delimiter, rows, problems


def _find_header(path: Path, text: str) -> tuple[str, int, list[str]]:
    """Finds the first line that names the required columns, and so the delimiter."""
    missing = list(_REQUIRED)
    for number, line in enumerate(text.split("\n", 100)[:100], start=1):
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True))
            names = [clean_name(cell).lower() for cell in cells]
            missing = min(missing, [name for name in _REQUIRED if name not in names], key=len)
            if not missing:
                return delimiter, number, names
    raise UserError(
        f"{path} has no column named {' or '.join(missing)}. "
        f"A table needs a header line with {', '.join(_REQUIRED)}."
    )


def _records(path: Path, text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Yields each record's first line and its cells."""
    # Strict reading stops an unclosed quote from swallowing rows, but bars spaces after a quote.
    text = re.sub(rf'" +(?=[{delimiter}\n]|\Z)', '"', text)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            yield line, [clean_name(cell) for cell in cells]
            line = reader.line_num + 1
    except csv.Error as error:
        raise UserError(f"{path}:{line}: check this row's double quotes ({error}).") from None


def _decimal_mark(delimiter: str, rows: dict[str, Row]) -> str | None:
    """The mark that makes 1,234 or 1.234 a fraction in this table; `None` if it uses both."""
    times = [row[column] for row in rows.values() for column in ("start", "stop")]
    certain = "".join(time for time in times if not _MAYBE_THOUSANDS.fullmatch(time))
    marks = [mark for mark in ".," if mark in certain]
    if marks:
        return marks[0] if len(marks) == 1 else None
    return "," if delimiter == ";" else "."


def _is_time(text: str) -> bool:
    return bool(_SECONDS.fullmatch(text) or _CLOCK.fullmatch(text))


def _seconds(text: str, decimal_mark: str | None) -> float:
    if _MAYBE_THOUSANDS.fullmatch(text) and text[-4] != decimal_mark:
        raise ValueError(
            f"the time {text} could be a fraction or {text[:-4]}{text[-3:]} seconds. "
            "Use one decimal mark throughout, and no thousands separator"
        )
    if _SECONDS.fullmatch(text):
        return float(text.replace(",", "."))
    if clock := _CLOCK.fullmatch(text):
        hours, minutes, seconds = clock.groups("0")
        return 3600 * int(hours) + 60 * int(minutes) + float(seconds.replace(",", "."))
    raise ValueError(f"{text!r} is not a time. Write seconds from 0, or [HH:]MM:SS.ff")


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
    names = {f"{part}s": tuple(rows[first[action]][part] for action in actions) for part in parts}
    return Vocabulary(tuple(actions), **names)
