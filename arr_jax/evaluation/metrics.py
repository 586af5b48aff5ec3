"""Top-k accuracy and class-mean top-k recall."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Int, Real


def ranks(scores: Real[np.ndarray, "x a"], labels: Int[np.ndarray, " x"]) -> Int[np.ndarray, " x"]:
    """Each true class's place in its row, from 0. Of equal scores, the lower class goes first."""
    true = np.take_along_axis(scores, labels[:, None], axis=1)
    lower = np.arange(scores.shape[1]) < labels[:, None]
    return np.sum((scores > true) | ((scores == true) & lower), axis=1)


def figures(ranks: Int[np.ndarray, " x"], labels: Int[np.ndarray, " x"]) -> dict[str, float]:
    """In percent. The means are over the classes present in `labels`."""
    _, classes, counts = np.unique(labels, return_inverse=True, return_counts=True)
    plain = {f"top{k}": np.mean(ranks < k) for k in (1, 5)}
    means = {f"mean_top{k}": np.mean(np.bincount(classes, ranks < k) / counts) for k in (1, 5)}
    return {name: 100 * float(value) for name, value in (plain | means).items()}


def marginalise(
    scores: Float[np.ndarray, "x a"], parts: Int[np.ndarray, " a"]
) -> Float[np.ndarray, "x v"]:
    """A verb's or noun's score: the sum over the actions whose entry in `parts` it is."""
    summed = np.zeros((len(scores), parts.max() + 1), scores.dtype)
    np.add.at(summed.T, parts, scores.T)
    return summed


class Tally:
    """Collects figures batch by batch. It keeps ranks, as scores would grow with the classes."""

    def __init__(self, names: Sequence[str] = ()) -> None:
        """With each action's verb or noun in `names`, tallies those in place of actions."""
        self._parts = np.unique(names, return_inverse=True)[1] if names else None
        self._ranks: list[int] = []
        self._labels: list[int] = []

    def add(self, scores: Real[np.ndarray, "x a"], labels: Int[np.ndarray, " x"]) -> None:
        if self._parts is not None:
            scores, labels = marginalise(scores, self._parts), self._parts[labels]
        self._ranks += ranks(scores, labels).tolist()
        self._labels += labels.tolist()

    def figures(self) -> dict[str, float] | None:
        """`None` if nothing was scored."""
        return figures(np.array(self._ranks), np.array(self._labels)) if self._labels else None
