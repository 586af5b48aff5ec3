"""The training loop. It serves any objective, and leaves logs and checkpoints to its hooks."""

import dataclasses
import functools
import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from tqdm.auto import tqdm

from arr_jax.errors import UserError
from arr_jax.models import Params
from arr_jax.parallel import devices, hosts
from arr_jax.training import interrupts
from arr_jax.training.step import TrainState
from arr_jax.training.validation import EarlyStopping


class Totals(NamedTuple):
    """The work done so far, over all of a run's restarts."""

    seconds: float = 0.0
    targets: int = 0


@dataclasses.dataclass(frozen=True)
class Progress:
    """What hooks are told after each step. The next step reuses the memory of `state`."""

    stage: str
    step: int  # From 1.
    is_last: bool
    metrics: dict[str, float]
    totals: Totals
    state: TrainState
    interrupted: threading.Event

    @functools.cached_property
    def is_stopping(self) -> bool:
        """Whether a signal has reached any host. If one host asks this, all must."""
        return hosts.any_host(self.interrupted.is_set())


type Hooks = Sequence[Callable[[Progress], object]]


def run(
    step_fn: jax.stages.Wrapped,
    state: TrainState,
    frozen: Params,
    batches: Iterator[Any],
    stage: str,
    steps: int,
    seed: int,
    totals: Totals,
    hooks: Hooks,
    stopping: EarlyStopping | None = None,
) -> None:
    """Trains from `state` to the last of `steps`, and calls the hooks in order after each step.

    With `stopping`, it also validates, and may end earlier.
    Ctrl-C or SIGTERM lets the step and its hooks finish, and then raises `KeyboardInterrupt`.
    """
    done, origin = int(state.step), time.monotonic() - totals.seconds
    batch = next(batches)
    compiled = step_fn.lower(state, frozen, batch, np.uint32(seed)).compile()
    devices.release_memory()
    with (
        tqdm(desc=stage, initial=done, total=steps, unit="step", mininterval=1) as bar,
        interrupts.deferred() as interrupted,
    ):
        for step in range(done + 1, steps + 1):
            state, pending = compiled(state, frozen, batch, np.uint32(seed))
            batch = next(batches, None)  # It travels to the devices while they compute.
            metrics = {name: float(value) for name, value in jax.device_get(pending).items()}
            if not all(map(math.isfinite, metrics.values())):
                raise UserError(
                    f"the loss or its gradient is not finite at step {step}, so that step was not "
                    f"saved. Try a lower {stage}.learning_rate, or model.dtype=float32."
                )

            seconds = round(time.monotonic() - origin, 3)
            totals = Totals(seconds, totals.targets + int(metrics.pop("targets")))
            bar.set_postfix(loss=f"{metrics['loss']:.3f}", refresh=False)
            bar.update()
            is_last = step == steps
            if stopping:
                metrics |= stopping.check(step, steps, state.params | frozen)
                is_last |= stopping.is_exhausted(step, steps)
            progress = Progress(stage, step, is_last, metrics, totals, state, interrupted)
            for hook in hooks:
                hook(progress)
            if progress.is_stopping or (progress.is_last and hosts.any_host(interrupted.is_set())):
                raise KeyboardInterrupt
            if is_last:
                break
