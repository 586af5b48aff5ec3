"""The unlabelled video that pre-training may see, and its windows of steps (section 3.4)."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from arr_jax.data import timing
from arr_jax.data.dataset import Dataset
from arr_jax.data.inputs import FeatureInput
from arr_jax.data.recordings import Recording, recognise
from arr_jax.data.segments import Segment, by_video
from arr_jax.data.sources import media
from arr_jax.data.splits import Group
from arr_jax.data.text import clean_name
from arr_jax.errors import UserError
from arr_jax.example import Steps


class Footage(NamedTuple):
    """A video that pre-training saw. Its other fields are a `Recording`'s."""

    name: str
    content: str
    gaps: Sequence[tuple[float, float]] = ()  # The held-out segments, which are not to be seen.
    first_start: str = ""

    @property
    def recording(self) -> Recording:
        return Recording(self.name, self.content, self.first_start)

    def shows(self, segment: Segment) -> bool:
        return not any(a <= segment.start and segment.stop <= b for a, b in self.gaps)


class Corpus(NamedTuple):
    """The videos to pre-train on: the dataset's by name, and outside ones by content."""

    videos: dict[str, Footage]
    groups: dict[str, Group]
    paths: dict[str, Path]
    outside: dict[str, Path]  # The paths of those that are not the dataset's.
    skipped: dict[str, str]  # Why each other file is left out. Later steps add to it.

    @classmethod
    def of(cls, data: Dataset, folders: Sequence[Path]) -> "Corpus":
        """The training videos, without any held-out target in them, and the folders' videos."""
        require_videos(folders)
        held_out, videos = by_video(data.held_out), {}
        for name in by_video(data.training):
            own, gaps = data.recordings[name], [(s.start, s.stop) for s in held_out[name]]
            videos[name] = Footage(name, own.content, gaps, own.first_start)
        skipped: dict[str, str] = {}
        outside = _outside(folders, data, skipped)
        paths = {name: data.input.videos[name].path for name in videos} | outside
        groups = {**data.groups, **{key: (key[: media.FINGERPRINT_LENGTH],) for key in outside}}
        videos |= {key: Footage(clean_name(path.stem), key) for key, path in outside.items()}
        return cls(videos, groups, paths, outside, skipped)


def require_videos(folders: Sequence[Path]) -> None:
    for folder in folders:
        if not (folder.is_dir() and any(media.files(folder, media.VIDEO_SUFFIXES))):
            raise UserError(f"there is no folder of videos at {folder}. Check pretrain.videos.")


def _outside(folders: Sequence[Path], data: Dataset, skipped: dict[str, str]) -> dict[str, Path]:
    """The folders' videos, keyed by content. Copies, and the dataset's own, go to `skipped`."""
    rows = [segment for rows in data.splits.values() for segment in rows]
    names = {media.Spelling.of(video).stem for video in {s.video for s in rows}}
    names |= {segment.id for segment in rows}  # EGTEA's trimmed clips are named so.
    contents = {video.content for video in data.recordings.values()}
    found: dict[str, Path] = {}
    for path in (path for root in folders for path in media.files(root, media.VIDEO_SUFFIXES)):
        try:
            content = media.file_content(path)
        except OSError as error:
            skipped[str(path)] = f"it cannot be read: {error.strerror}."
            continue
        if content in contents or clean_name(path.stem) in names:
            skipped[str(path)] = "it has the name or the content of one of the dataset's videos."
        elif not (first := found.setdefault(content, path)).samefile(path):
            skipped[str(path)] = f"it is a copy of {first}."
    return found


def leaked(seen: Sequence[Footage], data: Dataset) -> list[str]:
    """The videos whose held-out targets were in the footage that pre-training has `seen`."""
    footage = {video.recording: video for video in seen}
    same = recognise(footage, data.recordings.values())
    shown = (s for s in data.held_out if any(footage[x].shows(s) for x in same.get(s.video, ())))
    return sorted({segment.video for segment in shown})


def window_ends(input: FeatureInput, key: str, video: Footage, interval: float) -> np.ndarray:
    """The multiples of `interval` at which a whole window of steps ends, clear of the gaps."""
    features, sampling = input.videos[key], input.sampling
    ends = timing.grid(float(features.times[-1]), interval)
    steps = sampling.ends_until(ends)
    usable = (input.is_observed(key, steps) & input.is_stored(key, steps)).all(axis=1)
    # A clip reaches back by δ and a stored row may be as old again. One that sees ahead by some
    # frames sees as far behind.
    earliest = steps[:, 0] - 2 * sampling.clip_seconds - 2 * features.times[0]
    for start, stop in video.gaps:
        usable &= timing.is_clear(earliest, ends, start, stop)
    return ends[usable]


class StepWindows:
    """Unlabelled windows of features, anchored at the given times of each video."""

    def __init__(self, input: FeatureInput, ends: Mapping[str, np.ndarray]) -> None:
        self._input = input
        self._videos = [key for key, times in ends.items() for _ in times]
        self._ends = np.concatenate([[], *ends.values()])

    def count(self, epoch: int = 0) -> int:
        return len(self._videos)

    def example(self, index: int, rng: np.random.Generator | None = None, epoch: int = 0) -> Steps:
        steps = self._input.sampling.ends_until(self._ends[index])
        return Steps(self._input.vectors(self._videos[index], steps), np.ones((), bool))

    def sample(self, most: int) -> Iterator[np.ndarray]:
        """The features of evenly spaced windows."""
        for index in range(0, self.count(), 1 + self.count() // most):
            yield self.example(index).features
