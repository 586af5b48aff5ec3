"""The time rules and the metrics on seeded random cases, against their definitions."""

from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import pytest

from arr_jax.data import timing
from arr_jax.data.segments import Segment
from arr_jax.evaluation import baselines, metrics
from arr_jax.example import NO_LABEL

pytestmark = pytest.mark.parametrize("seed", range(15))
UNKNOWN = 5


def test_labels_follow_the_rules_in_exact_arithmetic(seed):
    rng = np.random.default_rng(seed)
    fps = int(rng.choice([3, 15, 30]))
    rows = [(a, a + n, c) for a, n, c in rng.integers((0, 1, 0), (60, 12, 6), (14, 3)).tolist()]
    segments = [Segment("v", a / fps, b / fps, c, "") for a, b, c in rows]
    timeline, frames = timing.Timeline(segments[2:], UNKNOWN, segments[:2]), range(-3, 75)
    ends = (np.array(frames) + fps) / fps - 1  # With the rounding errors of a subtraction.

    def label(frame):
        inside = [(-a, b, c) for a, b, c in rows[2:] if a <= frame < b]
        hidden = frame < 0 or any(a <= frame < b for a, b, _ in rows[:2])
        return NO_LABEL if hidden else min(inside, default=[UNKNOWN])[-1]

    def previous(frame):
        stopped = [(-b, -a, c) for a, b, c in rows[2:] if b <= frame and c != UNKNOWN]
        return min(stopped, default=[UNKNOWN])[-1]

    assert timeline.labels(ends).tolist() == list(map(label, frames))
    assert timeline.previous_actions(ends).tolist() == list(map(previous, frames))


def test_a_windows_last_frame_is_the_last_that_is_allowed(seed):
    rng = np.random.default_rng(seed)
    fps, start = (
        Fraction(int(rng.choice([15000, 25025, 60000])), 1001),
        Fraction(int(rng.integers(200, 9000)), 100),
    )
    ahead, t, n = Fraction(int(rng.integers(1, 5)), 2), *rng.integers(2, 12, 2).tolist()
    history = rng.choice([None, float(ahead) * t * 3])
    sampling = timing.Sampling(t, n, float(ahead), float(ahead), history)

    ends = sampling.clip_ends(float(start))
    shown = timing.frames_shown(np.arange(6000) / float(fps), sampling.frame_times(ends))

    assert shown.max() == shown[-1, -1] == int((start - ahead) * fps)
    assert (np.diff(shown.ravel()) >= 0).all() and (np.diff(ends) >= ahead - 1e-9).all()
    assert ends[-1] - ends[0] == pytest.approx(history or (t - 1) * ahead)


def test_metrics_are_their_definitions_in_any_order_of_rows(seed):
    rng = np.random.default_rng(seed)
    scores, labels = rng.integers(4, size=(60, 9)), rng.integers(7, size=60)  # Many are tied.
    order = rng.permutation(60)

    figures = metrics.from_ranks(metrics.ranks(scores[order], labels[order]), labels[order])

    for k in (1, 5):
        hits = (np.argsort(-scores, kind="stable")[:, :k] == labels[:, None]).any(axis=1)
        recalls = [hits[labels == c].mean() for c in set(labels)]
        assert figures[f"top{k}"] == pytest.approx(100 * hits.mean())
        assert figures[f"mean_top{k}"] == pytest.approx(100 * np.mean(recalls))


def test_the_previous_label_baseline_is_its_table_of_transitions(seed):
    rng, classes = np.random.default_rng(seed), 9

    def windows(count):
        labels, actions = rng.integers(-1, 6, (count, 1)), rng.zipf(1.3, count) % classes
        targets = [Segment("v", 0, 1, action, "") for action in actions]
        return SimpleNamespace(true_labels=lambda: labels, targets=targets), actions

    (training, seen), (scored, truth) = windows(25), windows(200)
    table = np.zeros((classes + 2, classes))
    np.add.at(table, (training.true_labels()[:, -1], seen), 1)
    scores = table + table.sum(axis=0) / 26
    ranks = metrics.ranks(scores[scored.true_labels()[:, -1]], truth)

    found = baselines.of_anticipation(training, scored, classes)["previous_label"]

    assert found == metrics.from_ranks(ranks, truth)
