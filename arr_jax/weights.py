"""A run's weights: where they start, which of them train, and how they come back from a workdir."""

import dataclasses
import re
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax import nnx
from ml_collections import ConfigDict

from arr_jax import build
from arr_jax.config import reads_pixels
from arr_jax.data import footage
from arr_jax.data.dataset import Dataset
from arr_jax.data.segments import Vocabulary
from arr_jax.devices import Layout
from arr_jax.errors import UserError
from arr_jax.models import aim, aim_weights, hub_weights, int8
from arr_jax.models.arr import ARR
from arr_jax.models.backbone import resample_frames
from arr_jax.models.params import Params, get_params
from arr_jax.workdir import Workdir

USUAL_CHECKPOINTS = {
    "aim": "timm/vit_base_patch16_clip_224.openai",
    "timesformer": "facebook/timesformer-base-finetuned-k400",
    "vivit": "google/vivit-b-16x2-kinetics400",
    "videomae": "MCG-NJU/videomae-base-finetuned-kinetics",
}

_DECODER_KEYS = [
    f"model.decoder.{key}" for key in ("kind", "width", "depth", "heads", "max_positions")
]
_BACKBONE_KEYS = [
    *(f"model.encoder.{key}" for key in ("kind", "width", "depth", "heads", "patch_size")),
    *(f"model.encoder.{key}" for key in ("adapter_ratio", "adapter_scale")),
    "data.crop_size",
]
# Not the first block, which in CLIP would give over a quarter of the rounding error.
_IN_EIGHT_BITS = re.compile(r"blocks\.[1-9]\d*\.(\w*attention|mlp)\.\w+\.kernel")
_MEASURED = ("feature_mean", "feature_spread")  # Of the features, before pre-training begins.


@dataclasses.dataclass(frozen=True)
class Start:
    params: Params
    origin: dict[str, str]  # Of the "encoder" and the "decoder", in words.
    seen_videos: list[str]  # Those that these weights have already learned from.

    def with_part(self, part: str, source: str, title: str, params: Params) -> "Start":
        params = self.params | {f"{part}.{name}": value for name, value in params.items()}
        return Start(params, self.origin | {part: f"{title} ({source})"}, self.seen_videos)


def starting_weights(config: ConfigDict, model: ARR, data: Dataset) -> Start:
    """Random weights, overlaid with those of `init_from`, or else with each part's `weights`."""
    fresh = get_params(ARR(model.config, rngs=nnx.Rngs(config.seed)))
    if config.init_from:
        start = _from_run(config, fresh, data.vocabulary)
    else:
        start = Start(fresh, {"encoder": "random", "decoder": "random"}, [])
        start = _with_decoder(_with_encoder(start, config, model), config, model, data)
    if config.data.input != "features":
        return start
    makers = " and".join(f" of {manifest.encoder}" for manifest in data.manifests())
    seen = set(start.seen_videos).union(*(manifest.trained_on for manifest in data.manifests()))
    return Start(start.params, start.origin | {"encoder": f"stored features{makers}"}, sorted(seen))


def with_pretrained(start: Start, run: Workdir, config: ConfigDict, data: Dataset) -> Start:
    """Takes the decoder that `run` pre-trained, unless that has seen what this run holds out."""
    figures, theirs = run.pretraining.figures(), run.config()
    if figures is None:
        raise UserError(
            f"{run.path} has no pre-trained decoder. Run pretrain there, or give the run as "
            "init_from to take its trained model."
        )
    _require_alike(run, config, [*_DECODER_KEYS, "model.encoder.width"], "model.decoder.weights")
    seen = run.pretraining.seen()
    if leaked := footage.leaked(seen, data, build.training_segments(config, data)):
        raise UserError(
            f"{run.path} was pre-trained on {leaked[0]}, which this run holds out. "
            'Set model.decoder.weights to "", and this run will pre-train without it.'
        )
    like = get_params(build.next_feature_model(theirs))
    measured = {name: like.pop(name) for name in _MEASURED}
    stored, sharding = run.pretraining.checkpoints, build.layout(config).replicated
    params = stored.load_trained(like, sharding) | stored.load_frozen(measured, sharding)
    origin = f"pre-training on {figures['videos']} videos, with features of {figures['encoder']}"
    return Start(
        {name: params.get(name, value) for name, value in start.params.items()},
        start.origin | {"decoder": origin},
        sorted({*start.seen_videos, *({video.name for video in seen} - data.videos.keys())}),
    )


def fit_frames(params: Params, like: Params) -> Params:
    """Resamples the encoder's temporal embedding to the clip length of the model `like`."""
    name = "encoder.temporal_embedding"
    if name not in params:
        return params
    return params | {name: resample_frames(params[name], like[name].shape[0])}


def split_frozen(config: ConfigDict, params: Params) -> tuple[Params, Params]:
    """The weights that train, and those that are frozen."""

    def trains(name: str) -> bool:
        part, _, within = name.partition(".")
        scope = config.model.encoder.trains if part == "encoder" and reads_pixels(config) else "all"
        is_open = scope == "all" or (scope == "adapters" and aim.is_adaptation(within))
        return is_open and name not in _MEASURED

    trained = {name: value for name, value in params.items() if trains(name)}
    return trained, {name: value for name, value in params.items() if name not in trained}


def place_frozen(config: ConfigDict, frozen: Params, layout: Layout) -> Params:
    """Puts frozen weights on the devices, their matrices rounded once rather than in every step."""

    def rounded(name: str, value: Any) -> Any:
        if not name.endswith("kernel"):
            return value
        if config.model.encoder.int8 and _IN_EIGHT_BITS.search(name):
            return int8.Rounded.of(value)
        return value.astype(build.dtype(config))

    return jax.device_put({k: rounded(k, v) for k, v in frozen.items()}, layout.replicated)


def stored_weights(run: Workdir, sharding: jax.sharding.Sharding) -> tuple[Params, Params]:
    """The trained weights of a run's last checkpoint, and its frozen weights."""
    config = run.config()
    trained, frozen = split_frozen(config, get_params(build.model(config, run.vocabulary())))
    stored = run.checkpoints
    return stored.load_trained(trained, sharding), stored.load_frozen(frozen, sharding)


def _with_encoder(start: Start, config: ConfigDict, model: ARR) -> Start:
    kind, source = config.model.encoder.kind, config.model.encoder.weights
    if not (source and reads_pixels(config)):
        return start
    source = USUAL_CHECKPOINTS[kind] if source == "usual" else source
    if kind == "aim":
        return start.with_part(
            "encoder", source, *aim_weights.import_weights(model.encoder, source)
        )
    imported = hub_weights.import_encoder(model.encoder, model.encoder.config, source)
    return start.with_part("encoder", source, *imported)


def _with_decoder(start: Start, config: ConfigDict, model: ARR, data: Dataset) -> Start:
    if not (source := config.model.decoder.weights):
        return start
    if Path(source, "run.json").expanduser().exists():
        return with_pretrained(start, Workdir(source), config, data)
    imported = hub_weights.import_gpt2(model.decoder, model.config.decoder, source)
    return start.with_part("decoder", source, *imported)


def _require_alike(run: Workdir, config: ConfigDict, keys: list[str], setting: str) -> None:
    theirs = run.config()
    if unlike := [f"{key}={theirs[key]}" for key in keys if theirs[key] != config[key]]:
        raise UserError(f"{setting} needs the same model as {run.path}. Set {', '.join(unlike)}.")


def _from_run(config: ConfigDict, fresh: Params, vocabulary: Vocabulary) -> Start:
    """Another run's encoder and decoder, and its weights for the classes whose names match."""
    run = Workdir(config.init_from)
    run.require_checkpoint()
    both_read_pixels = reads_pixels(config) and reads_pixels(run.config())
    keys = _DECODER_KEYS + (_BACKBONE_KEYS if both_read_pixels else ["data.input"])
    keys += ["model.encoder.width"] if config.data.input == "features" else []
    _require_alike(run, config, keys, "init_from")
    trained, frozen = stored_weights(run, build.layout(config).replicated)
    params = fit_frames(jax.device_get(trained | frozen), fresh)

    old = run.vocabulary()
    old_class = {action: i for i, action in enumerate(old.actions)}
    rows = np.array([*(old_class.get(action, -1) for action in vocabulary.actions), old.unknown])
    for name in fresh.keys() & params.keys():  # Only one of the two may recognise.
        if name.partition(".")[0].endswith("_head"):
            params[name] = np.where(rows >= 0, params[name][..., rows], fresh[name])
        elif name == "encoder.table":
            params[name] = np.where(rows[:, None] >= 0, params[name][rows], fresh[name])

    past = run.provenance()
    origin = {
        part: f"the run {config.init_from}, which started from {start}"
        for part, start in past.started_from.items()
    }
    params = {name: params.get(name, value) for name, value in fresh.items()}
    return Start(params, origin, sorted({*past.videos, *past.inherited_videos}))
