"""A run's weights: where they start, which of them train, and how they come back from a workdir."""

import dataclasses

import jax
import numpy as np
from flax import nnx
from ml_collections import ConfigDict

from arr_jax import build
from arr_jax.config import reads_pixels
from arr_jax.data.dataset import Dataset
from arr_jax.data.segments import Vocabulary
from arr_jax.devices import Layout
from arr_jax.errors import UserError
from arr_jax.models import aim, aim_weights
from arr_jax.models.arr import ARR
from arr_jax.models.params import Params, get_params
from arr_jax.workdir import Workdir

_DECODER_KEYS = [f"model.decoder.{key}" for key in ("width", "depth", "heads", "max_positions")]
_AIM_KEYS = [
    *(f"model.encoder.{key}" for key in ("width", "depth", "heads", "patch_size")),
    *(f"model.encoder.{key}" for key in ("adapter_ratio", "adapter_scale")),
    "data.crop_size",
]


@dataclasses.dataclass(frozen=True)
class Start:
    params: Params
    origin: dict[str, str]  # Of the "encoder" and the "decoder", in words.
    seen_videos: list[str]  # Those that earlier runs trained these weights on.


def starting_weights(config: ConfigDict, model: ARR, data: Dataset) -> Start:
    """Random weights, overlaid with those of `init_from` or else `model.encoder.weights`."""
    params = get_params(ARR(model.config, rngs=nnx.Rngs(config.seed)))
    origin, seen = {"encoder": "random", "decoder": "random"}, set()
    if config.init_from:
        run = Workdir(config.init_from)
        params, past = _from_run(run, config, params, data.vocabulary), run.provenance()
        origin = {
            part: f"the run {config.init_from}, which started from {start}"
            for part, start in past.started_from.items()
        }
        seen = {*past.videos, *past.inherited_videos}
    elif reads_pixels(config) and (source := config.model.encoder.weights):
        kind, imported = aim_weights.import_weights(model.encoder, source)
        params |= {f"encoder.{name}": value for name, value in imported.items()}
        origin["encoder"] = f"{kind} ({source})"
    if config.data.input == "features":
        makers = [f" of {manifest.encoder}" for manifest in data.manifests()]
        origin["encoder"] = f"stored features{' and'.join(makers)}"
        seen.update(*(manifest.trained_on for manifest in data.manifests()))
    return Start(params, origin, sorted(seen))


def split_frozen(config: ConfigDict, params: Params) -> tuple[Params, Params]:
    """The weights that train, and those that are frozen."""

    def trains(name: str) -> bool:
        part, _, within = name.partition(".")
        scope = config.model.encoder.trains if part == "encoder" and reads_pixels(config) else "all"
        return scope == "all" or (scope == "adapters" and aim.is_adaptation(within))

    trained = {name: value for name, value in params.items() if trains(name)}
    return trained, {name: value for name, value in params.items() if name not in trained}


def place_frozen(frozen: Params, model: ARR, layout: Layout) -> Params:
    """Puts frozen weights on the devices, their matrices cast once rather than in every step."""
    matrices = {k: v.astype(model.config.dtype) for k, v in frozen.items() if k.endswith("kernel")}
    return jax.device_put(frozen | matrices, layout.replicated)


def stored_weights(run: Workdir, sharding: jax.sharding.Sharding) -> tuple[Params, Params]:
    """The trained weights of a run's last checkpoint, and its frozen weights."""
    config = run.config()
    trained, frozen = split_frozen(config, get_params(build.model(config, run.vocabulary())))
    stored = run.checkpoints
    return stored.load_trained(trained, sharding), stored.load_frozen(frozen, sharding)


def _from_run(run: Workdir, config: ConfigDict, fresh: Params, vocabulary: Vocabulary) -> Params:
    """Another run's encoder and decoder, and its weights for the classes whose names match."""
    run.require_checkpoint()
    theirs = run.config()
    both_read_pixels = reads_pixels(config) and reads_pixels(theirs)
    keys = _DECODER_KEYS + (_AIM_KEYS if both_read_pixels else ["data.input"])
    keys += ["model.encoder.width"] if config.data.input == "features" else []
    if unlike := [f"{key}={theirs[key]}" for key in keys if theirs[key] != config[key]]:
        raise UserError(f"init_from needs the same model as {run.path}. Set {', '.join(unlike)}.")
    trained, frozen = stored_weights(run, build.layout(config).replicated)
    params = jax.device_get(trained | frozen)

    if (name := "encoder.temporal_embedding") in params:
        params[name] = aim_weights.resample_frames(params[name], config.data.frames_per_clip)

    old = run.vocabulary()
    old_class = {action: i for i, action in enumerate(old.actions)}
    rows = np.array([*(old_class.get(action, -1) for action in vocabulary.actions), old.unknown])
    for name in fresh:
        if name.partition(".")[0].endswith("_head"):
            params[name] = np.where(rows >= 0, params[name][..., rows], fresh[name])
        elif name == "encoder.table":
            params[name] = np.where(rows[:, None] >= 0, params[name][rows], fresh[name])
    return params
