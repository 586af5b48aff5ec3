"""The training loop. It serves any objective, and sends each step before the last has ended."""

import dataclasses
import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import jax
from tqdm.auto import tqdm

from arr_jax.errors import UserError
from arr_jax.parallel import hosts
from arr_jax.training import interrupts
from arr_jax.training.step import TrainState

logger = logging.getLogger(__name__)

_POLL_EVERY = 10  # Several hosts must all pause to ask whether a signal has reached any of them.


class Totals(NamedTuple):
    """The work done so far, over all of a run's restarts."""

    seconds: float = 0.0
    targets: int = 0
    waiting_seconds: float = 0.0  # The part of `seconds` in which the host waited for data.


@dataclasses.dataclass(frozen=True)
class Progress:
    """What hooks are told after each step."""

    stage: str
    step: int  # From 1.
    is_last: bool
    metrics: dict[str, float]
    totals: Totals


type Hooks = Sequence[Callable[[Progress], object]]
type Pending = dict[str, jax.Array]  # A step's metrics, which the devices may not have yet.


class Keeper(Protocol):
    """Whatever reads the weights between steps. The devices wait only where it `is_due`."""

    def is_due(self, step: int) -> bool: ...

    def validate(self, step: int, state: TrainState) -> dict[str, float]: ...

    def is_last(self, step: int) -> bool: ...

    def keep(self, progress: Progress, state: TrainState, is_stopping: bool) -> None: ...


def run(
    step_fn: Callable[[TrainState, Any], tuple[TrainState, Pending]],
    state: TrainState,
    batches: Iterator[Any],
    stage: str,
    steps: int,
    totals: Totals,
    hooks: Hooks,
    keeper: Keeper,
) -> None:
    """Trains from `state` to the keeper's last step, and calls the hooks in order for each step.

    The keeper sees only weights whose every step was finite.
    Ctrl-C or SIGTERM lets the steps under way finish, and then raises `KeyboardInterrupt`.
    """
    done, batch = int(state.step), next(batches)
    with (
        tqdm(desc=stage, initial=done, total=steps, unit="step", mininterval=1) as bar,
        interrupts.deferred() as interrupted,
    ):
        reporter, unread = _Reporter(stage, totals, hooks, bar), None
        for step in range(done + 1, steps + 1):
            state, pending = step_fn(state, batch)
            batch = reporter.wait_for(batches)  # It travels to the devices while they compute.
            if unread:
                reporter.report(step - 1, reporter.read(step - 1, unread))
            may_stop = interrupted.is_set() if jax.process_count() == 1 else step % _POLL_EVERY == 0
            if not (may_stop or keeper.is_due(step)):
                unread = pending
                continue

            metrics, unread = reporter.read(step, pending) | keeper.validate(step, state), None
            progress = reporter.report(step, metrics, keeper.is_last(step))
            is_stopping = hosts.any_host(interrupted.is_set())
            keeper.keep(progress, state, is_stopping)
            if is_stopping or (progress.is_last and hosts.any_host(interrupted.is_set())):
                raise KeyboardInterrupt
            if progress.is_last:
                break
    logger.info("The host waited for data for %s of the time.", reporter.waiting)


class _Reporter:
    """Keeps the totals, and tells the progress bar and the hooks of each step."""

    def __init__(self, stage: str, totals: Totals, hooks: Hooks, bar: tqdm) -> None:
        self._stage, self._hooks, self._bar = stage, hooks, bar
        self._origin = time.monotonic() - totals.seconds
        self._targets, self._waited = totals.targets, totals.waiting_seconds

    @property
    def waiting(self) -> str:
        return f"{self._waited / max(time.monotonic() - self._origin, 1e-9):.0%}"

    def wait_for(self, batches: Iterator[Any]) -> Any:
        began = time.monotonic()
        batch = next(batches, None)
        self._waited += time.monotonic() - began
        return batch

    def read(self, step: int, pending: Pending) -> dict[str, float]:
        """Waits for a step's metrics, and refuses any that is not finite."""
        metrics = {name: float(value) for name, value in jax.device_get(pending).items()}
        if not all(map(math.isfinite, metrics.values())):
            raise UserError(
                f"the loss or its gradient is not finite at step {step}, so that step was not "
                f"saved. Try a lower {self._stage}.learning_rate, or model.dtype=float32."
            )
        self._targets += int(metrics.pop("targets"))
        return metrics

    def report(self, step: int, metrics: dict[str, float], is_last: bool = False) -> Progress:
        seconds = time.monotonic() - self._origin
        totals = Totals(round(seconds, 3), self._targets, round(self._waited, 3))
        self._bar.set_postfix(loss=f"{metrics['loss']:.3f}", waiting=self.waiting, refresh=False)
        self._bar.update()
        progress = Progress(self._stage, step, is_last, metrics, totals)
        for hook in self._hooks:
            hook(progress)
        return progress
