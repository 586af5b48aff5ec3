"""Reads EK100's and EGTEA's labels as the authors of RULSTM share them."""

from pathlib import Path
from typing import NamedTuple

from arr_jax.data.readers.layout import known_class, list_folds, repeated_ids, whole_number
from arr_jax.data.readers.rows import Row, parse_rows, read_headerless, read_rows, span
from arr_jax.data.segments import PARTS, Annotations, Segment, Subsets
from arr_jax.data.text import read_lines
from arr_jax.errors import raise_problems
from arr_jax.example import NO_LABEL
from arr_jax.vocabulary import Vocabulary

FPS = 30
"""The rate at which RULSTM numbers frames, whatever a video's own."""

_TIMING = ("id", "video", "start_frame", "stop_frame")


class _Action(NamedTuple):
    verb: str
    noun: str
    verb_id: int
    noun_id: int


def read_rulstm(folder: Path, fold: int) -> Annotations:
    folds = list_folds(folder, "validation{}.csv", fold)
    is_egtea = bool(folds)  # EK100 has one split.
    problems: list[str] = []
    actions = (_egtea_actions if is_egtea else _epic_actions)(folder / "actions.csv", problems)
    raise_problems(problems)  # Or each of a broken class's rows would be listed too.
    classes = {number: i for i, number in enumerate(sorted(actions))}

    def parse(origin: str, row: Row) -> Segment:
        times = span(row["start_frame"], row["stop_frame"], lambda text: whole_number(text) / FPS)
        if "action" not in row:
            return Segment(row["video"], *times, NO_LABEL, origin, row["id"])
        number = known_class(row["action"], actions, "actions.csv")
        if (whole_number(row["verb"]), whole_number(row["noun"])) != actions[number][2:]:
            raise ValueError(f"the action {number} has another verb or noun in actions.csv")
        return Segment(row["video"], *times, classes[number], origin, row["id"])

    def read(name: str, labels: tuple[str, ...] = ("verb", "noun", "action")) -> list[Segment]:
        rows = read_headerless(folder / f"{name}.csv", _TIMING + labels, problems)
        return parse_rows(rows, parse, problems)

    suffix = fold if is_egtea else ""
    splits = {"train": read(f"training{suffix}"), "val": read(f"validation{suffix}")}
    if (folder / "test_timestamps.csv").exists():
        splits["test"] = read("test_timestamps", ())
    problems += repeated_ids(splits.values())

    ordered = [actions[number] for number in classes]
    vocabulary = Vocabulary(
        actions=tuple(f"{action.verb} {action.noun}" for action in ordered),
        verbs=tuple(action.verb for action in ordered),
        nouns=tuple(action.noun for action in ordered),
        verb_ids=() if is_egtea else tuple(action.verb_id for action in ordered),
        noun_ids=() if is_egtea else tuple(action.noun_id for action in ordered),
    )
    subsets = _subsets(folder)
    return Annotations(vocabulary, splits, problems, folds, subsets, shares_videos=is_egtea)


def _epic_actions(path: Path, problems: list[str]) -> dict[int, _Action]:
    """Reads EK100's actions: a header, then rows like `1,0,1,take spoon`."""

    def parse(origin: str, row: Row) -> tuple[int, _Action]:
        verb, _, noun = row["action"].partition(" ")
        ids = whole_number(row["verb"]), whole_number(row["noun"])
        return whole_number(row["id"]), _Action(verb, noun, *ids)

    return dict(parse_rows(read_rows(path, ("id", *PARTS), problems).rows, parse, problems))


def _egtea_actions(path: Path, problems: list[str]) -> dict[int, _Action]:
    """Reads EGTEA's actions, as in `2, 2_2, Take_eating:utensil`. Officially, `:` is `_`."""

    def parse(origin: str, row: Row) -> tuple[int, _Action]:
        verb, _, noun = row["name"].partition("_")
        verb_id, _, noun_id = row["verb_noun"].partition("_")
        ids = whole_number(verb_id), whole_number(noun_id)
        return whole_number(row["id"]), _Action(verb, noun.replace(":", "_"), *ids)

    rows = read_headerless(path, ("id", "verb_noun", "name"), problems)
    return dict(parse_rows(rows, parse, problems))


def _subsets(folder: Path) -> Subsets:
    lists = {
        "unseen": dict.fromkeys(PARTS, "validation_unseen_participants_ids.csv"),
        "tail": {part: f"validation_tail_{part}s_ids.csv" for part in PARTS},
    }
    return {
        subset: {part: set(read_lines(folder / name)) for part, name in names.items()}
        for subset, names in lists.items()
        if (folder / names["action"]).exists()
    }
