"""The stage that pre-trains the decoder on unlabelled video (section 3.4)."""

import logging
from typing import Any

import numpy as np
from flax import nnx

from arr_jax.config.experiment import PretrainSpec
from arr_jax.data import footage
from arr_jax.data.footage import Corpus, StepWindows
from arr_jax.data.inputs import FeatureInput
from arr_jax.data.splits import hold_out
from arr_jax.errors import UserError
from arr_jax.evaluation.feature_errors import feature_errors
from arr_jax.models import abstract, get_params
from arr_jax.models.next_feature import NextFeature
from arr_jax.runs import Pretraining, Weights
from arr_jax.runs.resuming import optimise
from arr_jax.training.loop import Hooks
from arr_jax.training.objectives import next_feature_loss

logger = logging.getLogger(__name__)

_HELD_OUT_SHARE = 0.05
_WINDOWS_MEASURED = 4096  # The most windows that give the features' mean, or the held-out errors.


class TooShortError(UserError):
    """No video holds a whole window."""


def pretrain(
    spec: PretrainSpec,
    folder: Pretraining,
    corpus: Corpus,
    input: FeatureInput,
    start: Weights,
    hooks: Hooks,
) -> None:
    """Trains `start`'s decoder to the last step, or resumes, and saves the held-out errors."""
    training, held_out, counts = _windows(spec, folder, corpus, input)
    model, checkpoints = abstract(NextFeature, spec.model, input.encoder.width), folder.checkpoints
    if checkpoints.exist():
        weights = checkpoints.restore()
    else:
        weights = _first_weights(model, start, training)
        checkpoints.save_frozen(weights.split(model)[1])
    optimise(model, next_feature_loss, weights, training, spec.plan, checkpoints, hooks)

    layout = spec.plan.batching.layout(local=True)
    params = layout.put_params(checkpoints.restore().of(model))
    errors = feature_errors(model, params, held_out.sample(_WINDOWS_MEASURED), layout)
    about = {"step": checkpoints.latest_step, "encoder": start.origin["encoder"]}
    folder.write(folder.results, errors | counts | about)


def _first_weights(model: nnx.Module, start: Weights, training: StepWindows) -> Weights:
    """ARR's starting decoder, the features' statistics, and zeros for the head that ARR lacks."""
    sample = np.array(list(training.sample(_WINDOWS_MEASURED)))
    mean = sample.mean(axis=(0, 1), dtype=np.float64).astype(np.float32)
    spread = np.asarray(np.std(sample - mean))
    known = start.params | {"feature_mean": mean, "feature_spread": spread}
    like = get_params(model).items()
    return Weights({name: known.get(name, np.zeros(x.shape, x.dtype)) for name, x in like})


def _windows(
    spec: PretrainSpec, folder: Pretraining, corpus: Corpus, input: FeatureInput
) -> tuple[StepWindows, StepWindows, dict[str, Any]]:
    """The training windows, the held-out windows and the videos' counts. Records which are used."""
    videos = {key: corpus.videos[key] for key in sorted(input.videos)}
    ends = {key: footage.window_ends(input, key, x, spec.interval) for key, x in videos.items()}
    span, skipped = (spec.sampling.num_clips - 1) * spec.sampling.clip_seconds, corpus.skipped
    for key in [key for key, times in ends.items() if not len(times)]:
        skipped[str(corpus.paths[key])] = f"it is too short for a window of {span:g} s."
        del ends[key]
    folder.write(folder.skipped, skipped)
    if not ends:
        raise TooShortError(
            f"no video can give pre-training a window of {span:g} s, and {folder.skipped} says "
            "why. Add longer ones to pretrain.videos, or lower data.num_clips."
        )

    held = hold_out({key: corpus.groups[key] for key in ends}, "pretrain", _HELD_OUT_SHARE)
    kept = [key for key in ends if key not in held]
    listed = f" {folder.skipped} lists the {len(skipped)} skipped." if skipped else ""
    logger.info("Pre-training on %d videos, and testing on %d.%s", len(kept), len(held), listed)
    folder.record([corpus.videos[key] for key in kept])
    training, held_out = (StepWindows(input, {k: ends[k] for k in x}) for x in (kept, sorted(held)))
    counts = {"videos": len(kept), "held_out_videos": len(held), "skipped": len(skipped)}
    return training, held_out, counts
