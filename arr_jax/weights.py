"""A run's weights: where they start, which of them train, and how they come back from a workdir."""

import dataclasses
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from flax import nnx
from ml_collections import ConfigDict

from arr_jax import build
from arr_jax.config import reads_pixels, with_values
from arr_jax.data import footage
from arr_jax.data.dataset import Dataset
from arr_jax.errors import UserError
from arr_jax.models.arr import ARR
from arr_jax.models.encoders.registry import BACKBONES
from arr_jax.models.freezing import frozen_names
from arr_jax.models.importers import hub as hub_weights
from arr_jax.models.importers.naming import resample_frames
from arr_jax.models.params import Params, get_params
from arr_jax.vocabulary import Vocabulary
from arr_jax.workdir import Provenance, Workdir

_DECODER_KEYS = [
    f"model.decoder.{key}" for key in ("kind", "width", "depth", "heads", "max_positions")
]
_BACKBONE_KEYS = [
    *(f"model.encoder.{key}" for key in ("kind", "width", "depth", "heads", "patch_size")),
    *(f"model.encoder.{key}" for key in ("adapter_ratio", "adapter_scale")),
    "data.crop_size",
]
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
    fresh = get_params(
        ARR(model.config, build.encoder(config), data.vocabulary, rngs=nnx.Rngs(config.seed))
    )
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


def starting_encoder(config: ConfigDict, data: Dataset) -> Start:
    """The same for the encoder alone."""
    smallest = {"width": 1, "depth": 1, "heads": 1, "weights": ""}
    changes = {f"model.decoder.{key}": value for key, value in smallest.items()}
    if config.init_from:
        changes |= {"model.encoder.weights": config.init_from, "init_from": ""}
    config = with_values(config, changes)
    start = starting_weights(config, build.model(config, data.vocabulary), data)
    params = {name: x for name, x in start.params.items() if name.startswith("encoder.")}
    return Start(params, {"encoder": start.origin["encoder"]}, start.seen_videos)


def with_pretrained(start: Start, run: Workdir, config: ConfigDict, data: Dataset) -> Start:
    """Takes the decoder that `run` pre-trained, unless that has seen what this run holds out."""
    figures, theirs = run.pretraining.figures(), run.config()
    if figures is None:
        raise UserError(
            f"{run} has no pre-trained decoder. Run pretrain there, or give the run as "
            "init_from to take its trained model."
        )
    _require_alike(run, config, [*_DECODER_KEYS, "model.encoder.width"], "model.decoder.weights")
    seen = run.pretraining.seen()
    if leaked := footage.leaked(seen, data, build.training_segments(config, data)):
        raise UserError(
            f"{run} was pre-trained on {leaked[0]}, which this run holds out. "
            'Set model.decoder.weights to "", and this run will pre-train without it.'
        )
    like = get_params(build.next_feature_model(theirs))
    measured = {name: like.pop(name) for name in _MEASURED}
    stored = run.pretraining.checkpoints
    params = stored.load_trained(like) | stored.load_frozen(measured)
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


def split_frozen(model: nnx.Module, params: Params) -> tuple[Params, Params]:
    """The weights that train, and those that are frozen."""
    names = frozen_names(model)
    return {k: v for k, v in params.items() if k not in names}, {k: params[k] for k in names}


def stored_weights(run: Workdir) -> tuple[Params, Params]:
    """The trained weights of a run's last checkpoint, and its frozen weights."""
    return run.checkpoints.load_trained(), run.checkpoints.load_frozen()


def _with_encoder(start: Start, config: ConfigDict, model: ARR) -> Start:
    kind, source = config.model.encoder.kind, config.model.encoder.weights
    if not (source and reads_pixels(config)):
        return start
    if _is_run(source):
        return _with_trained_encoder(start, config, Workdir(source))
    source = BACKBONES[kind].checkpoint if source == "usual" else source
    imported = BACKBONES[kind].import_weights(model.encoder, source)
    return start.with_part("encoder", source, *imported)


def _with_trained_encoder(start: Start, config: ConfigDict, run: Workdir) -> Start:
    run.require_checkpoint()
    if not reads_pixels(run.config()):
        raise UserError(f"{run} has no encoder of pixels. Change model.encoder.weights.")
    _require_alike(run, config, _BACKBONE_KEYS, "model.encoder.weights")
    trained, frozen = stored_weights(run)
    encoder = {name: x for name, x in (trained | frozen).items() if name.startswith("encoder.")}
    params, past = start.params | fit_frames(encoder, start.params), run.provenance()
    origin = _origins(config.model.encoder.weights, past)["encoder"]
    return Start(params, start.origin | {"encoder": origin}, past.seen_videos)


def _origins(run: str, past: Provenance) -> dict[str, str]:
    return {part: f"the run {run}, which started from {x}" for part, x in past.started_from.items()}


def _is_run(source: str) -> bool:
    return "://" in source or Path(source, "run.json").expanduser().exists()


def _with_decoder(start: Start, config: ConfigDict, model: ARR, data: Dataset) -> Start:
    if not (source := config.model.decoder.weights):
        return start
    if _is_run(source):
        return with_pretrained(start, Workdir(source), config, data)
    imported = hub_weights.import_gpt2(model.decoder, model.config.decoder, source)
    return start.with_part("decoder", source, *imported)


def _require_alike(run: Workdir, config: ConfigDict, keys: list[str], setting: str) -> None:
    theirs = run.config()
    if unlike := [f"{key}={theirs[key]}" for key in keys if theirs[key] != config[key]]:
        raise UserError(f"{setting} needs the same model as {run}. Set {', '.join(unlike)}.")


def _class_names(vocabulary: Vocabulary) -> dict[str, Sequence[str]]:
    """What the rows of some weights stand for, under a pattern of those weights' names."""
    parts = [*(sorted(set(names)) for names in vocabulary.parts), [], []]
    by_part = {rf"^actions\.parts\.{i}$": parts[i] for i in range(2)}
    return {r"_head\.(kernel|bias)$|\.table$": vocabulary.actions, **by_part}


def _from_run(config: ConfigDict, fresh: Params, vocabulary: Vocabulary) -> Start:
    """Another run's encoder and decoder, and its weights for the classes whose names match."""
    run = Workdir(config.init_from)
    run.require_checkpoint()
    both_read_pixels = reads_pixels(config) and reads_pixels(run.config())
    keys = [*_DECODER_KEYS, "model.tied_actions"] + (
        _BACKBONE_KEYS if both_read_pixels else ["data.input"]
    )
    keys += ["model.encoder.width"] if config.data.input == "features" else []
    _require_alike(run, config, keys, "init_from")
    trained, frozen = stored_weights(run)
    params = fit_frames(trained | frozen, fresh)

    theirs = _class_names(run.vocabulary())
    for pattern, names in _class_names(vocabulary).items():
        old = {name: i for i, name in enumerate(theirs[pattern])}
        rows = np.array([*(old.get(name, -1) for name in names), len(old)])  # Unknown is last.
        for name in filter(re.compile(pattern).search, fresh.keys() & params.keys()):
            axis, known = (-1, rows >= 0) if "_head." in name else (0, rows[:, None] >= 0)
            params[name] = np.where(known, params[name].take(rows, axis), fresh[name])

    past = run.provenance()
    params = {name: params.get(name, value) for name, value in fresh.items()}
    return Start(params, _origins(config.init_from, past), past.seen_videos)
