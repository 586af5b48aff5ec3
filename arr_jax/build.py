"""Turns a config into the objects that do the work. Nothing below this reads a `ConfigDict`."""

from collections.abc import Mapping, Sequence

import optax
from flax import nnx
from ml_collections import ConfigDict

from arr_jax import devices, loading
from arr_jax.config import reads_pixels
from arr_jax.data import pipeline
from arr_jax.data.clips import Clips, FeatureClips, LabelClips, PixelClips
from arr_jax.data.crops import Crops
from arr_jax.data.dataset import Dataset
from arr_jax.data.segments import Segment, Vocabulary
from arr_jax.data.sources.features import Features
from arr_jax.data.timing import Sampling
from arr_jax.data.windows import Windows
from arr_jax.errors import UserError
from arr_jax.models.aim import AIMConfig
from arr_jax.models.arr import ARR, ARRConfig, EncoderConfig
from arr_jax.models.decoder import DecoderConfig
from arr_jax.models.vectors import LabelEmbeddingConfig, StoredFeaturesConfig
from arr_jax.training.optimizer import warmup_cosine


def sampling(config: ConfigDict) -> Sampling:
    data = config.data
    spacing = data.clip_seconds or data.anticipation_time
    return Sampling(data.num_clips, data.frames_per_clip, data.anticipation_time, spacing)


def training_windows(
    config: ConfigDict, data: Dataset, features: Mapping[str, Features] | None = None
) -> Windows:
    """With `features`, the windows read those in place of the dataset's own media."""
    segments = data.training_segments(config.data.train_splits, config.data.eval_split)
    _require_targets(data, segments, " and ".join(config.data.train_splits), "data.train_splits")
    clips = (
        FeatureClips(features, sampling(config))
        if features
        else _clips(config, data, training=True)
    )
    return Windows(data, segments, sampling(config), clips, config.data.unlabeled, training=True)


def evaluation_windows(config: ConfigDict, data: Dataset) -> Windows:
    split = config.data.eval_split
    _require_targets(
        data, data.segments(split), split, "data.eval_split (holdout is part of train)"
    )
    return _scored(config, data, data.segments(split))


def used_windows(config: ConfigDict, data: Dataset) -> Windows:
    """A window for every target that the config trains on or scores."""
    splits = {*config.data.train_splits, config.data.eval_split}
    return _scored(config, data, sorted({s for split in splits for s in data.segments(split)}))


def _scored(config: ConfigDict, data: Dataset, segments: Sequence[Segment]) -> Windows:
    clips = _clips(config, data, training=False)
    return Windows(data, segments, sampling(config), clips, config.data.unlabeled, training=False)


def _require_targets(data: Dataset, segments: Sequence[Segment], split: str, key: str) -> None:
    if not data.targets(segments):
        raise UserError(f"there are no actions in {split}. Add some, or change {key}.")


def _clips(config: ConfigDict, data: Dataset, *, training: bool) -> Clips:
    if config.data.input == "labels":
        return LabelClips()
    if config.data.input == "features":
        return FeatureClips(data.videos, sampling(config))
    crops = Crops(config.data.short_side, config.data.crop_size, config.data.eval_crops)
    return PixelClips(data.videos, sampling(config), crops, random_crop=training)


def threads(config: ConfigDict) -> int:
    return config.data.threads or min(loading.cores(), 16)


def layout(config: ConfigDict, already_encoded: bool = False) -> devices.Layout:
    """By default a device takes one window of pixels at a time, or all of its other windows."""
    train, encodes = config.train, reads_pixels(config) and not already_encoded
    at_once = train.micro_batch_size or (1 if encodes else train.batch_size)
    return devices.Layout.over_all_devices(train.batch_size, at_once)


def steps(config: ConfigDict, windows: Windows) -> int:
    train = config.train
    return train.steps or train.epochs * pipeline.steps_per_epoch(windows, train.batch_size)


def schedule(config: ConfigDict, steps: int) -> optax.Schedule:
    return warmup_cosine(config.train.learning_rate, steps, config.train.warmup)


def model(config: ConfigDict, vocabulary: Vocabulary, already_encoded: bool = False) -> ARR:
    """The model's structure and shapes, with no weights allocated."""
    encoder: EncoderConfig
    if config.data.input == "labels":
        encoder = LabelEmbeddingConfig(config.model.decoder.width, vocabulary.unknown + 1)
    elif config.data.input == "features" or already_encoded:
        encoder = StoredFeaturesConfig(config.model.encoder.width)
    else:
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


def supervision(config: ConfigDict) -> dict[str, int]:
    """The levels that an EK100 submission declares."""
    levels = config.submission.to_dict()
    if levels["sls_td"] is None:
        levels["sls_td"] = 4 if "val" in config.data.train_splits else 3
    return levels
