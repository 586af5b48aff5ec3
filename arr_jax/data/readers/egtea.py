"""Reads the official annotations of EGTEA Gaze+."""

import re
from pathlib import Path

from arr_jax.data.readers.layout import known_class, list_folds, repeated_ids, whole_number
from arr_jax.data.readers.rows import parse_rows, span
from arr_jax.data.segments import PARTS, Annotations, Segment
from arr_jax.data.text import read_lines
from arr_jax.errors import UserError
from arr_jax.vocabulary import Vocabulary

# The name's frame numbers include padding around the action, so its milliseconds are used.
_ROW = re.compile(r"((\S+)-(\d+)-(\d+)-F\d+-F\d+) (\S+) (\S+) (\S+)( \S+)*")


def read_egtea(folder: Path, fold: int) -> Annotations:
    folds = list_folds(folder, "test_split{}.txt", fold)
    problems: list[str] = []
    actions, verbs, nouns = (_read_index(folder / f"{part}_idx.txt", problems) for part in PARTS)
    order = sorted(actions)
    parts: dict[int, tuple[str, str]] = {}  # An action's noun is the first of its nouns.

    def parse(origin: str, line: str) -> Segment:
        if not (row := _ROW.fullmatch(line)):
            raise ValueError("expected a clip's name, then the ids of its action, verb and nouns")
        action = known_class(row[5], actions, "action_idx.txt")
        verb = verbs[known_class(row[6], verbs, "verb_idx.txt")]
        noun = nouns[known_class(row[7], nouns, "noun_idx.txt")]
        if parts.setdefault(action, (verb, noun)) != (verb, noun):
            raise ValueError(f"the action {action} has another verb or noun in an earlier row")
        start, stop = span(row[3], row[4], lambda milliseconds: int(milliseconds) / 1000)
        return Segment(row[2], start, stop, order.index(action), origin, row[1])

    splits = {
        split: parse_rows(_lines(folder / f"{side}_split{fold}.txt"), parse, problems)
        for split, side in (("train", "train"), ("val", "test"))
    }
    problems += repeated_ids(splits.values())
    named = [parts.get(action, ("", "")) for action in order]
    vocabulary = Vocabulary(
        actions=tuple(actions[action] for action in order),
        verbs=tuple(verb for verb, _ in named),
        nouns=tuple(noun for _, noun in named),
    )
    return Annotations(vocabulary, splits, problems, folds=folds, shares_videos=True)


def _lines(path: Path) -> dict[str, str]:
    if not (lines := read_lines(path)):
        raise UserError(f"{path} is empty. Download it again.")
    return {f"{path}:{i}": line for i, line in enumerate(lines, start=1) if line}


def _read_index(path: Path, problems: list[str]) -> dict[int, str]:
    """Reads `name id` lines. A name may hold spaces and commas."""

    def parse(origin: str, line: str) -> tuple[int, str]:
        name, _, number = line.rpartition(" ")
        return whole_number(number), name

    return dict(parse_rows(_lines(path), parse, problems))
