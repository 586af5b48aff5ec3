"""Alerts: when one is raised, whether it was right, and each action's threshold for it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from arr_jax.data import timing
from arr_jax.evaluation.moments import Moments

LEAST_EVENTS = 5  # With fewer starts of an action to judge by, it gets no threshold.
_LEAST_RIGHT = 3  # One or two lucky alerts would meet any precision.
_CANDIDATES = np.linspace(0.02, 0.98, 49)


class Wanted(NamedTuple):
    """What each action's alerts should achieve."""

    horizon: float
    precision: float
    false_alarms_per_hour: float | None


class Alerter:
    """Raises an alert when a probability reaches its threshold after a whole horizon below it.

    Alerts are thus more than a horizon apart, and no event is warned of twice.
    """

    def __init__(self, thresholds: Float[np.ndarray, "*c actions"], horizon: float) -> None:
        self._thresholds, self._horizon = thresholds, horizon
        self._last_above = np.full(thresholds.shape, -np.inf)

    def __call__(
        self, time: float, soon: Float[np.ndarray, " actions"]
    ) -> Bool[np.ndarray, "*c actions"]:
        is_above = soon >= self._thresholds
        is_new = ~timing.is_within(time - self._last_above, self._horizon)
        self._last_above[is_above] = time
        return is_above & is_new


def raised(
    moments: Moments, thresholds: Float[np.ndarray, "*c actions"], horizon: float
) -> Bool[np.ndarray, "x *c actions"]:
    """The alerts that a stream of each video would raise."""
    soon = moments.soon_within(horizon)
    alerts: list[np.ndarray] = []
    for rows in moments.by_video().values():
        alerts += map(Alerter(thresholds, horizon), moments.time[rows], soon[rows])
    return np.array(alerts)


def fit_thresholds(moments: Moments, wanted: Wanted) -> Float[np.ndarray, " actions"]:
    """Each action's threshold that warns of most events, as `wanted`. Infinity if there is none."""
    actions = moments.waits.shape[1]
    alerts = raised(moments, np.repeat(_CANDIDATES[:, None], actions, axis=1), wanted.horizon)
    right, false = (np.sum(alerts & x[:, None], axis=0) for x in _verdicts(moments, wanted.horizon))
    is_enough = (right >= _LEAST_RIGHT) & (events(moments) >= LEAST_EVENTS)
    is_enough &= right >= wanted.precision * (right + false)
    if wanted.false_alarms_per_hour is not None:
        is_enough &= false <= wanted.false_alarms_per_hour * _hours(moments)
    merit = np.where(is_enough, right - false / (1 + false.max()), -np.inf)
    # Of equally good thresholds, the middle one leaves most room on both sides.
    middles = [np.median(_CANDIDATES[x == x.max()]) for x in merit.T]
    nearest = np.abs(_CANDIDATES[:, None] - middles) + (merit < merit.max(axis=0))
    return np.where(is_enough.any(axis=0), _CANDIDATES[nearest.argmin(axis=0)].round(2), np.inf)


def events(moments: Moments) -> Int[np.ndarray, " actions"]:
    """How often each action starts, apart from at a video's very first moment."""
    return moments.starts_within(moments.spacing).sum(axis=0)


def metrics(
    moments: Moments, alerts: Bool[np.ndarray, "x actions"], horizon: float, names: Sequence[str]
) -> dict[str, dict[str, Any]]:
    """How each action's `alerts` fared. A figure is None where there is nothing to count."""
    right, false = (alerts & x for x in _verdicts(moments, horizon))
    columns = zip(names, events(moments).tolist(), right.T, false.T, moments.waits.T, strict=True)
    results = {}
    for name, count, is_right, is_false, waits in columns:
        hits, misses = int(is_right.sum()), int(is_false.sum())
        results[name] = {
            "events": count,
            "raised": hits + misses,
            "precision": 100 * hits / (hits + misses) if hits + misses else None,
            "recall": 100 * hits / count if count else None,
            "false_alarms_per_hour": misses / _hours(moments),
            "median_lead_seconds": float(np.median(waits[is_right])) if hits else None,
        }
    return results


def _verdicts(moments: Moments, horizon: float) -> list[Bool[np.ndarray, "x actions"]]:
    """Where an alert would be right, and where false. One that a video's end cuts is neither."""
    starts = moments.starts_within(horizon)
    return [starts, ~starts & moments.is_watched(horizon)[:, None]]


def _hours(moments: Moments) -> float:
    return float(len(moments.time) * moments.spacing / 3600)
