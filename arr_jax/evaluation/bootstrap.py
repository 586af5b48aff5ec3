"""Bootstrap confidence intervals for the headline metric."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int, Shaped

from arr_jax.evaluation import metrics

_RESAMPLES = 2000
_Z = 1.959964  # 95% of a normal distribution lies within this many standard deviations.


class Outcomes(NamedTuple):
    """The rank of the true class, the class and the group of each of one fold's targets."""

    ranks: Int[np.ndarray, " targets"]
    labels: Int[np.ndarray, " targets"]
    groups: Shaped[np.ndarray, " targets"]  # A video, or videos that are split together.


def headline(metric: str, folds: Sequence[Outcomes]) -> dict[str, Any]:
    """The mean of the folds' metric, with a 95% interval.

    Targets keep the weights that they have in the metric. Recounting the classes would lose rare
    ones from every resample, and so put a class mean's interval above the mean itself.

    Targets of one group are alike, so whole groups are resampled. With few groups that understates
    the spread, so targets are resampled too. With few hits or few misses both do, as every
    resample is alike, so Wilson's interval is a third. Each end is the furthest of the three.
    """
    terms = [metrics.hits_and_weights(metric, fold.ranks, fold.labels) for fold in folds]
    hits, weights = (np.concatenate(column) for column in zip(*terms, strict=True))
    groups = np.unique(np.concatenate([fold.groups for fold in folds]), return_inverse=True)[1]
    ends = [_percentiles(hits * weights, weights, by) for by in (groups, np.arange(len(hits)))]
    value = float(np.average(hits, weights=weights))
    ends.append(_wilson(value, weights.sum() ** 2 / np.sum(weights**2)))
    return {
        "metric": metric,
        "value": 100 * value,
        "interval": [100 * float(np.min(ends)), 100 * float(np.max(ends))],
    }


def _percentiles(
    scores: Float[np.ndarray, " x"], weights: Float[np.ndarray, " x"], groups: Int[np.ndarray, " x"]
) -> Float[np.ndarray, " 2"]:
    scores, weights = np.bincount(groups, scores), np.bincount(groups, weights)
    rng = np.random.default_rng(0)
    draws = (rng.integers(len(scores), size=len(scores)) for _ in range(_RESAMPLES))
    return np.percentile([scores[draw].sum() / weights[draw].sum() for draw in draws], [2.5, 97.5])


def _wilson(share: float, trials: float) -> Float[np.ndarray, " 2"]:
    """Wilson's score interval. Unequal weights count as fewer `trials`."""
    pull = _Z**2 / trials
    reach = np.sqrt(pull * share * (1 - share) + pull**2 / 4)
    return np.clip((share + pull / 2 + np.array([-reach, reach])) / (1 + pull), 0, 1).round(12)
