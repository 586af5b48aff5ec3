import jax
import numpy as np
import pytest

from arr_jax.config.resolve import resolve
from arr_jax.data import pipeline
from arr_jax.data.segments import Segment
from arr_jax.evaluation.baselines import of_anticipation, of_recognition
from arr_jax.evaluation.evaluator import score_example
from arr_jax.evaluation.predictions import Predictions
from arr_jax.example import NO_LABEL
from arr_jax.models import with_params
from arr_jax.models.params import get_params
from arr_jax.parallel.mapping import Mapped
from arr_jax.vocabulary import Vocabulary
from tests.helpers import (
    abstract_model,
    call,
    dataset,
    random_example,
    randomised,
    tiny_config,
    windows_of,
    write_frames,
    write_video,
)


def figures(scores, labels, names=()):
    vocabulary = Vocabulary(tuple(map(str, range(len(scores[0])))), verbs=names)
    targets = [Segment("v", 0, 1, label, "") for label in labels]
    results = Predictions(vocabulary, targets, np.array(scores, float)).metrics({})
    return results["verb" if names else "action"]


def test_class_means_weigh_the_classes_that_are_present_equally():
    falling = [7, 6, 5, 4, 3, 2, 1]
    expected = {"top1": 60, "top5": 80, "mean_top1": 100 / 3, "mean_top5": 200 / 3}
    assert figures([falling] * 5, [0, 0, 0, 4, 5]) == pytest.approx(expected)


def test_equal_scores_do_not_all_count_as_first():
    assert figures(np.zeros((10, 10)), range(10))["top1"] == 10
    assert figures(np.zeros((10, 10)), range(10))["top5"] == 50


def test_a_verbs_score_is_the_sum_over_its_actions():
    scores = [[0.3, 0.4, 0.3]]
    assert figures(scores, [2])["top1"] == 0
    assert figures(scores, [2], names=("wash", "cut", "wash"))["top1"] == 100


def test_baselines_are_counted_on_the_training_windows():
    def windows(*pairs):
        class Fixed(list):
            targets = tuple(Segment("v", 0, 1, target, "") for _, target in pairs)

            def true_labels(self):
                return np.array([[NO_LABEL, last] for last, _ in pairs])

        return Fixed(pairs)

    unknown = 3
    training = windows((0, 1), (1, 2), (1, 2), (1, 2), (unknown, 1), (NO_LABEL, 0))
    scored = windows(
        (0, 1), (NO_LABEL, 0), (2, 2), (1, 0), (unknown, 1)
    )  # 2 is never a last label.

    results = of_anticipation(training, scored, num_actions=3)

    assert results["most_frequent"]["top1"] == 20
    assert results["previous_label"]["top1"] == 80
    assert of_recognition(training, scored, num_actions=3)["top1"] == 25


def test_crops_are_averaged_and_unknown_is_never_anticipated():
    model = randomised(abstract_model(tiny_config(), actions=5))
    example = random_example(tiny_config(), np.random.default_rng(0))._replace(
        windows=np.array([[0, 1], [2, 3]]), observed=np.ones((2, 2), bool)
    )
    known = np.exp(call(model, example)["next"][:, -1, :5])

    scores = jax.jit(score_example)(model, example).probabilities

    assert scores["current"].shape == (2, 6)
    expected = np.mean(known / known.sum(axis=1, keepdims=True), axis=0)
    np.testing.assert_allclose(scores["next"][-1], expected, rtol=1e-5)


def test_recognition_is_scored_on_true_labels_however_training_fills_gaps(cache):
    config = tiny_config(cache, {"data.unlabeled": "random"})
    data = dataset(config)

    def labels(windows):
        rng = np.random.default_rng(0)
        return [windows.example(i, rng).labels["current"] for i in range(len(windows))]

    assert data.vocabulary.unknown in np.unique(labels(windows_of(config, training=False)))
    assert data.vocabulary.unknown not in np.unique(labels(windows_of(config, training=True)))


@pytest.mark.parametrize("start_frame", [7, 15, 17, 68])
@pytest.mark.parametrize("source", ["video", "prepared", "frames", "features", "lookahead"])
def test_later_pixels_cannot_move_a_score(tmp_path, start_frame, source):
    """At 15 frames a second, the last frame that a target may see is 15 before its start."""
    rng = np.random.default_rng(0)
    frames = rng.integers(256, size=(90, 36, 48, 3), dtype=np.uint8)
    table = tmp_path / "table.csv"
    table.write_text(f"video,start,stop,action,split\nv,{start_frame / 15},5,a,val\nv,5,6,b,val")
    ahead = 2 if source == "lookahead" else 0
    changes = {
        "video": {},
        "prepared": {"prepare.enabled": True, "prepare.fps": 15},
        "frames": {"data.input": "frames"},
    }.get(source, {"data.input": "features", "data.feature_lookahead": ahead})
    config = tiny_config(tmp_path / "cache", changes | {"data.annotations": table, "data.fps": 15})
    model = randomised(abstract_model(config, actions=2))
    batching, params = resolve(config).score.batching, get_params(model)
    mapped = Mapped(lambda params, x: score_example(with_params(model, params), x), batching, None)

    def scores(first_changed):
        changed = frames.copy()
        changed[first_changed:] = 255 - changed[first_changed:]
        write_video(tmp_path / "v.avi", changed, fps=15)
        write_frames(tmp_path / "v", changed)
        np.save(tmp_path / "v.npy", changed[ahead:, 0, :16, 0] / 255)
        windows = windows_of(config, training=False)
        (scored,) = mapped(params, pipeline.evaluation_batches(windows, 6, 1), batching.layout())
        return np.concatenate([part[0].ravel() for part in scored.probabilities.values()])

    last_allowed, original = start_frame - 15, scores(len(frames))

    np.testing.assert_array_equal(scores(max(last_allowed + 1, 0)), original)
    if last_allowed >= ahead:
        assert not np.array_equal(scores(last_allowed), original)
