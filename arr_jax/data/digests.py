"""Hashes of what a dataset holds. None depends on what its videos are called, or where they lie."""

import hashlib
from collections.abc import Iterable, Sequence
from pathlib import Path

from arr_jax.data.dataset import Dataset
from arr_jax.data.segments import Segment, by_video
from arr_jax.data.sources import media

_FILES_SAMPLED = 256


def of_lines(lines: Iterable[str]) -> str:
    return hashlib.sha256("\n".join(lines).encode()).hexdigest()


def of_set(digests: Iterable[str]) -> str:
    """A short hash of these hashes, in any order."""
    return of_lines(sorted(digests))[:16]


def of_media(data: Dataset, segments: Iterable[Segment]) -> list[str]:
    """A hash of each video's media together with its segments, in the order of the hashes."""
    videos = by_video(sorted(segments)).items()
    return sorted(of_lines([data.input.content(x), *map(as_text, rows)]) for x, rows in videos)


def of_targets(data: Dataset, segments: Iterable[Segment]) -> str:
    """A hash of which actions start when. Stops are left out, as they are clipped to the media."""
    videos = by_video(sorted(s._replace(stop=0) for s in data.targets(segments))).values()
    return of_set(of_lines(map(as_text, rows)) for rows in videos)


def of_footage(folders: Sequence[Path]) -> str:
    """A hash of the sizes of all videos in these folders, and of the content of a sample.

    It is empty if there are no folders, or if one is gone.
    """
    if not (folders and all(folder.is_dir() for folder in folders)):
        return ""
    found = (path for folder in folders for path in media.files(folder, media.VIDEO_SUFFIXES))
    files = sorted((path.stat().st_size, path.name, path) for path in found if path.exists())
    sample = (path for _, _, path in files[:: 1 + len(files) // _FILES_SAMPLED])
    return of_set([*(str(size) for size, _, _ in files), *map(_content_if_readable, sample)])


def as_text(segment: Segment) -> str:
    return f"{segment.start:.6f} {segment.stop:.6f} {segment.action}"


def _content_if_readable(path: Path) -> str:
    try:
        return media.file_content(path)
    except OSError:  # Pre-training skips such a file, and lists it.
        return ""
