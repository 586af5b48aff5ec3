"""A model's probabilities at one moment, as the row that users get."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from arr_jax.evaluation.alerts import Alerter
from arr_jax.evaluation.calibration import Calibration

type Prediction = dict[str, Any]
type Scores = Mapping[str, Float[np.ndarray, "..."]]  # Under the name of each head.

UNKNOWN = "unknown"
LISTED = 5


class Rows:
    """Makes the rows of one video or stream, in order. It remembers only its recent alerts."""

    def __init__(
        self, actions: Sequence[str], horizons: Sequence[float], calibration: Calibration | None
    ) -> None:
        self._names, self._horizons = (*actions, UNKNOWN), horizons
        if calibration:
            self._alerter = Alerter(calibration.each_threshold(actions), calibration.horizon)
            self._watched = horizons.index(calibration.horizon)

    def __call__(self, time: float, scores: Scores) -> Prediction:
        row: Prediction = {"time": round(time, 6), "current": []}  # A model need not recognise.
        row |= {head: self._best(x) for head, x in scores.items() if head != "soon"}
        if self._horizons:
            each = zip(self._horizons, scores["soon"], strict=True)
            row["soon"] = {f"{horizon:g}": self._best(x) for horizon, x in each}
            raised = self._alerter(time, scores["soon"][self._watched])
            row["alerts"] = [self._names[i] for i in np.flatnonzero(raised)]
        return row

    def _best(self, probabilities: Float[np.ndarray, " classes"]) -> list[dict[str, Any]]:
        order = np.argsort(-probabilities, kind="stable")[:LISTED].tolist()
        best = ((self._names[i], round(float(probabilities[i]), 6)) for i in order)
        return [{"action": action, "probability": chance} for action, chance in best]
