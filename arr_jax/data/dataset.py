"""Annotations joined to their videos, checked, and split."""

import collections
import dataclasses
import hashlib
import itertools
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tqdm.auto import tqdm

from arr_jax.data.media import MediaFolder
from arr_jax.data.segments import UNSPLIT, Annotations, Segment, Vocabulary
from arr_jax.data.video import Video
from arr_jax.errors import UserError, raise_problems

HELD_OUT_SHARE = 0.2
_SLACK_SECONDS = 1.0  # By how much labels may miss the end of their video.


@dataclasses.dataclass(frozen=True)
class Dataset:
    vocabulary: Vocabulary
    splits: dict[str, list[Segment]]  # "train" and "val", background included, in time order.
    videos: dict[str, Video]

    def segments(self, split: str) -> list[Segment]:
        """A split's segments. `holdout` is a stable share of the videos in `train`."""
        if split == "holdout":
            return _hold_out(self.splits["train"], salt=split)[1]
        return self.splits[split]

    def training_segments(self, train_splits: Sequence[str], eval_split: str) -> list[Segment]:
        left_out = set(self.segments(eval_split)) if eval_split == "holdout" else set()
        chosen = {segment for split in train_splits for segment in self.segments(split)}
        return sorted(chosen - left_out)

    def targets(self, segments: Iterable[Segment]) -> list[Segment]:
        return [segment for segment in segments if segment.action != self.vocabulary.unknown]


def open_dataset(annotations: Annotations, media: Path) -> Dataset:
    """Finds and opens every annotated video, and reports all problems at once."""
    problems = list(annotations.problems)
    everything = list(itertools.chain(*annotations.splits.values()))
    paths = _find_files(everything, MediaFolder(media), problems)
    names = _names(set(paths.values()), media)
    videos = _open_videos({name: path for path, name in names.items()}, problems)
    splits = {
        split: sorted(s._replace(video=names[paths[s.video]]) for s in rows if s.video in paths)
        for split, rows in annotations.splits.items()
    }
    problems += _shared_videos(splits)
    problems += _length_mismatches(splits, videos, annotations.covers_videos)
    raise_problems(problems)
    if UNSPLIT in splits:
        splits["train"], splits["val"] = _hold_out(splits.pop(UNSPLIT), salt="val")
    return Dataset(annotations.vocabulary, {"train": [], "val": []} | splits, videos)


def _find_files(
    segments: Sequence[Segment], folder: MediaFolder, problems: list[str]
) -> dict[str, Path]:
    """The file for each spelling of a video's name. Spellings of one file get one path."""
    paths: dict[str, Path] = {}
    files: dict[Path, Path] = {}
    for name, origin in sorted({s.video: s.origin for s in reversed(segments)}.items()):
        try:
            path = folder.find(name)
            paths[name] = files.setdefault(path.resolve(), path)
        except UserError as error:
            problems.append(f"{origin}: {error}")
    return paths


def _names(paths: set[Path], media: Path) -> dict[Path, str]:
    """Names each video by its file's stem, or by its path where two stems are the same."""
    stems = collections.Counter(path.stem for path in paths)
    return {
        path: path.stem if stems[path.stem] == 1 else path.as_posix().removeprefix(f"{media}/")
        for path in sorted(paths)
    }


def _open_videos(paths: dict[str, Path], problems: list[str]) -> dict[str, Video]:
    videos = {}
    with ThreadPoolExecutor() as pool:
        opening = {name: pool.submit(Video, path) for name, path in paths.items()}
        for name, video in tqdm(opening.items(), "check", unit="video", delay=2, leave=False):
            try:
                videos[name] = video.result()
            except UserError as error:
                problems.append(str(error))
    return videos


def _shared_videos(splits: dict[str, list[Segment]]) -> list[str]:
    train, val = ({s.video: s.origin for s in splits.get(side, [])} for side in ("train", "val"))
    return [
        f"{val[video]}: {video} is in val here, and in train at {train[video]}. "
        "Keep each video on one side, or its score would leak."
        for video in sorted(train.keys() & val.keys())
    ]


def _length_mismatches(
    splits: dict[str, list[Segment]], videos: dict[str, Video], covers_videos: bool
) -> list[str]:
    by_stop = sorted(itertools.chain(*splits.values()), key=lambda segment: segment.stop)
    problems = []
    for name, last in {s.video: s for s in by_stop if s.video in videos}.items():
        overrun = last.stop - videos[name].duration
        if (abs(overrun) if covers_videos else overrun) > _SLACK_SECONDS:
            remedy = "data.fps is the labels' rate" if covers_videos else "times are in seconds"
            problems.append(
                f"{last.origin}: the labels run to {last.stop:.1f} s, but {videos[name].path} "
                f"lasts {videos[name].duration:.1f} s. Check that it is whole, and that {remedy}."
            )
    return problems


def _hold_out(segments: Sequence[Segment], salt: str) -> tuple[list[Segment], list[Segment]]:
    """Splits off whole videos by a hash of their names, leaving at least one on each side."""

    def draw(video: str) -> float:
        return int.from_bytes(hashlib.sha256(f"{salt}/{video}".encode()).digest()[:8]) / 2**64

    videos = sorted({segment.video for segment in segments}, key=draw)
    if len(videos) < 2:
        raise UserError(f"the {salt} split holds out whole videos, so it needs at least two.")
    count = sum(draw(video) < HELD_OUT_SHARE for video in videos)
    held = set(videos[: min(max(count, 1), len(videos) - 1)])
    return [s for s in segments if s.video not in held], [s for s in segments if s.video in held]
