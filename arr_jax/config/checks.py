"""The values that a config may hold, alone and in combination."""

import math
import re
from collections.abc import Collection, Iterator
from typing import Any

from ml_collections import ConfigDict

from arr_jax.config.defaults import default_config, is_timeline, pretrains, reads_pixels
from arr_jax.config.parsing import flatten
from arr_jax.data.readers.formats import FORMATS
from arr_jax.data.sources.axes import AXES
from arr_jax.errors import raise_problems
from arr_jax.evaluation import METRICS
from arr_jax.models import BACKBONES
from arr_jax.models.arr import DECODERS

_SPLITS = ("train", "val", "holdout")
_CHOICES: dict[str, Collection[str]] = {
    "data.format": FORMATS,
    "data.input": ("video", "frames", "features", "labels"),
    "data.feature_axes": AXES,
    "data.eval_split": (*_SPLITS, "test"),
    "data.unlabeled": ("unknown", "random", "previous"),
    "model.dtype": ("auto", "bfloat16", "float32"),
    "model.encoder.kind": BACKBONES,
    "model.decoder.kind": DECODERS,
    "train.moments": ("targets", "all"),
    "loss.positions": ("all", "last"),
    "model.encoder.trains": ("adapters", "all", "none"),
    "evaluation.headline": METRICS,
    "subactions.instances": ("auto", "annotations", "recognition", "videos"),
    "subactions.exploration": ("pairs", "confident"),
}
_RATES = {"subactions.across", "data.label_noise", "train.warmup", "pretrain.warmup"}
_RATES |= {
    "model.encoder.drop_path",
    "model.decoder.dropout",
    "timeline.validation",
    "adapt.warmup",
}
_LEVELS = ("submission.sls_pt", "submission.sls_tl", "submission.sls_td")
_MOST = {"prepare.quality": 100, "data.short_side": 8192, "seed": 2**32 - 1}
_MOST |= dict.fromkeys(_LEVELS, 5) | {"evaluation.prior_adjustment": 10**6}
_MOST |= {"alerts.precision": 1}
_MOST_REMEMBERED = 4096  # In clips.
_MAY_BE_ZERO = {*_RATES, *_LEVELS, "seed", "train.weight_decay", "evaluation.prior_adjustment"}
_MAY_BE_ZERO |= {"distributed.process_id", "subactions.noise", "timeline.feature_noise"}
_MAY_BE_ZERO |= {"alerts.precision", "alerts.false_alarms_per_hour"}
_MAY_BE_ZERO |= set(flatten(default_config().subactions.weights, "subactions.weights."))
_MAY_BE_ZERO |= {"data.demo_videos", "data.fold", "data.feature_lookahead", "pretrain.steps"}


def check_config(config: ConfigDict) -> None:
    problems = [p for key, value in flatten(config).items() for p in _bad_value(key, value)]
    raise_problems(problems or list(_bad_combinations(config)))


def _bad_value(key: str, value: Any) -> Iterator[str]:
    if key in _CHOICES and value not in _CHOICES[key]:
        yield f"{key} must be {' or '.join(_CHOICES[key])}, not {value!r}."
    elif key == "data.train_splits" and not (value and set(value) <= set(_SPLITS)):
        yield f"{key} must list some of {', '.join(_SPLITS)}, not {value!r}."
    elif key == "data.horizons":
        for horizon in value:
            yield from _bad_value(f"each of {key}", horizon)
    elif key == "data.group_pattern":
        try:
            re.compile(value)
        except re.error as error:
            yield f"{key} is no regular expression: {error}."
    elif type(value) in (int, float):
        if not math.isfinite(value) or value < 0 or (value == 0 and key not in _MAY_BE_ZERO):
            yield f"{key} must be {'0 or more' if key in _MAY_BE_ZERO else 'above 0'}, not {value}."
        elif key in _RATES and value >= 1:
            yield f"{key} is a share, and must be below 1, not {value}."
        elif value > _MOST.get(key, math.inf):
            yield f"{key} must be at most {_MOST[key]}, not {value}."


def _bad_combinations(config: ConfigDict) -> Iterator[str]:
    data, model, hosts = config.data, config.model, config.distributed
    given = [hosts.coordinator or None, hosts.num_processes, hosts.process_id]
    if not hosts.auto and 0 < given.count(None) < len(given):
        yield "distributed.coordinator, .num_processes and .process_id go together. Set all three."
    elif None not in given and hosts.process_id >= hosts.num_processes:
        yield "distributed.process_id counts from 0, and must be below distributed.num_processes."
    if hosts.coordinator and not hosts.coordinator.rpartition(":")[2].isdecimal():
        yield "distributed.coordinator needs a port, as in 10.0.0.1:1234."
    if data.input == "labels" and data.eval_split == "test":
        yield "data.input=labels needs the true past labels, and a test set has none."
    if is_timeline(config):
        yield from _bad_timeline(config)
    is_transformer = model.decoder.kind == "transformer" and not is_timeline(config)
    if is_transformer and data.num_clips > model.decoder.max_positions:
        yield "data.num_clips must be at most model.decoder.max_positions."
    if is_transformer and model.decoder.width % model.decoder.heads:
        yield "model.decoder.width must be a multiple of model.decoder.heads."
    spacing = data.clip_seconds or data.anticipation_time
    if data.history_seconds and data.history_seconds < (least := (data.num_clips - 1) * spacing):
        yield f"data.history_seconds must be at least the {least:g} s that the clips span anyway."
    if data.folds and not (data.folds > 1 and 1 <= data.fold <= data.folds):
        yield "data.folds must be at least 2, and data.fold from 1 to that."
    if data.label_noise and data.input != "labels":
        yield "data.label_noise needs data.input=labels."
    if shared := config.train.shared_clips:
        if shared < data.num_clips:
            yield "train.shared_clips must be at least data.num_clips."
        if spacing > data.anticipation_time or data.history_seconds:
            yield "train.shared_clips needs even clips, at most data.anticipation_time apart."
        if data.input == "features":
            yield "train.shared_clips saves nothing on stored features. Set it to none."
    if not reads_pixels(config):
        if config.pretrain.videos and pretrains(config):
            yield "pretrain.videos need an encoder of pixels, and data.input is features."
        return
    if pretrains(config) and (data.feature_interval or 0) > spacing:
        yield f"to pre-train, data.feature_interval must be at most the clips' {spacing:g} s."
    if model.encoder.trains == "adapters" and not BACKBONES[model.encoder.kind].module.has_adapters:
        yield f"{model.encoder.kind} has no adapters. Set model.encoder.trains to all or none."
    if data.crop_size > data.short_side:
        yield "data.crop_size must be at most data.short_side."
    if data.crop_size % model.encoder.patch_size:
        yield "data.crop_size must be a multiple of model.encoder.patch_size."
    if model.encoder.width * model.encoder.adapter_ratio < 1:
        yield "model.encoder.adapter_ratio is too small to leave the adapters any width."
    if model.encoder.width % model.encoder.heads:
        yield "model.encoder.width must be a multiple of model.encoder.heads."


def _bad_timeline(config: ConfigDict) -> Iterator[str]:
    data, defaults = config.data, default_config()
    of_windows = "model.decoder.kind", "model.decoder.weights", "pretrain.videos"
    for key in (*of_windows, "train.shared_clips"):
        if config[key] != defaults[key]:
            yield f"{key} belongs to the paper's recipe. Unset it, or set train.moments=targets."
    if config.alerts.horizon not in (None, *data.horizons):
        yield "alerts.horizon must be one of data.horizons."
    most = _MOST_REMEMBERED * (data.clip_seconds or data.anticipation_time)
    if config.timeline.memory_seconds > most:
        yield f"timeline.memory_seconds must be at most {_MOST_REMEMBERED} clips, or {most:g} s."
