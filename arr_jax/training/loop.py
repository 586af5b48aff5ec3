"""The training loop. It serves any objective."""

import contextlib
import dataclasses
import logging
import math
import time
from collections.abc import Callable, Generator, Iterator
from typing import Any

import jax
import numpy as np
import optax
from flax import nnx
from tqdm.auto import tqdm

from arr_jax.errors import UserError
from arr_jax.models.params import Params
from arr_jax.parallel import hosts
from arr_jax.parallel.devices import Layout, release_memory
from arr_jax.training import interrupts
from arr_jax.training.checkpoints import Checkpoints, Totals
from arr_jax.training.logs import TrainingLog
from arr_jax.training.objectives import Objective
from arr_jax.training.optimizer import adam, warmup_cosine
from arr_jax.training.step import TrainState, make_step

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Plan:
    stage: str  # Its name, which is also its section of the config.
    steps: int
    learning_rate: float
    warmup: float
    weight_decay: float
    seed: int
    log_every: int
    checkpoint_every: int

    @property
    def schedule(self) -> optax.Schedule:
        return warmup_cosine(self.learning_rate, self.steps, self.warmup)

    @property
    def optimizer(self) -> optax.GradientTransformation:
        return adam(self.schedule, self.weight_decay)


def run(
    model: nnx.Module,
    objective: Objective,
    trained: Params,
    frozen: Params,
    batches: Callable[[range], Generator[Any]],
    plan: Plan,
    layout: Layout,
    checkpoints: Checkpoints,
) -> Params:
    """Trains to the end of the plan, and returns the `trained` weights. It uses up those given.

    Where there is a checkpoint it goes on from that, and needs only their shapes.
    """
    optimizer = plan.optimizer
    if checkpoints.exist():
        like = jax.eval_shape(lambda params: TrainState.create(params, optimizer), trained)
        state, totals = checkpoints.load_state(like)
        logger.info("Resuming after step %d.", state.step)
    else:
        state, totals = TrainState.create(trained, optimizer), Totals()
    state = layout.put_params(state)
    step = make_step(model, objective, optimizer, layout)
    done = int(state.step)
    with (
        contextlib.closing(batches(range(done, plan.steps))) as upcoming,
        contextlib.closing(TrainingLog(checkpoints.root, plan.schedule, done))
        if hosts.is_main()
        else contextlib.nullcontext() as log,
    ):
        state = _steps(step, state, frozen, upcoming, plan, layout, totals, checkpoints, log)
    return layout.gather(state.params)


def _steps(
    jitted: jax.stages.Wrapped,
    state: TrainState,
    frozen: Params,
    batches: Iterator[Any],
    plan: Plan,
    layout: Layout,
    totals: Totals,
    checkpoints: Checkpoints,
    log: TrainingLog | None,
) -> TrainState:
    done, origin = int(state.step), time.monotonic() - totals.seconds
    batches = map(layout.put_batch, batches)
    batch, seed = next(batches, None), np.uint32(plan.seed)
    if batch is None:
        return state
    step_fn = jitted.lower(state, frozen, batch, seed).compile()
    release_memory()
    with (
        tqdm(desc=plan.stage, initial=done, total=plan.steps, unit="step", mininterval=1) as bar,
        interrupts.deferred() as interrupted,
    ):
        for step in range(done + 1, plan.steps + 1):
            state, pending = step_fn(state, frozen, batch, seed)
            batch = next(batches, None)  # It travels to the devices while they compute.
            metrics = {name: float(value) for name, value in jax.device_get(pending).items()}
            if not all(map(math.isfinite, metrics.values())):
                raise UserError(
                    f"the loss or its gradient is not finite at step {step}, so that step was not "
                    f"saved. Try a lower {plan.stage}.learning_rate, or model.dtype=float32."
                )

            seconds = round(time.monotonic() - origin, 3)
            totals = Totals(seconds, totals.targets + int(metrics.pop("targets")))
            bar.set_postfix(loss=f"{metrics['loss']:.3f}", refresh=False)
            bar.update()
            last = step == plan.steps
            if log and (last or step % plan.log_every == 0):
                log.write(step, metrics, totals)
            stops = hosts.any_host(interrupted.is_set())
            if last or stops or step % plan.checkpoint_every == 0:
                checkpoints.save(layout.gather(state), totals)
            if stops or (last and hosts.any_host(interrupted.is_set())):
                raise KeyboardInterrupt
    return state
