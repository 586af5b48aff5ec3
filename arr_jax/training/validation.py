"""Validation during training, which keeps the best weights and stops a run that has peaked."""

import dataclasses
import math
from collections.abc import Callable

from arr_jax.models import Params

CRITERION = "validation_loss"
_CHECKS = 20  # In a run that goes to its last step.


@dataclasses.dataclass
class EarlyStopping:
    measure: Callable[[Params], dict[str, float]]  # From all weights to metrics, with `CRITERION`.
    patience: float  # The share of the planned steps that may pass without a better loss.
    best_step: int = 0
    best_loss: float = math.inf

    def is_due(self, step: int, steps: int) -> bool:
        return step % math.ceil(steps / _CHECKS) == 0 or step == steps

    def check(self, step: int, params: Params) -> dict[str, float]:
        """The metrics of a step's weights. It notes whether they are the best."""
        metrics = self.measure(params)
        if metrics[CRITERION] < self.best_loss:
            self.best_step, self.best_loss = step, metrics[CRITERION]
        return metrics

    def is_exhausted(self, step: int, steps: int) -> bool:
        return bool(self.best_step) and step - self.best_step > self.patience * steps
