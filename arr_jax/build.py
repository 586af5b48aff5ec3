"""Turns a config into the objects that do the work. Nothing below this reads a `ConfigDict`."""

import os
from collections.abc import Sequence
from pathlib import Path

import optax
from flax import nnx
from ml_collections import ConfigDict

from arr_jax import devices
from arr_jax.config import default_config
from arr_jax.data import demo, pipeline
from arr_jax.data.crops import Crops
from arr_jax.data.dataset import Dataset, open_dataset
from arr_jax.data.framewise import read_framewise
from arr_jax.data.segments import Annotations, Segment, Vocabulary
from arr_jax.data.table import read_table
from arr_jax.data.timing import Sampling
from arr_jax.data.windows import Windows
from arr_jax.errors import UserError
from arr_jax.models.aim import AIMConfig
from arr_jax.models.arr import ARR, ARRConfig
from arr_jax.models.decoder import DecoderConfig
from arr_jax.training.optimizer import warmup_cosine


def dataset(config: ConfigDict) -> Dataset:
    data = config.data
    if data.annotations:
        source = Path(data.annotations).expanduser()
    else:
        source = demo.render(Path(data.cache).expanduser(), data.demo_videos)
    if not source.exists():
        raise UserError(f"there are no annotations at {source}. Check data.annotations.")
    if data.format == "framewise":
        annotations, home = read_framewise(source, data.fold, data.fps, data.background), source
    elif source.is_dir():
        raise UserError(
            f"data.annotations is the folder {source}, but a table is a file. "
            "Give the file, or set data.format=framewise."
        )
    else:
        annotations, home = read_table(source, data.background), source.parent
    _require_settings_apply(config, annotations)
    return open_dataset(annotations, Path(data.media or home).expanduser())


def _require_settings_apply(config: ConfigDict, annotations: Annotations) -> None:
    """Refuses a fold or a background class that would otherwise be silently ignored."""
    data, default = config.data, default_config().data
    if data.fold != default.fold and not annotations.has_folds:
        raise UserError(f"data.fold is {data.fold}, but these annotations have no folds. Unset it.")
    classes = {segment.action for rows in annotations.splits.values() for segment in rows}
    is_named = data.background not in ("", default.background)
    if is_named and annotations.vocabulary.unknown not in classes and not annotations.problems:
        raise UserError(
            f"no row has the class {data.background!r}. Correct data.background, or make it empty."
        )


def training_windows(config: ConfigDict, data: Dataset) -> Windows:
    segments = data.training_segments(config.data.train_splits, config.data.eval_split)
    split = " and ".join(config.data.train_splits)
    return _windows(config, data, segments, split, training=True)


def evaluation_windows(config: ConfigDict, data: Dataset) -> Windows:
    split = config.data.eval_split
    return _windows(config, data, data.segments(split), split, training=False)


def _windows(
    config: ConfigDict, data: Dataset, segments: Sequence[Segment], split: str, *, training: bool
) -> Windows:
    if not data.targets(segments):
        remedy = "data.train_splits" if training else "data.eval_split (holdout is part of train)"
        raise UserError(f"there are no actions in {split}. Add some, or change {remedy}.")
    c = config.data
    spacing = c.clip_seconds or c.anticipation_time
    sampling = Sampling(c.num_clips, c.frames_per_clip, c.anticipation_time, spacing)
    crops = Crops(c.short_side, c.crop_size, c.eval_crops)
    unlabeled = c.unlabeled if training else "unknown"  # Recognition is scored on true labels.
    return Windows(data, segments, sampling, crops, unlabeled, training=training)


def threads(config: ConfigDict) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return config.data.threads or min(cores or 1, 16)


def layout(config: ConfigDict) -> devices.Layout:
    return devices.Layout.over_all_devices(config.train.batch_size, config.train.micro_batch_size)


def steps(config: ConfigDict, windows: Windows) -> int:
    train = config.train
    return train.steps or train.epochs * pipeline.steps_per_epoch(windows, train.batch_size)


def schedule(config: ConfigDict, steps: int) -> optax.Schedule:
    return warmup_cosine(config.train.learning_rate, steps, config.train.warmup)


def model(config: ConfigDict, vocabulary: Vocabulary) -> ARR:
    """The model's structure and shapes, with no weights allocated."""
    sizes = {k: v for k, v in config.model.encoder.items() if k not in ("weights", "trains")}
    encoder = AIMConfig(
        image_size=config.data.crop_size,
        num_frames=config.data.frames_per_clip,
        remat=config.train.remat,
        **sizes,
    )
    dtype = devices.native_dtype() if config.model.dtype == "auto" else config.model.dtype
    arr = ARRConfig(encoder, DecoderConfig(**config.model.decoder), len(vocabulary.actions), dtype)
    return nnx.eval_shape(lambda: ARR(arr, rngs=nnx.Rngs(0)))
