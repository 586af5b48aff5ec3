"""Rows of delimited text as people save it, each under its "file:line"."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from arr_jax.data.readers import times
from arr_jax.data.text import clean_name, read_text
from arr_jax.errors import UserError

_DELIMITERS = ",;\t|"

type Row = dict[str, str]


class Table(NamedTuple):
    delimiter: str
    rows: dict[str, Row]


def read_rows(
    path: Path, required: Sequence[str], problems: list[str], optional: Sequence[str] = ()
) -> Table:
    """Reads these columns by the file's header. Adds incomplete rows to `problems`."""
    text, known_problems = read_text(path), len(problems)
    delimiter, header_line, header = _find_header(path, text, required)
    columns = {name: header.index(name) for name in (*required, *optional) if name in header}
    width = max(i for i, name in enumerate(header) if name) + 1
    if twice := [name for name in columns if header.count(name) > 1]:
        raise UserError(f"{path}:{header_line}: two columns are named {twice[0]}. Rename one.")

    rows = {}
    for line, cells in _records(path, text, delimiter):
        if [c.lower() for c in cells] == header:
            continue
        origin = f"{path}:{line}"
        row = {name: cells[i] if i < len(cells) else "" for name, i in columns.items()}
        numbers = sum(map(times.is_time, row.values())) if line < header_line else None
        if numbers is not None and numbers < min(2, len(required)):
            continue  # A title, rather than a row that was sorted above the header.
        if any(cells[width:]):
            problems.append(
                f"{origin}: the row has more cells than the header has names. "
                f"Put double quotes around a value that holds {delimiter!r}."
            )
        elif empty := [name for name in required if not row[name]]:
            problems.append(f"{origin}: the row has no {' and no '.join(empty)}.")
        else:
            rows[origin] = row
    if not rows and len(problems) == known_problems:
        raise UserError(f"{path} has a header but no rows.")
    return Table(delimiter, rows)


def read_headerless(path: Path, columns: Sequence[str], problems: list[str]) -> dict[str, Row]:
    """Reads a file that has exactly these columns. Adds other rows to `problems`."""
    text, rows = read_text(path), {}
    if not text.strip():
        problems.append(f"{path} is empty. Download it again.")
    for line, cells in _records(path, text, max(_DELIMITERS, key=text.count)):
        named, extra = cells[: len(columns)], cells[len(columns) :]
        if len(named) == len(columns) and all(named) and not any(extra):
            rows[f"{path}:{line}"] = dict(zip(columns, cells, strict=False))
        else:
            problems.append(f"{path}:{line}: expected exactly the cells {', '.join(columns)}.")
    return rows


def parse_rows[Raw, Parsed](
    rows: Mapping[str, Raw], parse: Callable[[str, Raw], Parsed], problems: list[str]
) -> list[Parsed]:
    """Calls `parse(origin, row)` on each row. A `ValueError` from it becomes a problem."""
    parsed = []
    for origin, row in rows.items():
        try:
            parsed.append(parse(origin, row))
        except ValueError as error:
            problems.append(f"{origin}: {error}.")
    return parsed


def span_reader(table: Table, start: str, stop: str) -> Callable[[Row], tuple[float, float]]:
    """A function that reads these two columns of one of the table's rows, in seconds."""
    written = (row[column] for row in table.rows.values() for column in (start, stop))
    mark = times.decimal_mark(written, table.delimiter)
    return lambda row: span(row[start], row[stop], lambda text: times.seconds(text, mark))


def span(start: str, stop: str, seconds: Callable[[str], float]) -> tuple[float, float]:
    first, last = seconds(start), seconds(stop)
    if last < first:
        raise ValueError(f"it stops at {stop}, before it starts at {start}")
    return first, last


def _find_header(path: Path, text: str, required: Sequence[str]) -> tuple[str, int, list[str]]:
    """Finds the first line that names the required columns, and so the delimiter."""
    missing = list(required)
    for number, line in enumerate(text.split("\n", 100)[:100], start=1):
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True))
            names = [clean_name(cell).lower() for cell in cells]
            missing = min(missing, [name for name in required if name not in names], key=len)
            if not missing:
                return delimiter, number, names
    raise UserError(
        f"{path} has no column named {' or '.join(missing)}. "
        f"It needs a header line with {', '.join(required)}."
    )


def _records(path: Path, text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Yields the first line and the cells of each record that is not empty."""
    # Strict reading stops an unclosed quote from swallowing rows, but bars spaces after a quote.
    text = re.sub(rf'" +(?=[{delimiter}\n]|\Z)', '"', text)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            if any(cleaned := [clean_name(cell) for cell in cells]):
                yield line, cleaned
            line = reader.line_num + 1
    except csv.Error as error:
        raise UserError(f"{path}:{line}: check this row's double quotes ({error}).") from None
