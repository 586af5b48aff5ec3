"""The demo's task is what its description says."""

import collections

import numpy as np
import pytest

from arr_jax.data import demo

SCRIPTS = [demo.script(np.random.default_rng(seed)) for seed in range(300)]


def best_accuracy(history):
    """Of the best table from the last `history` actions to the next."""
    counts = collections.defaultdict(collections.Counter)
    for acts in SCRIPTS:
        names = [act[:2] for act in acts]
        for i in range(2, len(names)):
            counts[tuple(names[i - history : i])][names[i]] += 1
    return sum(max(c.values()) for c in counts.values()) / sum(c.total() for c in counts.values())


def test_the_next_action_depends_on_more_than_the_current_one():
    assert best_accuracy(1) < 0.3
    assert best_accuracy(2) > 0.85


def test_some_time_is_unlabelled():
    labelled = sum(act.stop - act.start for acts in SCRIPTS for act in acts)
    assert 0.7 < labelled / sum(acts[-1].stop for acts in SCRIPTS) < 0.95


@pytest.mark.parametrize("noun", demo.NOUNS)
def test_verbs_differ_only_in_motion_and_actions_have_phases(noun):
    def squares(verb):
        video = demo.frames([demo.Act(verb, noun, 0, 18)], np.random.default_rng(0))[:18]
        return (video == demo.NOUNS[noun]).all(axis=-1)

    still = squares("hold")
    for verb, velocity in demo.VERBS.items():
        moved = [np.roll(frame, i * np.array(velocity), (0, 1)) for i, frame in enumerate(still)]
        np.testing.assert_array_equal(squares(verb), moved)
    assert len(np.unique(still, axis=0)) in (2, 3)
