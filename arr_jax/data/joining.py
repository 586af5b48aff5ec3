"""Joins annotations to their media, and splits them where they name no splits."""

import collections
import dataclasses
import itertools
import math
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from tqdm.auto import tqdm

from arr_jax.data import mismatches, naming
from arr_jax.data.dataset import Dataset, Sides, too_few_to_split
from arr_jax.data.inputs import Input
from arr_jax.data.mismatches import Splits
from arr_jax.data.recordings import Past, Recording, recognise
from arr_jax.data.segments import UNSPLIT, Annotations, Segment, by_video
from arr_jax.data.sources.media import Media, Spelling
from arr_jax.data.splits import Group, group_videos, hold_out, shuffled
from arr_jax.data.text import some_of
from arr_jax.errors import UserError, raise_problems
from arr_jax.example import NO_LABEL

HELD_OUT_SHARE = 0.2
_ROUNDING_SECONDS = 0.05  # A stop that is no further past the end needs no note.


def open_dataset(
    annotations: Annotations,
    media: Media,
    input: Input,
    sides: Sides,
    past: Past,
    share: slice = slice(None),
) -> Dataset:
    """Finds and opens the annotated videos, and reports all problems at once.

    An unlabelled test set's videos are needed only to score it. Of the sorted videos, only `share`
    are opened.
    """
    problems = list(annotations.problems)
    used = {
        k: rows
        for k, rows in annotations.splits.items()
        if k == sides.scored or not (rows and rows[0].action == NO_LABEL)
    }
    paths = naming.find_files(list(itertools.chain(*used.values())), media, problems)
    fullest = naming.fullest_names(paths)
    names = naming.shortest_names(fullest) if past.is_version_1 else fullest
    named = sorted((name, path) for path, name in names.items())
    videos = _open_videos(dict(named[share]), media, problems)
    splits = annotations.splits | {
        split: sorted(s._replace(video=names[paths[s.video]]) for s in rows if s.video in paths)
        for split, rows in used.items()
    }
    if not annotations.shares_videos:
        problems += mismatches.shared_videos(splits)
    problems += mismatches.length_mismatches(splits, videos, annotations.covers_videos)
    problems += mismatches.width_mismatches(videos.values())
    raise_problems(list(dict.fromkeys(problems)))

    vocabulary, input = annotations.vocabulary, dataclasses.replace(input, videos=videos)
    recordings = _recordings(splits, vocabulary.unknown, input)
    notes = list(annotations.notes)
    if past.is_version_1:
        groups: dict[str, Group] = {name: (name,) for name in recordings}
    else:
        splits = _clipped(splits, videos, notes)
        given = [(names[paths[x]], group) for x, group in annotations.groups.items() if x in paths]
        groups = _groups(recordings, given)
    splits, recordings = _assign_sides(splits, recordings, groups, past, sides)
    data = Dataset(
        vocabulary,
        splits,
        input,
        sides,
        annotations.subsets,
        spellings={names[path]: Spelling.of(name) for path, name in fullest.items()},
        recordings=recordings,
        groups=groups,
        notes=notes,
        shares_videos=annotations.shares_videos,
        is_version_1=past.is_version_1,
    )
    return dataclasses.replace(data, input=input.opened(vocabulary, data.training))


def _open_videos(paths: dict[str, Path], media: Media, problems: list[str]) -> dict[str, Any]:
    if media.open is None:
        return {}
    videos = {}
    with ThreadPoolExecutor() as pool:
        opening = {name: pool.submit(media.open, path) for name, path in paths.items()}
        for name, video in tqdm(opening.items(), "check", unit="video", delay=2, leave=False):
            try:
                videos[name] = video.result()
            except UserError as error:
                problems.append(str(error))
            except OSError as error:
                problems.append(f"cannot read {paths[name]}: {error.strerror}.")
    return videos


def _recordings(splits: Splits, unknown: int, input: Input) -> dict[str, Recording]:
    def first_start(segments: list[Segment]) -> str:
        starts = [s.start for s in segments if s.action != unknown]
        return f"{min(starts):.2f}" if starts else ""

    videos = by_video(itertools.chain(*splits.values())).items()
    return {name: Recording(name, input.source(name), first_start(rows)) for name, rows in videos}


def _clipped(splits: Splits, videos: Mapping[str, Any], notes: list[str]) -> Splits:
    """Moves each stop that is past the end of its video to that end."""
    ends = {name: x.duration for name, x in videos.items() if math.isfinite(x.duration)}

    def clip(segment: Segment) -> Segment:
        end = max(ends.get(segment.video, math.inf), segment.start)
        return segment._replace(stop=end) if end < segment.stop else segment

    rows = itertools.chain(*splits.values())
    if late := [s.origin for s in rows if s.stop - ends.get(s.video, math.inf) > _ROUNDING_SECONDS]:
        notes.append(f"Stops just past the end of their video were clipped to it: {some_of(late)}.")
    return {split: sorted(map(clip, rows)) for split, rows in splits.items()}


def _groups(recordings: Mapping[str, Recording], given: list[tuple[str, str]]) -> dict[str, Group]:
    """Groups videos as the (video, group) pairs say, and by content. Others go by their paths."""
    named = collections.defaultdict(list)
    for video, group in given:
        named[video].append(group)
    keys = {video: named[video] or [Spelling.of(video).path] for video in recordings}
    return group_videos(keys, {video: x.content for video, x in recordings.items()})


def _assign_sides(
    splits: Splits,
    recordings: Mapping[str, Recording],
    groups: Mapping[str, Group],
    past: Past,
    sides: Sides,
) -> tuple[Splits, dict[str, Recording]]:
    """Picks any missing `val`, and then `holdout`. Videos from the `past` keep their sides."""
    known = recognise(() if past.is_version_1 else past.recordings, recordings.values())
    earlier = {video: {x.split for x in same} for video, same in known.items()}

    def pick(split: str, rows: list[Segment], others: set[str]) -> set[str]:
        among = {segment.video: groups[segment.video] for segment in rows}
        kept = [video for video in among if earlier.get(video, set()) & others]
        held = [video for video in among if split in earlier.get(video, ())]
        return hold_out(among, split, HELD_OUT_SHARE, kept, held)

    splits = {"train": [], "val": []} | splits
    if (rows := splits.pop(UNSPLIT, None)) is not None:
        val = _fold(recordings, groups, sides) or pick("val", rows, {"train", "holdout", ""})
        if not val:
            raise too_few_to_split("val")
        splits["train"] = [segment for segment in rows if segment.video not in val]
        splits["val"] = [segment for segment in rows if segment.video in val]
    found = {s.video: split for split, rows in reversed(splits.items()) for s in rows}
    found |= dict.fromkeys(pick("holdout", splits["train"], {"train"}), "holdout")
    return splits, {video: x._replace(split=found[video]) for video, x in recordings.items()}


def _fold(
    recordings: Mapping[str, Recording], groups: Mapping[str, Group], sides: Sides
) -> set[str]:
    """The videos that a cross-validation's fold holds out. There are none outside of one."""
    if not sides.folds:
        return set()
    members = shuffled(groups, {video: x.content for video, x in recordings.items()}, "fold")
    if len(members) < sides.folds:
        raise UserError(
            f"data.folds is {sides.folds}, but there are {len(members)} groups of videos."
        )
    return set(itertools.chain(*members[sides.fold - 1 :: sides.folds]))
