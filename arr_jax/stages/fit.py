"""The stage that trains ARR on labelled windows (section 4.2)."""

import functools
import logging

import jax

from arr_jax.config.experiment import FitSpec
from arr_jax.data.packing import PackedWindows
from arr_jax.data.windows import Windows
from arr_jax.models import ARR, abstract
from arr_jax.runs import Checkpoints, Weights
from arr_jax.runs.resuming import optimise
from arr_jax.training.loop import Hooks
from arr_jax.training.objectives import joint_loss

logger = logging.getLogger(__name__)


def examples(spec: FitSpec, windows: Windows) -> Windows | PackedWindows:
    """One window an example, unless neighbouring windows share their clips."""
    shared = spec.shared_clips
    return PackedWindows(windows, shared, spec.plan.seed) if shared else windows


def fit(
    spec: FitSpec, checkpoints: Checkpoints, windows: Windows, weights: Weights, hooks: Hooks
) -> None:
    """Trains to the last step, from the starting `weights` or from those of the last checkpoint."""
    input = windows.input
    model = abstract(ARR, spec.model, input.encoder, windows.data.vocabulary)
    size = f"{sum(x.size for x in weights.split(model)[0].values()):,}"
    where = f"{model.dtype} on {jax.device_count()} × {jax.devices()[0].device_kind}"
    logger.info("Training %s weights on %d targets, in %s.", size, len(windows), where)
    loss = functools.partial(joint_loss, last_only=spec.last_only)
    optimise(model, loss, weights, examples(spec, windows), spec.plan, checkpoints, hooks, input)
