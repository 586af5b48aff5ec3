"""The ways in which annotations can contradict themselves or their media."""

import collections
import itertools
from collections.abc import Iterable
from typing import Any

from arr_jax.data.dataset import Dataset
from arr_jax.data.segments import Segment
from arr_jax.data.sources.features import Features

Splits = dict[str, list[Segment]]

_MOST_SECONDS_PAST = 2.0  # By how much a stop may pass the end of its video.
_MOST_SECONDS_APART = 1.0  # By how much labels of every frame may miss it, either way.


def shared_videos(splits: Splits) -> list[str]:
    train, val = ({s.video: s.origin for s in splits.get(side, [])} for side in ("train", "val"))
    return [
        f"{val[video]}: {video} is in val here, and in train at {train[video]}. "
        "Keep each video on one side, or its score would leak."
        for video in sorted(train.keys() & val.keys())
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
    """The videos in val that have the same content as one in train."""
    if data.shares_videos or data.is_version_1:
        return []  # A score on such a copy is marked instead.
    train, val = ({s.video: s.origin for s in reversed(data.splits[x])} for x in ("train", "val"))
    trained = {data.recordings[video].content: video for video in train}
    return [
        f"{origin}: {video} is in val, but is identical to {twin}, which is in train at "
        f"{train[twin]}. Put both on one side, or remove one, or its score would leak."
        for video, origin in sorted(val.items())
        if (content := data.recordings[video].content) and (twin := trained.get(content))
    ]
