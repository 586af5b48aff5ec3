"""Times as people write them in tables."""

import re
from collections.abc import Iterable

_SECONDS = re.compile(r"(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d{1,2})?")
_CLOCK = re.compile(r"(?:(\d+):(?=[0-5]?\d:))?(\d+):([0-5]?\d(?:[.,]\d+)?)")
_MAYBE_THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")


def decimal_mark(times: Iterable[str], delimiter: str) -> str | None:
    """A table's decimal mark, judged by its unambiguous times. None if it uses both marks."""
    certain = "".join(time for time in times if not _MAYBE_THOUSANDS.fullmatch(time))
    marks = [mark for mark in ".," if mark in certain]
    if marks:
        return marks[0] if len(marks) == 1 else None
    return "," if delimiter == ";" else "."


def is_time(text: str) -> bool:
    return bool(_SECONDS.fullmatch(text) or _CLOCK.fullmatch(text))


def seconds(text: str, mark: str | None) -> float:
    if _MAYBE_THOUSANDS.fullmatch(text) and text[-4] != mark:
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
