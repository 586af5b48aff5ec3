"""Annotations joined to their media, checked, and split."""

import collections
import dataclasses
import functools
import hashlib
import itertools
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from tqdm.auto import tqdm

from arr_jax.data.inputs import Input
from arr_jax.data.segments import UNSPLIT, Annotations, Segment, Subsets
from arr_jax.data.sources.features import Features
from arr_jax.data.sources.media import Media, Spelling
from arr_jax.errors import UserError, raise_problems
from arr_jax.vocabulary import Vocabulary

HELD_OUT_SHARE = 0.2
_SLACK_SECONDS = 1.0  # By how much labels may miss the end of their video.


@dataclasses.dataclass(frozen=True)
class Sides:
    """Which splits a run trains on, and which it scores."""

    train: tuple[str, ...] = ("train",)
    scored: str = "val"
    spares_holdout: bool = False  # Whether training leaves out the videos of `holdout`.


@dataclasses.dataclass(frozen=True)
class Dataset:
    """Annotated segments by split, with the input that reads their videos."""

    vocabulary: Vocabulary
    splits: dict[str, list[Segment]]  # "train", "val" and any "test", with background, in order.
    input: Input
    sides: Sides = dataclasses.field(default_factory=Sides)
    spellings: dict[str, Spelling] = dataclasses.field(
        default_factory=dict
    )  # Each video's longest.
    subsets: Subsets = dataclasses.field(default_factory=dict)

    def segments(self, split: str) -> list[Segment]:
        """A split's segments. `holdout` is a stable share of the videos in `train`."""
        if split == "holdout":
            return _hold_out(self.splits["train"], salt=split)[1]
        return self.splits.get(split, [])

    @functools.cached_property
    def training(self) -> list[Segment]:
        """The segments that a run may learn from, in order."""
        left_out = set(self.segments("holdout")) if self.sides.spares_holdout else set()
        chosen = {segment for split in self.sides.train for segment in self.segments(split)}
        return sorted(chosen - left_out)

    @property
    def held_out(self) -> list[Segment]:
        """The targets of any split that a run may not learn from."""
        everything = set(itertools.chain(*self.splits.values()))
        return self.targets(sorted(everything - set(self.training)))

    def targets(self, segments: Iterable[Segment]) -> list[Segment]:
        """The segments that are actions, and not background."""
        return [segment for segment in segments if segment.action != self.vocabulary.unknown]


def open_dataset(
    annotations: Annotations, media: Media, input: Input, sides: Sides, share: slice = slice(None)
) -> Dataset:
    """Finds and opens the annotated videos, and reports all problems at once.

    A test set's videos are needed only to score it. Of the sorted videos, only `share` are opened.
    """
    problems = list(annotations.problems)
    used = {k: rows for k, rows in annotations.splits.items() if k != "test" or k == sides.scored}
    paths = _find_files(list(itertools.chain(*used.values())), media, problems)
    spellings = _fullest_spellings(paths)
    names = _names(spellings)
    named = sorted((name, path) for path, name in names.items())
    videos = _open_videos(dict(named[share]), media, problems)
    splits = annotations.splits | {
        split: sorted(s._replace(video=names[paths[s.video]]) for s in rows if s.video in paths)
        for split, rows in used.items()
    }
    if not annotations.shares_videos:
        problems += _shared_videos(splits)
    problems += _length_mismatches(splits, videos, annotations.covers_videos)
    problems += _width_mismatches(videos.values())
    raise_problems(list(dict.fromkeys(problems)))
    if UNSPLIT in splits:
        splits["train"], splits["val"] = _hold_out(splits.pop(UNSPLIT), salt="val")
    splits = {"train": [], "val": []} | splits
    fullest = {names[path]: spelling for path, spelling in spellings.items()}
    data = Dataset(annotations.vocabulary, splits, input, sides, fullest, annotations.subsets)
    return dataclasses.replace(data, input=input.opened(videos, data.vocabulary, data.training))


def _find_files(segments: Sequence[Segment], media: Media, problems: list[str]) -> dict[str, Path]:
    """The file behind each video name. Different names for one file get the same path."""
    paths: dict[str, Path] = {}
    files: dict[Path, Path] = {}
    for name, origin in sorted({s.video: s.origin for s in reversed(segments)}.items()):
        try:
            path = media.find(name)
            paths[name] = files.setdefault(path.resolve(), path)
        except UserError as error:
            problems.append(f"{origin}: {error}")
    return paths


def _fullest_spellings(paths: dict[str, Path]) -> dict[Path, Spelling]:
    spelled = ((path, Spelling.of(name)) for name, path in paths.items())
    return dict(sorted(spelled, key=lambda pair: (len(pair[1].folders), pair[1].suffix)))


def _names(spellings: dict[Path, Spelling]) -> dict[Path, str]:
    """Gives each video the shortest form of its path that no other video shares.

    Names decide which videos are held out, so they are the same for every kind of media.
    """
    forms = {path: (s.stem, s.path, s.path + s.suffix, str(path)) for path, s in spellings.items()}
    counts = collections.Counter(form for each in forms.values() for form in set(each))
    return {path: next(f for f in each if counts[f] == 1) for path, each in forms.items()}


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


def _shared_videos(splits: dict[str, list[Segment]]) -> list[str]:
    train, val = ({s.video: s.origin for s in splits.get(side, [])} for side in ("train", "val"))
    return [
        f"{val[video]}: {video} is in val here, and in train at {train[video]}. "
        "Keep each video on one side, or its score would leak."
        for video in sorted(train.keys() & val.keys())
    ]


def _length_mismatches(
    splits: dict[str, list[Segment]], videos: dict[str, Any], covers_videos: bool
) -> list[str]:
    by_stop = sorted(itertools.chain(*splits.values()), key=lambda segment: segment.stop)
    problems = []
    for name, last in {s.video: s for s in by_stop if s.video in videos}.items():
        overrun = last.stop - videos[name].duration
        manifest = getattr(videos[name], "manifest", None)
        slack = _SLACK_SECONDS + (manifest.interval if manifest else 0)
        if (abs(overrun) if covers_videos else overrun) > slack:
            remedy = "data.fps is the labels' rate" if covers_videos else "times are in seconds"
            problems.append(
                f"{last.origin}: the labels run to {last.stop:.1f} s, but {videos[name].path} "
                f"lasts {videos[name].duration:.1f} s. Check that it is whole, and that {remedy}."
            )
    return problems


def _width_mismatches(videos: Iterable[Any]) -> list[str]:
    features = [video for video in videos if isinstance(video, Features)]
    widths = collections.Counter(video.width for video in features)
    return [
        f"{video.path} has {video.width} values a row, where others have {usual}. Replace it."
        for usual, _ in widths.most_common(1)
        for video in features
        if video.width != usual
    ]


def held_out_videos(names: Iterable[str], salt: str, share: float) -> set[str]:
    """Picks a stable `share` of the videos by hashing names. With two or more, no side is empty."""

    def draw(video: str) -> float:
        return int.from_bytes(hashlib.sha256(f"{salt}/{video}".encode()).digest()[:8]) / 2**64

    videos = sorted(names, key=draw)
    count = sum(draw(video) < share for video in videos)
    return set(videos[: min(max(count, 1), len(videos) - 1)])


def _hold_out(segments: Sequence[Segment], salt: str) -> tuple[list[Segment], list[Segment]]:
    held = held_out_videos({segment.video for segment in segments}, salt, HELD_OUT_SHARE)
    if not held:
        raise UserError(f"the {salt} split holds out whole videos, so it needs at least two.")
    return [s for s in segments if s.video not in held], [s for s in segments if s.video in held]
