"""Reads the official annotations of EPIC-KITCHENS-100.

Times come from the timestamps. The frame columns number the released JPEGs, not a video's frames.
"""

from pathlib import Path

from arr_jax.data.readers.layout import known_class, repeated_ids, whole_number
from arr_jax.data.readers.rows import Row, parse_rows, read_rows, span_reader
from arr_jax.data.segments import PARTS, Annotations, Segment, Subsets
from arr_jax.example import NO_LABEL
from arr_jax.vocabulary import Vocabulary

_TIMING = ("narration_id", "video_id", "start_timestamp", "stop_timestamp")

type Pair = tuple[int, int]  # A verb's id and a noun's.


def read_epic(folder: Path) -> Annotations:
    problems: list[str] = []
    verbs, nouns = (_class_names(folder, part, problems) for part in ("verb", "noun"))

    def read(name: str, labels: tuple[str, ...]) -> list[tuple[Segment, Pair]]:
        def parse(origin: str, row: Row) -> tuple[Segment, Pair]:
            start, stop = span(row)
            segment = Segment(row["video_id"], start, stop, NO_LABEL, origin, row["narration_id"])
            if not labels:
                return segment, (NO_LABEL, NO_LABEL)
            verb = known_class(row["verb_class"], verbs, "EPIC_100_verb_classes.csv")
            noun = known_class(row["noun_class"], nouns, "EPIC_100_noun_classes.csv")
            return segment, (verb, noun)

        table = read_rows(folder / f"EPIC_100_{name}.csv", _TIMING + labels, problems)
        span = span_reader(table, "start_timestamp", "stop_timestamp")
        return parse_rows(table.rows, parse, problems)

    classes = ("verb_class", "noun_class")
    labelled = {"train": read("train", classes), "val": read("validation", classes)}
    rows = labelled["train"] + labelled["val"]
    # The benchmark's baselines number the actions in the order of the string "verb_noun".
    pairs = sorted({pair for _, pair in rows}, key=lambda pair: f"{pair[0]}_{pair[1]}")
    action = {pair: i for i, pair in enumerate(pairs)}
    splits = {
        split: [segment._replace(action=action[pair]) for segment, pair in found]
        for split, found in labelled.items()
    }
    if (folder / "EPIC_100_test_timestamps.csv").exists():
        splits["test"] = [segment for segment, _ in read("test_timestamps", ())]

    vocabulary = Vocabulary(
        actions=tuple(f"{verbs[verb]} {nouns[noun]}" for verb, noun in pairs),
        verbs=tuple(verbs[verb] for verb, _ in pairs),
        nouns=tuple(nouns[noun] for _, noun in pairs),
        verb_ids=tuple(verb for verb, _ in pairs),
        noun_ids=tuple(noun for _, noun in pairs),
    )
    subsets = _subsets(folder, rows, problems)
    problems += repeated_ids(splits.values())
    return Annotations(vocabulary, splits, problems, subsets=subsets)


def _class_names(folder: Path, part: str, problems: list[str]) -> dict[int, str]:
    rows = read_rows(folder / f"EPIC_100_{part}_classes.csv", ("id", "key"), problems).rows
    return dict(parse_rows(rows, lambda _, row: (whole_number(row["id"]), row["key"]), problems))


def _subsets(folder: Path, rows: list[tuple[Segment, Pair]], problems: list[str]) -> Subsets:
    """The rows of participants whom training never shows, and those of rare classes.

    A subset is left out if the folder lacks its lists.
    """
    people = folder / "EPIC_100_unseen_participant_ids_validation.csv"
    tails = {part: folder / f"EPIC_100_tail_{part}s.csv" for part in ("verb", "noun")}

    def tail(part: str, place: int) -> set[str]:
        listed = read_rows(tails[part], (part,), problems).rows
        classes = set(parse_rows(listed, lambda _, row: whole_number(row[part]), problems))
        return {segment.id for segment, pair in rows if pair[place] in classes}

    subsets: Subsets = {}
    if people.exists():
        listed = read_rows(people, ("participant_id",), problems).rows.values()
        prefixes = tuple(f"{row['participant_id']}_" for row in listed)
        unseen = {segment.id for segment, _ in rows if segment.video.startswith(prefixes)}
        subsets["unseen"] = dict.fromkeys(PARTS, unseen)
    if all(path.exists() for path in tails.values()):
        verb, noun = tail("verb", 0), tail("noun", 1)
        subsets["tail"] = {"action": verb | noun, "verb": verb, "noun": noun}
    return subsets
