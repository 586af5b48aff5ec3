import numpy as np
import pytest
from scipy.stats import binom

from arr_jax.evaluation.bootstrap import Outcomes, headline
from arr_jax.evaluation.metrics import from_ranks


def outcomes(hits, videos, labels=None):
    labels = np.zeros(len(hits), int) if labels is None else labels
    return Outcomes(np.where(hits, 0, 9), labels, np.asarray(videos))


def test_one_video_gets_the_binomial_interval():
    result = headline("top1", [outcomes(np.arange(400) < 200, np.zeros(400))])
    assert result["value"] == pytest.approx(50)
    assert result["interval"] == pytest.approx([50 - 4.9, 50 + 4.9], abs=0.5)


def test_targets_that_fare_as_their_video_does_count_as_one():
    result = headline("top1", [outcomes(np.arange(2500) < 1250, np.arange(2500) // 25)])
    assert result["interval"] == pytest.approx([50 - 9.8, 50 + 9.8], abs=1)


def test_a_class_means_interval_is_centred_on_it_however_rare_the_classes():
    rng = np.random.default_rng(0)
    labels = rng.zipf(1.5, 5000) % 2000
    fold = outcomes(rng.random(5000) < 1 / np.sqrt(1 + labels), rng.integers(50, size=5000), labels)

    result = headline("mean_top5", [fold])

    assert result["value"] == pytest.approx(from_ranks(fold.ranks, labels)["mean_top5"])
    assert np.mean(result["interval"]) == pytest.approx(result["value"], abs=0.4)


def test_folds_weigh_the_same_whatever_their_size():
    folds = [outcomes([True], ["a"]), outcomes([False] * 9, ["b"] * 9)]
    assert headline("top1", folds)["value"] == pytest.approx(50)


@pytest.mark.parametrize("metric", ["top1", "mean_top1"])
@pytest.mark.parametrize(("right", "expected"), [(0, [0, 25.9]), (11, [74.1, 100])])
def test_none_or_all_of_a_few_targets_right_leaves_doubt(metric, right, expected):
    result = headline(metric, [outcomes(np.arange(11) < right, np.arange(11) // 4)])
    assert result["interval"] == pytest.approx(expected, abs=0.05)
    assert result["interval"][0] <= result["value"] <= result["interval"][1]


@pytest.mark.parametrize("chance", [0.02, 0.1, 0.5])
def test_the_interval_covers_the_true_share_of_a_small_set(chance):
    def covers(right):
        low, high = headline("top1", [outcomes(np.arange(12) < right, np.zeros(12))])["interval"]
        return low <= 100 * chance <= high

    assert sum(binom.pmf(right, 12, chance) for right in range(13) if covers(right)) > 0.95
