"""The stage that stores videos as frames, which are far cheaper to read at random."""

import contextlib
import dataclasses
import hashlib
import itertools
import logging
import math
import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import filelock
import numpy as np
from jaxtyping import Float
from tqdm.auto import tqdm

from arr_jax.data.background import in_background
from arr_jax.data.inputs import Input, VideoInput
from arr_jax.data.sources import jpeg
from arr_jax.data.sources.prepared import FORMAT_VERSION, FrameStore, PreparedVideo
from arr_jax.data.sources.video import Video
from arr_jax.errors import UserError, raise_problems
from arr_jax.parallel import hosts

logger = logging.getLogger(__name__)

_FRAMES_A_PIECE = 256  # Threads share a long video by pieces, each of which costs one seek.
_FRAMES_SAMPLED = 24


class _Piece(NamedTuple):
    video: Video
    times: Float[np.ndarray, " frames"]


def prepare(input: Input) -> Input:
    """The input reading from prepared frames, if it asks for them. Prepares any that it lacks."""
    if not (isinstance(input, VideoInput) and (store := input.store)):
        return input
    raw = {name: video for name, video in input.videos.items() if isinstance(video, Video)}
    threads = input.preparing_threads

    def fill(share: Sequence[str]) -> None:
        videos = (raw[name] for name in share if name in raw)
        if missing := [video for video in videos if not store.find(video.path)]:
            prepare_videos(missing, store, threads)

    hosts.share_out(fill, sorted(input.videos))
    stored = {name: store.find(x.path, input.from_first_frame) for name, x in raw.items()}
    if changed := [name for name, video in stored.items() if video is None]:
        raise UserError(
            f"{changed[0]} changed while it was being prepared, or has another video's size, ends "
            "and modification time. Touch it, and run this again."
        )
    return dataclasses.replace(input, videos={**input.videos, **stored})


def prepare_videos(videos: Sequence[Video], store: FrameStore, threads: int) -> None:
    """Stores each video as it is finished. One that is damaged does not hold up the others."""

    def encode(piece: _Piece) -> list[bytes] | UserError:
        try:
            frames = piece.video.read(piece.times, store.short_side)
        except UserError as error:
            return error
        return [jpeg.encode(frame, store.quality) for frame in frames]

    pieces: list[_Piece] = []
    for video in videos:
        times = store.times(video)
        parts = np.array_split(times, math.ceil(len(times) / _FRAMES_A_PIECE))
        pieces += [_Piece(video, part) for part in parts]
    frames = sum(len(piece.times) for piece in pieces)
    places = np.linspace(0, len(pieces), _FRAMES_SAMPLED, endpoint=False).astype(int)
    samples = [_middle(pieces[place]) for place in np.unique(places)]
    sizes = [len(x[0]) for x in in_background(encode, samples, threads) if isinstance(x, list)]
    _announce(len(videos), frames * sum(sizes) / max(len(sizes), 1), store.folder)

    problems = []
    with (
        tqdm(desc="prepare", total=frames, unit="frame", mininterval=1) as bar,
        contextlib.closing(in_background(encode, pieces, threads)) as encoded,
    ):
        done = zip(pieces, encoded, strict=True)
        for video, group in itertools.groupby(done, key=lambda pair: pair[0].video):
            try:
                store.write(video, _images((result for _, result in group), bar))
            except _DamagedError as error:
                problems.append(str(error))
    raise_problems(problems)


def link_dataset(videos: Iterable[PreparedVideo], store: FrameStore) -> Path:
    """The folder of a TFDS dataset whose split `frames` has these videos as its shards."""
    import tensorflow_datasets as tfds  # Slow, and only the `prepare` command needs it.

    shards = {video.records: len(video.times) for video in videos}
    key = hashlib.sha256(" ".join(path.name for path in shards).encode()).hexdigest()[:16]
    folder = store.folder / f"tfds-{key}"
    if (folder / "dataset_info.json").exists():
        return folder
    template = tfds.core.ShardedFileTemplate(
        folder, dataset_name="videos", split="frames", filetype_suffix="array_record"
    )
    size = sum(path.stat().st_size for path in shards)
    split = tfds.core.SplitInfo("frames", list(shards.values()), size, template)
    features = {
        "video": tfds.features.Text(),
        "microseconds": tfds.features.Scalar(np.int64),
        "image": tfds.features.Image(shape=(None, None, 3), encoding_format="jpeg"),
    }
    folder.mkdir(exist_ok=True)
    with filelock.FileLock(folder / ".lock"):
        for records, link in zip(shards, map(Path, split.filepaths), strict=True):
            if not link.is_symlink():
                link.symlink_to(Path(os.pardir, records.name))
        tfds.folder_dataset.write_metadata(
            data_dir=folder,
            features=features,
            split_infos=[split],
            version=f"{FORMAT_VERSION}.0.0",
            filename_template=template,
            check_data=False,  # The check needs TensorFlow.
        )
    return folder


class _DamagedError(Exception):
    """A video failed to decode. A full disk, by contrast, stops everything."""


def _images(results: Iterable[list[bytes] | UserError], bar: tqdm) -> Iterator[bytes]:
    for result in results:
        if isinstance(result, UserError):
            raise _DamagedError(result)
        yield from result
        bar.update(len(result))


def _middle(piece: _Piece) -> _Piece:
    return piece._replace(times=piece.times[[len(piece.times) // 2]])


def _announce(videos: int, needed: float, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    free = shutil.disk_usage(folder).free
    about, available = (tqdm.format_sizeof(size, "B") for size in (needed, free))
    plan = f"{videos} of the videos will take about {about} in {folder}"
    plan += f", which has {available} free"
    if needed > free:
        raise UserError(f"{plan}. Set data.cache to a larger disk, or lower prepare.fps.")
    logger.info("Preparing frames: %s.", plan)
