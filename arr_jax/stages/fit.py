"""The stage that trains ARR on labelled windows (section 4.2), or at every moment."""

import dataclasses
import functools
import logging
from collections.abc import Callable

import jax
import numpy as np

from arr_jax.config.experiment import FitSpec
from arr_jax.data import stretches
from arr_jax.data.inputs import FeatureInput
from arr_jax.data.packing import PackedWindows
from arr_jax.data.pipeline import Examples
from arr_jax.data.stretches import Stretches
from arr_jax.data.windows import Windows
from arr_jax.evaluation import evaluator
from arr_jax.models import ARR, Params, abstract, build_model
from arr_jax.runs import Checkpoints, Weights
from arr_jax.runs.resuming import optimise
from arr_jax.training.loop import Hooks
from arr_jax.training.objectives import Objective, joint_loss, timeline_loss
from arr_jax.training.validation import EarlyStopping

logger = logging.getLogger(__name__)

_LEAST_SCALE = 0.01  # Of the features' mean spread.


def examples(spec: FitSpec, windows: Windows) -> Examples:
    """One window an example, unless neighbouring windows share their clips or all moments count."""
    if spec.timeline:
        learned = set(windows.videos) - set(validation(spec, windows).videos)
        return Stretches(windows.within(learned), training=True, overlaps=spec.overlaps)
    shared = spec.shared_clips
    return PackedWindows(windows, shared, spec.plan.seed) if shared else windows


def validation(spec: FitSpec, windows: Windows) -> Windows:
    """The training windows, within the videos that are held out of training to validate on."""
    share = spec.timeline.validation if spec.timeline else 0
    return windows.within(windows.data.validation_videos(share) if share else ())


def standardising(weights: Weights, windows: Windows) -> Weights:
    """The weights with the mean and the spread of any stored features that the windows read."""
    if not isinstance(input := windows.input, FeatureInput):
        return weights
    count, total, squares = 0, np.zeros(input.encoder.width), np.zeros(input.encoder.width)
    for video in windows.videos:
        times = stretches.moments(windows.data, video)
        x = input.vectors(video, times[input.is_observed(video, times)]).astype(float)
        count, total, squares = count + len(x), total + x.sum(axis=0), squares + (x**2).sum(axis=0)
    mean = total / max(count, 1)
    spread = np.sqrt(np.maximum(squares / max(count, 1) - mean**2, 0))
    # A value that hardly varies in training would otherwise swamp the rest once it does.
    scale = np.maximum(spread, _LEAST_SCALE * spread.mean() or 1)
    measured = {"feature_mean": np.float32(mean), "feature_scale": np.float32(scale)}
    return dataclasses.replace(weights, params=weights.params | measured)


def fit(
    spec: FitSpec, checkpoints: Checkpoints, windows: Windows, weights: Weights, hooks: Hooks
) -> None:
    """Trains to the last step, from the starting `weights` or from those of the last checkpoint."""
    input = windows.input
    model = abstract(build_model, spec.model, input.encoder, windows.data.vocabulary)
    size = f"{sum(x.size for x in weights.split(model)[0].values()):,}"
    where = f"{model.dtype} on {jax.device_count()} × {jax.devices()[0].device_kind}"
    what = (
        f"every moment of {len(windows.videos)} videos"
        if spec.timeline
        else f"{len(windows)} targets"
    )
    logger.info("Training %s weights on %s, in %s.", size, what, where)
    loss: Objective = functools.partial(joint_loss, last_only=spec.last_only)
    stopping = None
    if spec.timeline:
        loss = timeline_loss
        if (held := validation(spec, windows)).videos:
            logger.info("Validating on %d of them, which do not train.", len(held.videos))
            stopping = EarlyStopping(_validator(spec, model, held), spec.timeline.patience)
    learned = examples(spec, windows)
    optimise(model, loss, weights, learned, spec.plan, checkpoints, hooks, input, stopping)


def _validator(spec: FitSpec, model: ARR, windows: Windows) -> Callable[[Params], dict[str, float]]:
    """A function from weights to each loss's mean over the moments of the windows' videos."""
    held = Stretches(windows, training=False, overlaps=spec.overlaps)
    loss = functools.partial(timeline_loss, key=None)
    losses = evaluator.over_examples(loss, model, spec.plan.batching, held, windows.input)

    def measure(params: Params) -> dict[str, float]:
        sums, count = jax.tree.map(lambda *x: float(np.sum(x)), *losses(params))
        return {f"validation_{name}": total / count for name, total in sums.items()}

    return measure
