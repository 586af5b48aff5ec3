"""Predictors that see no pixels, counted on the training windows."""

from typing import Any

import numpy as np
from jaxtyping import Int

from arr_jax.data.windows import Windows
from arr_jax.evaluation.metrics import Tally
from arr_jax.example import NO_LABEL


def score_baselines(training: Windows, scored: Windows, num_actions: int) -> dict[str, Any]:
    """The `baselines` and `recognition_baseline` of `results.json`."""
    seen_labels, seen_targets = training.true_labels(), _actions(training)
    target_counts = np.bincount(seen_targets, minlength=num_actions)
    clip_counts = np.bincount(seen_labels[seen_labels != NO_LABEL], minlength=num_actions + 1)
    # A row for each action, one for unknown, and the last for `NO_LABEL`.
    transitions = np.zeros((num_actions + 2, num_actions), np.int32)
    np.add.at(transitions, (seen_labels[:, -1], seen_targets), 1)
    tie_break = target_counts / (len(training) + 1)  # Below 1, so it orders only equal counts.

    most_frequent, previous_label, recognition = Tally(), Tally(), Tally()
    for labels, target in zip(scored.true_labels(), _actions(scored)[:, None], strict=True):
        most_frequent.add(target_counts[None], target)
        previous_label.add(transitions[labels[-1:]] + tie_break, target)
        clips = labels[labels != NO_LABEL]
        recognition.add(np.tile(clip_counts, (len(clips), 1)), clips)
    return {
        "baselines": {
            "most_frequent": most_frequent.figures(),
            "previous_label": previous_label.figures(),
        },
        "recognition_baseline": recognition.figures(),
    }


def _actions(windows: Windows) -> Int[np.ndarray, " targets"]:
    return np.array([target.action for target in windows.targets])
