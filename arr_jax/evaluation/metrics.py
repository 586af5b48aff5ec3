"""Top-k accuracy and class-mean top-k recall."""

import numpy as np
from jaxtyping import Bool, Float, Int, Real
from scipy import sparse

METRICS = ("top1", "top5", "mean_top1", "mean_top5")

type Metrics = dict[str, float]
"""Each of `METRICS`, in percent."""

_UNRANKED = np.iinfo(np.int32).max


def ranks(scores: Real[np.ndarray, "x a"], labels: Int[np.ndarray, " x"]) -> Int[np.ndarray, " x"]:
    """The true class's rank in each row, from 0. Of equal scores, the lower class goes first.

    A row that holds a NaN is wrong by every metric, however few the classes.
    """
    true = np.take_along_axis(scores, labels[:, None], axis=1)
    lower = np.arange(scores.shape[1]) < labels[:, None]
    ahead = np.count_nonzero((scores > true) | ((scores == true) & lower), axis=1)
    return np.where(np.isnan(scores).any(axis=1), _UNRANKED, ahead)


def hits_and_weights(
    metric: str, ranks: Int[np.ndarray, " x"], labels: Int[np.ndarray, " x"]
) -> tuple[Bool[np.ndarray, " x"], Float[np.ndarray, " x"]]:
    """A metric as a weighted mean of hits. A class mean weighs each class present equally."""
    weights = 1 / np.bincount(labels)[labels] if metric.startswith("mean") else np.ones(len(labels))
    return ranks < int(metric.rpartition("top")[2]), weights / weights.sum()


def from_ranks(ranks: Int[np.ndarray, " x"], labels: Int[np.ndarray, " x"]) -> Metrics:
    terms = {metric: hits_and_weights(metric, ranks, labels) for metric in METRICS}
    return {name: round(100 * float(hits @ weights), 9) for name, (hits, weights) in terms.items()}


def marginalise(
    scores: Float[np.ndarray, "x a"], parts: Int[np.ndarray, " a"], count: int
) -> Float[np.ndarray, "x count"]:
    """Verb or noun scores, as sums over actions. `parts` is each action's verb or noun."""
    places = np.arange(len(parts)), parts
    return scores @ sparse.csr_array(
        (np.ones(len(parts), scores.dtype), places), (len(parts), count)
    )


class Tally:
    """Accumulates metrics batch by batch. It keeps ranks, as scores would grow with the classes."""

    def __init__(self) -> None:
        self._ranks: list[int] = []
        self._labels: list[int] = []

    def add(self, scores: Real[np.ndarray, "x a"], labels: Int[np.ndarray, " x"]) -> None:
        self._ranks += ranks(scores, labels).tolist()
        self._labels += labels.tolist()

    def metrics(self) -> Metrics | None:
        """The metrics so far, or None if nothing was added."""
        return from_ranks(np.array(self._ranks), np.array(self._labels)) if self._labels else None
