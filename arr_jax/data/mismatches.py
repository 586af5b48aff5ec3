"""The ways in which annotations can contradict themselves or their media."""

import collections
import itertools
from collections.abc import Iterable
from typing import Any

from arr_jax.data.dataset import Dataset
from arr_jax.data.segments import Segment
from arr_jax.data.sources.features import Features

type Splits = dict[str, list[Segment]]

_SCORED = ("val", "test")
_MOST_SECONDS_PAST = 2.0  # By how much a stop may pass the end of its video.
_MOST_SECONDS_APART = 1.0  # By how much labels of every frame may miss it, either way.


def shared_videos(splits: Splits) -> list[str]:
    train = {s.video: s.origin for s in splits.get("train", [])}
    return [
        f"{origin}: {video} is in {side} here, and in train at {train[video]}. "
        "Keep each video on one side, or its score would leak."
        for side in _SCORED
        for video, origin in sorted({s.video: s.origin for s in splits.get(side, [])}.items())
        if video in train
    ]


def length_mismatches(splits: Splits, videos: dict[str, Any], covers_videos: bool) -> list[str]:
    by_stop = sorted(itertools.chain(*splits.values()), key=lambda segment: segment.stop)
    problems = []
    for name, last in {s.video: s for s in by_stop if s.video in videos}.items():
        overrun = last.stop - videos[name].duration
        manifest = getattr(videos[name], "manifest", None)
        slack = _MOST_SECONDS_APART if covers_videos else _MOST_SECONDS_PAST
        slack += manifest.interval if manifest else 0
        if (abs(overrun) if covers_videos else overrun) > slack:
            remedy = "data.fps is the labels' rate" if covers_videos else "times are in seconds"
            problems.append(
                f"{last.origin}: the labels run to {last.stop:.1f} s, but {videos[name].path} "
                f"lasts {videos[name].duration:.1f} s. Check that it is whole, and that {remedy}."
            )
    return problems


def width_mismatches(videos: Iterable[Any]) -> list[str]:
    features = [video for video in videos if isinstance(video, Features)]
    widths = collections.Counter(video.width for video in features)
    return [
        f"{video.path} has {video.width} values a row, where others have {usual}. Replace it."
        for usual, _ in widths.most_common(1)
        for video in features
        if video.width != usual
    ]


def copies_across_splits(data: Dataset) -> list[str]:
    """The videos in val or test that have the same content as one in train."""
    if data.shares_videos or data.is_version_1:
        return []  # A score on such a copy is marked instead.
    origins = {k: {s.video: s.origin for s in reversed(rows)} for k, rows in data.splits.items()}
    train = origins["train"]
    trained = {data.recordings[video].content: video for video in train}
    return [
        f"{origin}: {video} is in {side}, but is identical to {twin}, which is in train at "
        f"{train[twin]}. Put both on one side, or remove one, or its score would leak."
        for side in _SCORED
        for video, origin in sorted(origins.get(side, {}).items())
        if (content := data.recordings[video].content) and (twin := trained.get(content))
    ]
