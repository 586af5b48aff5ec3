"""Baselines that see no pixels. They are fitted by counting on the training windows."""

from typing import Any

import numpy as np
from jaxtyping import Int

from arr_jax.data.windows import Windows
from arr_jax.evaluation.metrics import Metrics, Tally, from_ranks
from arr_jax.example import NO_LABEL


def action_counts(windows: Windows, num_actions: int) -> Int[np.ndarray, " actions"]:
    return np.bincount(_actions(windows), minlength=num_actions)


def of_anticipation(training: Windows, scored: Windows, num_actions: int) -> dict[str, Any]:
    """Scores the most frequent action, and the one that most often follows the last true label."""
    counts = action_counts(training, num_actions)
    # A row for each action, one for unknown, and the last for `NO_LABEL`.
    transitions = np.zeros((num_actions + 2, num_actions), np.int32)
    np.add.at(transitions, (training.true_labels()[:, -1], _actions(training)), 1)
    tie_break = counts / (len(training) + 1)  # Below 1, so it orders only equal counts.

    previous_label = Tally()
    for labels, target in zip(scored.true_labels(), _actions(scored)[:, None], strict=True):
        previous_label.add(transitions[labels[-1:]] + tie_break, target)
    return {
        "most_frequent": _by_frequency(counts, _actions(scored)),
        "previous_label": previous_label.metrics(),
    }


def of_recognition(training: Windows, scored: Windows, num_actions: int) -> Metrics:
    """Scores the ranking of classes by how many training clips have them."""
    seen, labels = (x[x != NO_LABEL] for x in (training.true_labels(), scored.true_labels()))
    return _by_frequency(np.bincount(seen, minlength=num_actions + 1), labels)


def _by_frequency(counts: Int[np.ndarray, " a"], labels: Int[np.ndarray, " x"]) -> Metrics:
    places = np.argsort(np.argsort(-counts, kind="stable"))
    return from_ranks(places[labels], labels)


def _actions(windows: Windows) -> Int[np.ndarray, " targets"]:
    return np.array([target.action for target in windows.targets])
