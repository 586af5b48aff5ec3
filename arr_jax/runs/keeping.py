"""When a stage validates and saves, and which weights it ends with."""

import math
from typing import Any

import jax
import numpy as np
import optax

from arr_jax.models import Params
from arr_jax.parallel import devices
from arr_jax.parallel.layout import Layout
from arr_jax.runs.checkpoints import Checkpoints
from arr_jax.training.loop import Progress, Totals
from arr_jax.training.step import TrainState
from arr_jax.training.validation import EarlyStopping


class Keeper:
    """Saves `every` so many steps, while training goes on.

    With `stopping`, the optimiser must be `averaging`, and the last checkpoint has the average
    that validated best. Until then, that is saved beside the optimiser's state.
    """

    def __init__(
        self,
        checkpoints: Checkpoints,
        layout: Layout,
        frozen: Params,
        steps: int,
        every: int,
        stopping: EarlyStopping | None = None,
    ) -> None:
        self._checkpoints, self._layout, self._frozen = checkpoints, layout, frozen
        self._steps, self._every, self._stopping = steps, every, stopping
        self._best: Params = {}
        self._lent: TrainState | None = None  # What the last save in the background was given.

    def resume(
        self, trained: Params, optimizer: optax.GradientTransformation
    ) -> tuple[TrainState, Totals]:
        """The state and the totals after the last checkpoint, whose weights are `trained`."""
        done, stopping = self._checkpoints.latest_step, self._stopping
        self._best = jax.device_get(trained) if stopping else {}
        if not done:
            return self._layout.put_params(TrainState.create(trained, optimizer)), Totals()
        like = jax.eval_shape(optimizer.init, trained)
        moments, notes = self._checkpoints.optimizer_state((like, self._best) if stopping else like)
        if stopping:
            moments, self._best = moments
            stopping.best_step, stopping.best_loss = notes.pop("best") or (0, math.inf)
        state = TrainState(jax.numpy.int32(done), trained, moments)
        return self._layout.put_params(state), Totals(**notes)

    def is_due(self, step: int) -> bool:
        return step % self._every == 0 or self._validates(step) or self.is_last(step)

    def validate(self, step: int, state: TrainState) -> dict[str, float]:
        if not (self._stopping and self._validates(step)):
            return {}
        average = optax.tree.get(state.optimizer, "weights")
        metrics = self._stopping.check(step, average | self._frozen)
        if self._stopping.best_step == step:
            self._best = self._copy(average)
        return metrics

    def is_last(self, step: int) -> bool:
        has_peaked = self._stopping is not None and self._stopping.is_exhausted(step, self._steps)
        return step == self._steps or has_peaked

    def keep(self, progress: Progress, state: TrainState, is_stopping: bool) -> None:
        goes_on, stopping = not (is_stopping or progress.is_last), self._stopping
        if goes_on and progress.step % self._every:
            return
        self._checkpoints.wait()
        if goes_on:
            whole = self._lent = self._copy(state, into=self._lent)
        else:
            whole = self._layout.gather(state)
        _, params, moments = whole
        notes: dict[str, Any] = progress.totals._asdict()
        if stopping and progress.is_last:
            params, notes["kept_step"] = self._best, stopping.best_step
        elif stopping:
            moments = moments, self._best
            notes["best"] = stopping.best_step and (stopping.best_step, stopping.best_loss)
        save = self._checkpoints.save_in_background if goes_on else self._checkpoints.save
        save(progress.step, params, moments, notes)

    def _validates(self, step: int) -> bool:
        return self._stopping is not None and self._stopping.is_due(step, self._steps)

    def _copy[Tree](self, weights: Tree, into: Tree | None = None) -> Tree:
        """Whole arrays that outlive the next step. A CPU would only show its own."""
        whole = self._layout.gather(weights)
        if not devices.on_cpu():
            return whole
        if into is None:
            return jax.tree.map(np.array, whole)
        jax.tree.map(np.copyto, into, whole)  # Most of a copy's time goes on getting new memory.
        return into
