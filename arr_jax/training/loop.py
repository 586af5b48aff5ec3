"""The training loop. It serves any objective."""

import dataclasses
import math
import time
from collections.abc import Callable, Iterable
from typing import Any

import jax
from jaxtyping import Array
from tqdm.auto import tqdm

from arr_jax.errors import UserError
from arr_jax.models.params import Params
from arr_jax.training.checkpoints import Checkpoints, Totals
from arr_jax.training.logs import TrainingLog
from arr_jax.training.step import TrainState


@dataclasses.dataclass(frozen=True)
class Plan:
    steps: int
    log_every: int
    checkpoint_every: int


def run(
    step_fn: Callable[[TrainState, Params, Any], tuple[TrainState, dict[str, Array]]],
    state: TrainState,
    frozen: Params,
    batches: Iterable[Any],
    plan: Plan,
    totals: Totals,
    checkpoints: Checkpoints,
    log: TrainingLog,
) -> None:
    """Trains from `state` to the end of the plan, and leaves the result in `checkpoints`."""
    done, origin = int(state.step), time.monotonic() - totals.seconds
    batches = iter(batches)
    batch = next(batches)
    with tqdm(desc="train", initial=done, total=plan.steps, unit="step", mininterval=1) as bar:
        for step in range(done + 1, plan.steps + 1):
            state, pending = step_fn(state, frozen, batch)
            last = step == plan.steps
            if not last:
                batch = next(batches)  # It travels to the devices while they compute.
            metrics = {name: float(value) for name, value in jax.device_get(pending).items()}
            if not all(map(math.isfinite, metrics.values())):
                raise UserError(
                    f"the loss or its gradient is not finite at step {step}, so that step was not "
                    "saved. Try a lower train.learning_rate, or model.dtype=float32."
                )

            seconds = round(time.monotonic() - origin, 3)
            totals = Totals(seconds, totals.targets + int(metrics.pop("targets")))
            bar.set_postfix(loss=f"{metrics['loss']:.3f}", refresh=False)
            bar.update()
            if last or step % plan.log_every == 0:
                log.write(step, metrics, totals)
            if last or step % plan.checkpoint_every == 0:
                checkpoints.save(state, totals)
