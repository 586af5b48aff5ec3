"""Turns a config into the objects that do the work. Nothing below this reads a `ConfigDict`."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence

from ml_collections import ConfigDict

from arr_jax import loading
from arr_jax.config import reads_pixels
from arr_jax.data.clips import Clips, FeatureClips, LabelClips, PixelClips
from arr_jax.data.crops import Crops
from arr_jax.data.dataset import Dataset
from arr_jax.data.label_noise import NoisyLabelClips
from arr_jax.data.packing import PackedWindows
from arr_jax.data.segments import Segment
from arr_jax.data.sources.features import Features
from arr_jax.data.timing import Sampling
from arr_jax.data.windows import Windows
from arr_jax.errors import UserError
from arr_jax.models.arr import ARR, ARRConfig
from arr_jax.models.decoder import DecoderConfig
from arr_jax.models.encoders.backbone import BackboneConfig
from arr_jax.models.encoders.vectors import EncoderConfig
from arr_jax.models.heads import CURRENT, NEXT
from arr_jax.models.next_feature import NextFeature
from arr_jax.models.params import abstract
from arr_jax.parallel import devices
from arr_jax.training.loop import Plan
from arr_jax.training.objectives import Objective, joint_loss
from arr_jax.vocabulary import Vocabulary

Stored = Mapping[str, Features] | None


def sampling(config: ConfigDict) -> Sampling:
    data = config.data
    spacing = data.clip_seconds or data.anticipation_time
    sizes = data.num_clips, data.frames_per_clip
    return Sampling(*sizes, data.anticipation_time, spacing, data.history_seconds)


def step_sampling(config: ConfigDict) -> Sampling:
    """Pre-training's window: T steps to read, and one more, at the time given, to predict."""
    frames = config.data.frames_per_clip if config.pretrain.clips else 1
    return Sampling(config.data.num_clips + 1, frames, 0, sampling(config).clip_seconds)


def feature_interval(config: ConfigDict) -> float:
    return config.data.feature_interval or sampling(config).clip_seconds / 2


def training_segments(config: ConfigDict, data: Dataset) -> list[Segment]:
    return data.training_segments(config.data.train_splits, config.data.eval_split)


def training_windows(config: ConfigDict, data: Dataset, features: Stored = None) -> Windows:
    """With `features`, the windows read those in place of the dataset's own media."""
    segments = training_segments(config, data)
    _require_targets(data, segments, " and ".join(config.data.train_splits), "data.train_splits")
    clips = _clips(config, data, features, training=True)
    return Windows(data, segments, sampling(config), clips, config.data.unlabeled, training=True)


def examples(config: ConfigDict, windows: Windows) -> Windows | PackedWindows:
    shared = config.train.shared_clips
    return PackedWindows(windows, shared, config.seed) if shared else windows


def evaluation_windows(config: ConfigDict, data: Dataset, features: Stored = None) -> Windows:
    split = config.data.eval_split
    _require_targets(
        data, data.segments(split), split, "data.eval_split (holdout is part of train)"
    )
    return _scored(config, data, data.segments(split), features)


def used_windows(config: ConfigDict, data: Dataset) -> Windows:
    """A window for every target that the config trains on or scores."""
    splits = {*config.data.train_splits, config.data.eval_split}
    return _scored(config, data, sorted({s for split in splits for s in data.segments(split)}))


def _scored(
    config: ConfigDict, data: Dataset, segments: Sequence[Segment], features: Stored = None
) -> Windows:
    clips = _clips(config, data, features, training=False)
    return Windows(data, segments, sampling(config), clips, config.data.unlabeled, training=False)


def _require_targets(data: Dataset, segments: Sequence[Segment], split: str, key: str) -> None:
    if not data.targets(segments):
        raise UserError(f"there are no actions in {split}. Add some, or change {key}.")


def _clips(config: ConfigDict, data: Dataset, features: Stored, *, training: bool) -> Clips:
    if noise := config.data.label_noise:
        return NoisyLabelClips(data.vocabulary, training_segments(config, data), noise)
    if config.data.input == "labels":
        return LabelClips()
    if features or config.data.input == "features":
        return FeatureClips(features or data.videos, sampling(config))
    crops = Crops(config.data.short_side, config.data.crop_size, config.data.eval_crops)
    return PixelClips(data.videos, sampling(config), crops, random_crop=training)


def threads(config: ConfigDict) -> int:
    return config.data.threads or min(loading.cores(), 16)


def layout(
    config: ConfigDict, already_encoded: bool = False, local: bool = False
) -> devices.Layout:
    """By default a device takes one window of pixels at a time, or all of its other windows."""
    train, encodes = config.train, reads_pixels(config) and not already_encoded
    at_once = train.micro_batch_size or (1 if encodes else train.batch_size)
    return devices.Layout.of(train.batch_size, at_once, config.distributed.shard_weights, local)


def vector_layout(config: ConfigDict, batch_size: int, local: bool = False) -> devices.Layout:
    return devices.Layout.of(batch_size, batch_size, config.distributed.shard_weights, local)


def plan(config: ConfigDict, stage: str, count: Callable[[int], int]) -> Plan:
    """That of the stage `train` or `pretrain`, given the `count` of each epoch's examples."""
    own, train = config[stage], config.train
    steps = own.steps or sum(math.ceil(count(e) / own.batch_size) for e in range(own.epochs))
    recipe = own.learning_rate, own.warmup, train.weight_decay, config.seed
    return Plan(stage, steps, *recipe, train.log_every, train.checkpoint_every)


def objective(config: ConfigDict) -> Objective:
    return functools.partial(joint_loss, last_only=config.loss.positions == "last")


def model(config: ConfigDict, vocabulary: Vocabulary, already_encoded: bool = False) -> ARR:
    """The model's structure and shapes, with no weights allocated."""
    return abstract(ARR, model_config(config), encoder(config, already_encoded), vocabulary)


def next_feature_model(config: ConfigDict) -> NextFeature:
    return abstract(NextFeature, model_config(config), config.model.encoder.width)


def model_config(config: ConfigDict) -> ARRConfig:
    sizes = {key: value for key, value in config.model.decoder.items() if key != "weights"}
    recognises = config.loss.recognition and config.data.input != "labels"
    heads = (CURRENT, NEXT) if recognises else (NEXT,)
    return ARRConfig(DecoderConfig(**sizes), heads, config.model.dtype, config.model.tied_actions)


def encoder(config: ConfigDict, already_encoded: bool = False) -> EncoderConfig:
    if config.data.input == "labels":
        return EncoderConfig("labels", config.model.decoder.width)
    if config.data.input == "features" or already_encoded:
        return EncoderConfig("features", config.model.encoder.width)
    return BackboneConfig(
        image_size=config.data.crop_size,
        num_frames=config.data.frames_per_clip,
        remat=config.train.remat,
        **{key: value for key, value in config.model.encoder.items() if key != "weights"},
    )


def supervision(config: ConfigDict) -> dict[str, int]:
    """The levels that an EK100 submission declares."""
    levels = config.submission.to_dict()
    if levels["sls_td"] is None:
        levels["sls_td"] = 4 if "val" in config.data.train_splits else 3
    return levels
