"""Turns a config into the objects that do the work. Nothing below this reads a `ConfigDict`."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from flax import nnx
from ml_collections import ConfigDict

from arr_jax import loading
from arr_jax.config import reads_pixels
from arr_jax.data.clips import Clips, FeatureClips, LabelClips, PixelClips
from arr_jax.data.crops import Crops
from arr_jax.data.dataset import Dataset
from arr_jax.data.label_noise import NoisyLabelClips
from arr_jax.data.packing import PackedWindows
from arr_jax.data.segments import Segment, Vocabulary, numbered
from arr_jax.data.sources.features import Features
from arr_jax.data.timing import Sampling
from arr_jax.data.windows import Windows
from arr_jax.errors import UserError
from arr_jax.models.arr import ARR, ARRConfig, EncoderConfig
from arr_jax.models.decoder import DecoderConfig
from arr_jax.models.encoders.backbone import BackboneConfig
from arr_jax.models.encoders.vectors import LabelEmbeddingConfig, StoredFeaturesConfig
from arr_jax.models.next_feature import NextFeature
from arr_jax.parallel import devices
from arr_jax.training.loop import Plan
from arr_jax.training.objectives import Objective, joint_loss

Stored = Mapping[str, Features] | None

_CPU_TOKENS = 800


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
    arr = _model_config(config, vocabulary, already_encoded)
    return nnx.eval_shape(lambda: ARR(arr, rngs=nnx.Rngs(0)))


def next_feature_model(config: ConfigDict) -> NextFeature:
    arr = _model_config(config, Vocabulary(()), already_encoded=True)
    return nnx.eval_shape(lambda: NextFeature(arr, rngs=nnx.Rngs(0)))


def _model_config(config: ConfigDict, vocabulary: Vocabulary, already_encoded: bool) -> ARRConfig:
    def sizes(part: ConfigDict) -> dict[str, Any]:
        return {
            key: value for key, value in part.items() if key not in ("weights", "trains", "int8")
        }

    tied = config.model.tied_actions
    # Unknown has a verb and a noun of its own, which come last.
    parts = tuple(
        (*numbered(names).tolist(), len(set(names))) for names in vocabulary.parts if tied
    )
    labels = LabelEmbeddingConfig(config.model.decoder.width, vocabulary.unknown + 1, parts)
    encoder: EncoderConfig
    if config.data.input == "labels":
        encoder = labels
    elif config.data.input == "features" or already_encoded:
        encoder = StoredFeaturesConfig(config.model.encoder.width)
    else:
        encoder = BackboneConfig(
            image_size=config.data.crop_size,
            num_frames=config.data.frames_per_clip,
            remat=config.train.remat,
            clips_at_once=_clips_at_once(config),
            **sizes(config.model.encoder),
        )
    return ARRConfig(
        encoder,
        DecoderConfig(**sizes(config.model.decoder)),
        num_actions=len(vocabulary.actions),
        recognises=config.loss.recognition and config.data.input != "labels",
        dtype=dtype(config),
        tied=labels if tied else None,
    )


def _clips_at_once(config: ConfigDict) -> int | None:
    """A CPU is fastest on about as many tokens as its cache holds, and other devices on all."""
    side = config.data.crop_size // config.model.encoder.patch_size
    tokens = config.data.frames_per_clip * side**2
    return max(_CPU_TOKENS // tokens, 1) if devices.on_cpu() else None


def dtype(config: ConfigDict) -> str:
    return devices.native_dtype() if config.model.dtype == "auto" else config.model.dtype


def supervision(config: ConfigDict) -> dict[str, int]:
    """The levels that an EK100 submission declares."""
    levels = config.submission.to_dict()
    if levels["sls_td"] is None:
        levels["sls_td"] = 4 if "val" in config.data.train_splits else 3
    return levels
