"""Baselines that see no pixels. They are fitted by counting on the training windows."""

import collections
from typing import Any

import numpy as np
from jaxtyping import Int

from arr_jax.data.windows import Windows
from arr_jax.evaluation.metrics import Metrics, from_ranks
from arr_jax.example import NO_LABEL


def action_counts(windows: Windows, num_actions: int) -> Int[np.ndarray, " actions"]:
    return np.bincount(_actions(windows), minlength=num_actions)


def of_anticipation(training: Windows, scored: Windows, num_actions: int) -> dict[str, Any]:
    """Scores the most frequent action, and the one that most often follows the last true label."""
    places, actions = _places(action_counts(training, num_actions)), _actions(scored)
    followers, rows_after = places[_actions(training)], _by_last_label(training)
    ranks = places[actions]
    for label, rows in _by_last_label(scored).items():
        ranks[rows] = _ranks_among(followers[rows_after[label]], ranks[rows])
    return {
        "most_frequent": from_ranks(places[actions], actions),
        "previous_label": from_ranks(ranks, actions),
    }


def of_recognition(training: Windows, scored: Windows, num_actions: int) -> Metrics:
    """Scores the ranking of classes by how many training clips have them."""
    seen, labels = (x[x != NO_LABEL] for x in (training.true_labels(), scored.true_labels()))
    return from_ranks(_places(np.bincount(seen, minlength=num_actions + 1))[labels], labels)


def _places(counts: Int[np.ndarray, " a"]) -> Int[np.ndarray, " a"]:
    """Each class's rank by its count. Of equal counts, the lower class goes first."""
    return np.argsort(np.argsort(-counts, kind="stable"))


def _by_last_label(windows: Windows) -> dict[int, list[int]]:
    """The windows whose last clip has each label. Any other label has an empty list."""
    rows = collections.defaultdict(list)
    for row, label in enumerate(windows.true_labels()[:, -1].tolist()):
        rows[label].append(row)
    return rows


def _ranks_among(seen: Int[np.ndarray, " x"], wanted: Int[np.ndarray, " y"]) -> list[int]:
    """Ranks the `wanted` numbers by how often they are `seen`, and then from the lowest.

    It needs no count of the numbers that were never seen, so its cost does not grow with those.
    """
    values, counts = np.unique(seen, return_counts=True)
    known = dict(zip(values.tolist(), _places(counts).tolist(), strict=True))
    after_all_seen = wanted + len(values) - np.searchsorted(values, wanted)
    return list(map(known.get, wanted.tolist(), after_all_seen.tolist()))


def _actions(windows: Windows) -> Int[np.ndarray, " targets"]:
    return np.array([target.action for target in windows.targets])
