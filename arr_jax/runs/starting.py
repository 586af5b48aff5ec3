"""The weights of a run's first step: random, pretrained, or taken from another run."""

from collections.abc import Sequence

import numpy as np
from flax import nnx

from arr_jax.config.defaults import is_timeline, reads_pixels
from arr_jax.config.experiment import StartSpec
from arr_jax.data import footage
from arr_jax.data.dataset import Dataset
from arr_jax.data.inputs import Input
from arr_jax.data.recordings import recognise
from arr_jax.errors import UserError
from arr_jax.models import (
    ARR,
    BACKBONES,
    ARRConfig,
    Params,
    build_encoder,
    build_model,
    get_params,
    variables,
)
from arr_jax.models.importers import hub
from arr_jax.runs.weights import Weights, fit_frames
from arr_jax.runs.workdir import Workdir
from arr_jax.vocabulary import Vocabulary

_WIDTH = "model.encoder.width"
_DECODER_KEYS = [f"model.decoder.{k}" for k in ("kind", "width", "depth", "heads", "max_positions")]
_BACKBONE_KEYS = [
    *(f"model.encoder.{key}" for key in ("kind", "width", "depth", "heads", "patch_size")),
    *("model.encoder.adapter_ratio", "model.encoder.adapter_scale", "data.crop_size"),
]


def starting_weights(spec: StartSpec, config: ARRConfig, data: Dataset) -> Weights:
    """Random weights, overlaid with those of `init_from`, or else with each part's source."""
    model = build_model(config, data.input.encoder, data.vocabulary, rngs=nnx.Rngs(spec.seed))
    if spec.init_from:
        return _with_features(_from_run(spec, model, data), data.input)
    start = Weights(get_params(model), {"encoder": "random", "decoder": "random"})
    start = _with_encoder(start, spec, spec.encoder, model.encoder, data.input)
    if not spec.decoder:
        return start
    if (run := Workdir(spec.decoder)).is_run:
        return with_pretrained(start, spec, run, data)
    title, params = hub.import_gpt2(model.decoder, config.decoder, spec.decoder)
    return start.with_part("decoder", params, f"{title} ({spec.decoder})")


def starting_encoder(spec: StartSpec, input: Input, run: str = "") -> Weights:
    """The starting weights of the encoder alone, or those that a trained `run` ended with."""
    encoder = build_encoder(input.encoder, "float32", rngs=nnx.Rngs(spec.seed))
    start = Weights({}).with_part("encoder", get_params(encoder), "random")
    return _with_encoder(start, spec, run or spec.init_from or spec.encoder, encoder, input)


def for_adapting(model: ARR, start: Weights, seed: int) -> Weights:
    """A fresh `model`'s weights, around the encoder of `start`."""
    encoder = start.part("encoder")
    if start.origin["encoder"] == "random" and "temporal_embedding" in encoder:
        # From zeros, an encoder cannot tell the order of frames, and is slow to learn motion.
        drawn = np.random.default_rng(seed).normal(0, 0.3, encoder["temporal_embedding"].shape)
        encoder["temporal_embedding"] = drawn.astype(np.float32)
    return Weights(get_params(model)).with_part("encoder", encoder, start.origin["encoder"])


def with_pretrained(start: Weights, spec: StartSpec, run: Workdir, data: Dataset) -> Weights:
    """Takes the decoder that `run` pre-trained, unless that has seen what this run holds out."""
    metrics = run.pretraining.metrics()
    if metrics is None:
        raise UserError(
            f"{run} has no pre-trained decoder. Run pretrain there, or give the run as "
            "init_from to take its trained model."
        )
    _require_alike(run, spec, data.input, [*_DECODER_KEYS, _WIDTH], "model.decoder.weights")
    seen = run.pretraining.seen()
    if leaked := footage.leaked(seen, data):
        raise UserError(
            f"{run} was pre-trained on {leaked[0]}, which this run holds out. "
            'Set model.decoder.weights to "", and this run will pre-train without it.'
        )
    theirs = run.pretraining.checkpoints.restore().params
    origin = f"pre-training on {metrics['videos']} videos, with features of {metrics['encoder']}"
    recordings = {video.recording for video in seen}
    ours = recognise(recordings, data.recordings.values()).values()  # It holds out none of these.
    return Weights(
        {name: theirs.get(name, value) for name, value in start.params.items()},
        {**start.origin, "decoder": origin},
        start.seen_videos | recordings.difference(*ours),
    )


def _with_encoder(
    start: Weights, spec: StartSpec, source: str, encoder: nnx.Module | None, input: Input
) -> Weights:
    entry = BACKBONES.get(input.encoder.kind)
    if not (entry and source):
        return _with_features(start, input)
    run = Workdir(source)
    if not (run.is_run or spec.init_from):
        source = entry.checkpoint if source == "usual" else source
        title, params = entry.import_weights(encoder, source)
        return start.with_part("encoder", params, f"{title} ({source})")
    run.require_trained()
    if not reads_pixels(run.settings()):
        raise UserError(f"{run} has no encoder of pixels. Change model.encoder.weights.")
    _require_alike(run, spec, input, _BACKBONE_KEYS, "model.encoder.weights")
    theirs = _inherited(run, source, encoder)
    origin = theirs.origin["encoder"]
    return start.with_part("encoder", theirs.part("encoder"), origin, theirs.seen_videos)


def _with_features(start: Weights, input: Input) -> Weights:
    """For stored features, records the encoder that made them and the videos that it saw."""
    seen = frozenset(video for manifest in input.manifests for video in manifest.trained_on)
    return start.with_part("encoder", {}, input.origin, seen) if input.origin else start


def _from_run(spec: StartSpec, model: ARR, data: Dataset) -> Weights:
    """Another run's encoder and decoder, and its weights for the classes whose names match."""
    run, input = Workdir(spec.init_from), data.input
    run.require_trained()
    keys = [*_DECODER_KEYS, "model.tied_actions", *([_WIDTH] if input.origin else [])]
    keys += ["train.moments"]
    if is_timeline(spec.settings) and is_timeline(run.settings()):
        keys += ["data.horizons", "timeline.memory_seconds", "data.clip_seconds"]
        keys += [] if spec.settings["data.clip_seconds"] else ["data.anticipation_time"]
    have_backbones = input.encoder.kind in BACKBONES and reads_pixels(run.settings())
    keys += _BACKBONE_KEYS if have_backbones else ["data.input"]
    _require_alike(run, spec, input, keys, "init_from")
    theirs = _inherited(run, spec.init_from, model.encoder)

    old, new = _class_names(run.vocabulary()), _class_names(data.vocabulary)
    params: Params = {}
    for name, variable in variables(model).items():
        fresh = variable.get_value()
        params[name] = theirs.params.get(name, fresh)
        if name in theirs.params and (by_class := variable.get_metadata().get("class_axis")):
            level, axis = by_class
            places = {label: i for i, label in enumerate(old[level])}
            rows = np.array([*(places.get(x, -1) for x in new[level]), len(places)])  # And unknown.
            is_known = (rows if axis == -1 else rows[:, None]) >= 0
            params[name] = np.where(is_known, params[name].take(rows, axis), fresh)
    return Weights(params, theirs.origin, theirs.seen_videos)


def _inherited(run: Workdir, name: str, encoder: nnx.Module | None) -> Weights:
    """A run's weights as another run's source, fitted to the clips of that run's `encoder`."""
    theirs = run.restore()
    origin = {part: f"the run {name}, which started from {x}" for part, x in theirs.origin.items()}
    weights = Weights(theirs.params, origin, theirs.seen_videos)
    fitted = fit_frames(theirs.part("encoder"), encoder)
    return weights.with_part("encoder", fitted, origin["encoder"])


def _class_names(vocabulary: Vocabulary) -> list[Sequence[str]]:
    """The classes of each level that `layers.by_class` can mark: actions, then their parts."""
    return [vocabulary.actions, *(sorted(set(names)) for names in vocabulary.parts)]


def _require_alike(run: Workdir, spec: StartSpec, input: Input, keys: list[str], use: str) -> None:
    theirs, ours = run.settings(), {**spec.settings, _WIDTH: input.encoder.width}
    if unlike := [f"{key}={_as_typed(theirs[key])}" for key in keys if theirs[key] != ours[key]]:
        raise UserError(f"{use} needs the same model as {run}. Set {', '.join(unlike)}.")


def _as_typed(value: object) -> str:
    return ",".join(map(str, value)) if isinstance(value, tuple) else str(value)
