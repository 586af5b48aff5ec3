"""Scores stay numbers, and their cost stays linear, at the edges of what a config may ask for."""

import tracemalloc

import numpy as np
import pytest

import arr_jax
from arr_jax.evaluation import metrics
from tests.datasets import feature_dataset, on_features, write_table


def test_a_nan_never_counts_as_right():
    scores = np.array([[np.nan, np.nan], [np.nan, 0.0], [1.0, np.nan], [1.0, 0.0]])
    labels = np.zeros(4, int)
    assert set(metrics.from_ranks(metrics.ranks(scores, labels), labels).values()) == {25}


@pytest.mark.parametrize("strength", [30, 1000])
def test_a_strong_prior_adjustment_ranks_the_rarest_actions_first(tmp_path, strength):
    counts = {f"a{i}": 40 + 20 * i for i in range(7)}
    rows = [("v", 2, 3, a, a, "train") for a, count in counts.items() for _ in range(count)]
    rows += [("w", 2 + i, 3 + i, a, a, "val") for i, a in enumerate(["a0", "a4", "a5", "a6"])]
    feature_dataset(tmp_path, ["v", "w"])
    write_table(tmp_path, rows, "video,start,stop,action,verb,split")
    config = on_features(tmp_path, {"evaluation.prior_adjustment": strength})

    results = arr_jax.train(config, tmp_path / "run")

    assert (results["action"]["top1"], results["action"]["top5"]) == (25, 50)
    assert results["verb"]["top1"] == 25


def test_scoring_needs_no_table_of_classes_by_classes(tmp_path):
    classes = 12_000
    rows = [("v", 2 * i, 2 * i + 2, f"a{i}", f"verb{i}", "train") for i in range(classes)]
    rows += [("w", 2 * i, 2 * i + 2, f"a{i}", f"verb{i}", "val") for i in range(7, 11)]
    write_table(tmp_path, rows, "video,start,stop,action,verb,split")
    arr_jax.train(on_features(tmp_path, {"data.input": "labels"}), tmp_path / "run")

    tracemalloc.start()
    results = arr_jax.evaluate(tmp_path / "run")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert results["baselines"]["previous_label"]["top1"] == 75
    assert peak < classes**2  # A quarter of such a table.


def test_an_action_that_opens_every_video_is_learned(tmp_path):
    names = list("abcdef")
    config = feature_dataset(tmp_path, names, {"train.steps": 80, "train.learning_rate": 0.01})
    rows = [(0.5, 0.9, "open"), (3, 4, "cut"), (5, 6, "cut"), (7, 8, "cut")]
    write_table(tmp_path, [(name, *row) for name in names for row in rows])

    arr_jax.train(config, tmp_path / "run")

    scores = np.load(tmp_path / "run/scores/val.npz")
    assert scores["probabilities"][scores["start"] == 0.5, 1].min() > 0.9
