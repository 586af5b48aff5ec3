"""Opens the dataset that a config names."""

import dataclasses
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from ml_collections import ConfigDict

from arr_jax.config import default_config
from arr_jax.data import demo
from arr_jax.data.dataset import Dataset, open_dataset
from arr_jax.data.preparation import prepare_videos
from arr_jax.data.readers.formats import FORMATS, Options, read_annotations
from arr_jax.data.segments import Annotations
from arr_jax.data.sources import features, frames, media
from arr_jax.data.sources.prepared import FrameStore
from arr_jax.data.sources.video import Video
from arr_jax.errors import UserError, listing
from arr_jax.parallel import hosts

MOST_CLASSES = 50_000

_I3D_LOOKAHEAD = 11
"""The features shared with frame-wise datasets see 10 frames ahead, and their flow one more."""


def has_annotations(config: ConfigDict) -> bool:
    data = config.data
    return bool(
        data.annotations or (data.demo_videos and not (data.media and data.input == "video"))
    )


def annotations(config: ConfigDict) -> Annotations:
    if not has_annotations(config):
        remedy = config.data.instructions or "Give the table's file or the dataset's folder."
        raise UserError(f"data.annotations is not set. {remedy}")
    data, source = config.data, _annotations_path(config)
    if not source.exists():
        remedy = data.instructions or "Check data.annotations."
        raise UserError(f"there are no annotations at {source}. {remedy}")
    found = read_annotations(source, data.format, Options(data.fold, data.fps, data.background))
    if (classes := len(found.vocabulary.actions)) > MOST_CLASSES:
        raise UserError(
            f"{source} has {classes:,} classes, and the limit is {MOST_CLASSES:,}. "
            "Check that its actions are classes, and not ids or free text."
        )
    _require_settings_apply(config, found)
    return found


def dataset(config: ConfigDict, share: slice = slice(None)) -> Dataset:
    """Reads the annotations and opens their media, or only a `share` of it."""
    found = annotations(config)
    try:
        files = _media(config, found)
    except media.NoMediaError as error:
        raise listing([*found.problems, f"{error} {config.data.instructions}".strip()]) from None
    return open_dataset(found, files, with_test=config.data.eval_split == "test", share=share)


def prepared(config: ConfigDict, data: Dataset, only: Iterable[str] | None = None) -> Dataset:
    """The dataset reading from prepared frames, if the config asks. Prepares those it lacks."""
    if not (config.prepare.enabled and config.data.input == "video"):
        return data
    store, names = frame_store(config), sorted(data.videos if only is None else only)
    raw = {name: data.videos[name] for name in names if isinstance(data.videos[name], Video)}

    def prepare(share: Sequence[str]) -> None:
        if missing := [
            raw[name] for name in share if name in raw and not store.find(raw[name].path)
        ]:
            prepare_videos(missing, store, config.data.threads or cores())

    hosts.share_out(prepare, names)
    stored = {name: store.find(video.path) for name, video in raw.items()}
    if changed := [name for name, video in stored.items() if video is None]:
        raise UserError(f"{changed[0]} changed while it was being prepared. Run this again.")
    return dataclasses.replace(data, videos=data.videos | stored)


def unlabelled_folders(config: ConfigDict) -> list[Path]:
    folders = [Path(name).expanduser().absolute() for name in config.pretrain.videos]
    for folder in folders:
        if not (folder.is_dir() and any(media.files(folder, media.VIDEO_SUFFIXES))):
            raise UserError(f"there is no folder of videos at {folder}. Check pretrain.videos.")
    return folders


def frame_store(config: ConfigDict) -> FrameStore:
    return FrameStore(
        cache(config), config.data.short_side, config.prepare.fps, config.prepare.quality
    )


def cache(config: ConfigDict) -> Path:
    return Path(config.data.cache).expanduser()


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def demo_table(config: ConfigDict) -> Path:
    """Renders the config's `data.demo_videos`, and returns the table that lies beside them."""
    return demo.render(cache(config), config.data.demo_videos)


def _annotations_path(config: ConfigDict) -> Path:
    data = config.data
    if data.annotations:
        return Path(data.annotations).expanduser()
    return demo_table(config)


def _media(config: ConfigDict, found: Annotations) -> media.Media:
    data, source = config.data, _annotations_path(config)
    if data.input == "labels":
        return media.names_alone(s.video for rows in found.splits.values() for s in rows)
    home = source.parent if source.is_file() else source
    root = Path(data.media).expanduser() if data.media else home
    if data.input == "frames":
        return frames.frame_folders(root, data.fps)
    if data.input == "features":
        is_framewise, lookahead = FORMATS[data.format].per_frame, data.feature_lookahead
        if lookahead is None:
            lookahead = _I3D_LOOKAHEAD if is_framewise else 0
        return features.feature_files(root, data.fps, lookahead, frames_last=is_framewise)
    if not config.prepare.enabled:
        return media.video_files(root, Video)
    store = frame_store(config)
    return media.video_files(root, lambda path: store.find(path) or Video(path))


def _require_settings_apply(config: ConfigDict, found: Annotations) -> None:
    """Refuses a fold or a background class that would otherwise be silently ignored."""
    data, default = config.data, default_config().data
    if data.fold != default.fold and not found.folds:
        raise UserError(f"data.fold is {data.fold}, but these annotations have no folds. Unset it.")
    classes = {segment.action for rows in found.splits.values() for segment in rows}
    is_named = data.background not in ("", default.background)
    if is_named and found.vocabulary.unknown not in classes and not found.problems:
        raise UserError(
            f"no row has the class {data.background!r}. Correct data.background, or make it empty."
        )
