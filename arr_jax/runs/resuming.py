"""Runs the training loop in a workdir: with its log and checkpoints, from wherever it stopped."""

import contextlib
import logging
import math
from typing import Any

import jax
import numpy as np
from flax import nnx

from arr_jax.config.experiment import Plan
from arr_jax.data import pipeline
from arr_jax.data.inputs import Input
from arr_jax.models import compress
from arr_jax.parallel import hosts
from arr_jax.runs.checkpoints import Checkpoints
from arr_jax.runs.weights import Weights
from arr_jax.training import loop
from arr_jax.training.logs import TrainingLog
from arr_jax.training.objectives import Objective
from arr_jax.training.optimizer import adam, warmup_cosine
from arr_jax.training.step import TrainState, make_step
from arr_jax.training.validation import EarlyStopping

logger = logging.getLogger(__name__)


def optimise(
    model: nnx.Module,
    objective: Objective,
    weights: Weights,
    examples: pipeline.Examples,
    plan: Plan,
    checkpoints: Checkpoints,
    hooks: loop.Hooks = (),
    input: Input | None = None,  # What the examples read, if that may be costly.
    stopping: EarlyStopping | None = None,
) -> None:
    """Trains to the end of the plan, and leaves the result in `checkpoints`.

    `weights` are the last checkpoint's, if there is one. It empties them, to free their memory.
    With `stopping`, the last checkpoint has the weights that validated best. Until then, those
    are saved beside the optimiser's state.
    """
    steps, done = plan.total_steps(examples.count), checkpoints.latest_step
    if checkpoints.has_finished(steps):
        return
    threads, at_once = (input.threads, input.examples_at_once) if input else (1, None)
    size, layout = plan.batching.size, plan.batching.layout(at_once)
    schedule = warmup_cosine(plan.learning_rate, steps, plan.warmup)
    optimizer = adam(schedule, plan.weight_decay)
    trained, frozen = weights.split(model)
    weights.params.clear()
    frozen = layout.put_params(compress(model, frozen))
    best = jax.device_get(trained) if stopping else {}
    if done:
        logger.info("Resuming after step %d.", done)
        like = jax.eval_shape(optimizer.init, trained)
        moments, totals = checkpoints.optimizer_state((like, best) if stopping else like)
        if stopping:
            moments, best = moments
            stopping.best_step, stopping.best_loss = totals.pop("best") or (0, math.inf)
    else:
        moments, totals = optimizer.init(trained), {}
    state = layout.put_params(TrainState(jax.numpy.int32(done), trained, moments))
    del trained, moments

    def save(now: loop.Progress) -> None:
        if stopping and stopping.best_step == now.step:
            best.update(jax.tree.map(np.array, layout.gather(now.state.params)))
        if not (now.is_stopping or now.is_last or now.step % plan.checkpoint_every == 0):
            return
        _, params, moments = layout.gather(now.state)
        notes: dict[str, Any] = now.totals._asdict()
        if stopping and now.is_last:
            params, notes["kept_step"] = best, stopping.best_step
        elif stopping:
            moments = moments, best
            notes["best"] = stopping.best_step and (stopping.best_step, stopping.best_loss)
        checkpoints.save(now.step, params, moments, notes)

    with contextlib.ExitStack() as stack:
        left, slots = range(done, steps), layout.slots(size)
        upcoming = pipeline.training_batches(examples, size, left, plan.seed, threads, slots)
        batches = map(layout.put_batch, stack.enter_context(contextlib.closing(upcoming)))
        hooks = [*hooks, save]
        if hosts.is_main():
            log = TrainingLog(checkpoints.root, schedule, plan.log_every, resumed_at=done)
            hooks.insert(0, stack.enter_context(contextlib.closing(log)))
        step, so_far = make_step(model, objective, optimizer, layout), loop.Totals(**totals)
        loop.run(
            step, state, frozen, batches, plan.stage, steps, plan.seed, so_far, hooks, stopping
        )
