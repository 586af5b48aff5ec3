"""Runs the training loop in a workdir: with its log and checkpoints, from wherever it stopped."""

import contextlib
import logging
from typing import Any

import jax
import numpy as np
from flax import nnx

from arr_jax.config.experiment import Plan
from arr_jax.data import pipeline
from arr_jax.data.inputs import Input
from arr_jax.models import compress
from arr_jax.parallel import devices, hosts
from arr_jax.parallel.layout import Layout
from arr_jax.runs.checkpoints import Checkpoints
from arr_jax.runs.keeping import Keeper
from arr_jax.runs.weights import Weights
from arr_jax.training import loop
from arr_jax.training.logs import TrainingLog
from arr_jax.training.objectives import Objective
from arr_jax.training.optimizer import adam, averaging, warmup_cosine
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
    """
    steps, done = plan.total_steps(examples.count), checkpoints.latest_step
    if checkpoints.has_finished(steps):
        return
    if done:
        logger.info("Resuming after step %d.", done)
    threads, at_once = (input.threads, input.examples_at_once) if input else (1, None)
    size, layout, seed = plan.batching.size, plan.batching.layout(at_once), np.uint32(plan.seed)
    schedule = warmup_cosine(plan.learning_rate, steps, plan.warmup)
    optimizer = adam(schedule, plan.weight_decay)
    optimizer = averaging(optimizer, steps) if stopping else optimizer
    trained, frozen = weights.split(model)
    weights.params.clear()
    frozen = layout.put_params(compress(model, frozen))
    keeper = Keeper(checkpoints, layout, frozen, steps, plan.checkpoint_every, stopping)
    state, totals = keeper.resume(trained, optimizer)
    del trained

    step, example = make_step(model, objective, optimizer, layout), pipeline.padding(examples)

    def lower(layout: Layout) -> jax.stages.Lowered:
        return step.lower(state, frozen, layout.abstract_batch(example, size), seed)

    layout = plan.batching.fitted(layout, lower)
    compiled = lower(layout).compile()
    devices.release_memory()
    _announce(layout, size)

    with contextlib.ExitStack() as stack:
        left, slots = range(done, steps), layout.slots(size)
        upcoming = pipeline.training_batches(examples, size, left, plan.seed, threads, slots)
        batches = map(layout.put_batch, stack.enter_context(contextlib.closing(upcoming)))
        if hosts.is_main():
            rates = np.asarray(schedule(np.arange(steps)))  # Later, it would queue behind a step.
            log = TrainingLog(checkpoints.root, rates, plan.log_every, resumed_at=done)
            hooks = [stack.enter_context(contextlib.closing(log)), *hooks]
        stack.callback(checkpoints.wait)

        def train(state: TrainState, batch: Any) -> tuple[TrainState, loop.Pending]:
            return compiled(state, frozen, batch, seed)

        loop.run(train, state, batches, plan.stage, steps, totals, hooks, keeper)


def _announce(layout: Layout, batch_size: int) -> None:
    if not devices.on_cpu():
        logger.info("Each device takes %d of a batch's examples at once.", layout.per_device)
    if idle := layout.idle_devices(batch_size):
        logger.warning(
            "%d of the %d devices compute only padding. Make the batch size a multiple of %d.",
            *(idle, layout.mesh.size, layout.mesh.size),
        )
