"""What validation videos settle once a model is trained: its calibration and its thresholds."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float
from scipy import optimize, special

from arr_jax.data.text import some_of
from arr_jax.evaluation import alerts
from arr_jax.evaluation.moments import Moments

_FLOOR = 1e-6  # Keeps the log-odds finite.
_PULL = 30.0  # Towards changing nothing, which matters where events are few.


@dataclasses.dataclass(frozen=True)
class Calibration:
    """Platt's scaling of `soon` for each horizon, and the thresholds on its result."""

    scales: list[float]
    shifts: list[float]
    horizon: float  # The one that alerts watch.
    thresholds: dict[str, float]  # An action without one raises no alert.
    notes: list[str]

    @classmethod
    def none(cls, horizons: Sequence[float], horizon: float, reason: str) -> Self:
        note = f"`soon` is not calibrated, and no alert is raised: {reason}."
        return cls([1.0] * len(horizons), [0.0] * len(horizons), horizon, {}, [note])

    @classmethod
    def fit(cls, moments: Moments, wanted: alerts.Wanted, actions: Sequence[str]) -> Self:
        """Fits it to the model's own answers on videos that it did not learn from."""
        lines = []
        for i, horizon in enumerate(moments.horizons):
            starts = moments.starts_within(horizon)
            # As in training, a quiet horizon that the video's end cuts counts in part.
            weights = np.where(starts, 1, np.minimum(moments.watched / horizon, 1)[:, None])
            repeats = max(horizon / moments.spacing, 1)  # So many moments see each start.
            lines.append(_platt(moments.soon[:, i], starts, weights / repeats))
        scales, shifts = np.transpose(lines).tolist()
        scaling = cls(scales, shifts, wanted.horizon, {}, [])
        found = alerts.fit_thresholds(scaling.applied_to(moments), wanted)

        is_rare, names = alerts.events(moments) < alerts.LEAST_EVENTS, np.array(actions)
        reasons = {
            f"start under {alerts.LEAST_EVENTS} times in the validation videos": is_rare,
            "have no threshold that is as good as wanted there": np.isinf(found) & ~is_rare,
        }
        notes = [
            f"These actions {reason}, and so raise no alert: {some_of(names[which].tolist())}."
            for reason, which in reasons.items()
            if which.any()
        ]
        pairs = zip(actions, found.tolist(), strict=True)
        thresholds = {action: x for action, x in pairs if np.isfinite(x)}
        return dataclasses.replace(scaling, thresholds=thresholds, notes=notes)

    def __call__(self, soon: Float[ArrayLike, "*x horizons actions"]) -> Float[Array, "*x h a"]:
        """The calibrated probabilities. They still never fall as the horizon grows."""
        scales, shifts = (np.array(x, np.float32)[:, None] for x in (self.scales, self.shifts))
        odds = jax.scipy.special.logit(jnp.clip(soon, _FLOOR, 1 - _FLOOR))
        return jax.lax.cummax(jax.nn.sigmoid(scales * odds + shifts), axis=odds.ndim - 2)

    def applied_to(self, moments: Moments) -> Moments:
        return dataclasses.replace(moments, soon=np.asarray(self(moments.soon)))

    def each_threshold(self, actions: Sequence[str]) -> Float[np.ndarray, " actions"]:
        return np.array([self.thresholds.get(action, np.inf) for action in actions])

    def to_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)


def _platt(
    soon: Float[np.ndarray, "x a"],
    starts: Bool[np.ndarray, "x a"],
    weights: Float[np.ndarray, "x a"],
) -> np.ndarray:
    """The scale and the shift of the log-odds under which the starts are most likely."""
    odds = special.logit(np.clip(soon.ravel().astype(float), _FLOOR, 1 - _FLOOR))
    happened, weights, unchanged = starts.ravel(), weights.ravel(), np.array([1.0, 0.0])

    def loss(line: np.ndarray) -> tuple[float, np.ndarray]:
        logits, moved = line[0] * odds + line[1], line - unchanged
        errors = weights * (special.expit(logits) - happened)
        value = weights @ (np.logaddexp(0, logits) - happened * logits) + _PULL * moved @ moved / 2
        return value, np.array([errors @ odds, errors.sum()]) + _PULL * moved

    return optimize.minimize(loss, unchanged, jac=True, bounds=[(0.05, None), (None, None)]).x
