"""The plus recipe's parts."""

import jax
import numpy as np
import pytest

import arr_jax
from arr_jax.data.label_noise import LabelNoise
from arr_jax.data.segments import Segment
from arr_jax.evaluation.predictions import Predictions
from arr_jax.example import NO_LABEL
from arr_jax.models.layers import LAST
from arr_jax.runs.workdir import Workdir
from arr_jax.vocabulary import Vocabulary
from tests.helpers import (
    abstract_model,
    random_example,
    randomised,
    results,
    starting,
    tiny_config,
)

WORDS = Vocabulary(
    ("cut a", "cut b", "eat b", "mix c"), ("cut", "cut", "eat", "mix"), tuple("abbc")
)
PLUS = {"model.tied_actions": True, "loss.positions": "last", "data.history_seconds": 12}
PLUS |= {"model.encoder.trains": "none", "data.eval_crops": 1, "evaluation.prior_adjustment": 1}


@pytest.fixture(scope="module")
def plus(trained, cache, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("plus")
    arr_jax.train(tiny_config(cache, PLUS | {"model.encoder.weights": trained}), workdir)
    return workdir


def test_one_vector_embeds_and_scores_an_action_and_is_the_sum_of_its_parts():
    model = randomised(
        abstract_model(
            tiny_config(changes={"model.tied_actions": True, "data.input": "labels"}), WORDS
        )
    )
    table, verbs, nouns = (np.asarray(x) for x in (model.actions.table, *model.actions.parts))
    vectors = 0.08 * table + verbs[[0, 0, 1, 2, 3]] + nouns[[0, 1, 1, 2, 3]]
    window = vectors[None, :4], np.ones((1, 4), bool)

    logits = model.decode(*window)["next"]

    np.testing.assert_allclose(model.encode(np.arange(5)), vectors, atol=1e-6)
    expected = model.reason(*window, None) @ vectors.T + model.next_action_head.bias[...]
    np.testing.assert_allclose(logits, expected, atol=1e-5)


@pytest.mark.parametrize("kind", ["transformer", "gru"])
def test_the_last_position_alone_is_that_of_all(kind):
    config = tiny_config(changes={"model.decoder.kind": kind, "model.decoder.depth": 2})
    model, example = (
        randomised(abstract_model(config)),
        random_example(config, np.random.default_rng(0)),
    )
    example.observed[0, 0] = False
    last, every = jax.jit(
        lambda: (model(example, positions=LAST)["next"], model(example)["next"])
    )()
    np.testing.assert_allclose(last, every[:, -1:], atol=1e-5)


def test_prior_adjustment_divides_by_a_power_of_the_counts():
    plain = Predictions(WORDS, [], np.array([[0.6, 0.3, 0.1, 0]]))
    adjusted = plain.adjusted(np.array([35, 3, 0, 0]), strength=0.5).scores()
    np.testing.assert_allclose(adjusted, np.array([[0.1, 0.15, 0.1, 0]]) / 0.35, rtol=1e-6)


def test_noise_replaces_its_share_of_labels_with_plausible_wrong_ones():
    noise = LabelNoise(WORDS, [Segment("v", 0, 1, a, "") for a in range(5)], share=0.5)
    true = np.array([0, 1, 3, WORDS.unknown, NO_LABEL])

    noisy = np.array([noise(true, np.random.default_rng(i)) for i in range(400)])

    np.testing.assert_allclose((noisy != true).mean(axis=0), [0.5] * 4 + [0], atol=0.08)
    mistakes = [set(column) - {label} for column, label in zip(noisy.T, true, strict=True)]
    assert mistakes == [{1}, {0, 2}, {0, 1, 2}, {0, 1, 2, 3}, set()]


def test_it_trains_on_a_finished_runs_encoder_and_adjusts_only_the_ranking(plus, trained):
    theirs, ours = (Workdir(run).restore().params for run in (trained, plus))
    scores = results(plus)
    saved = Predictions.load(plus / "scores/val.npz", Workdir(plus).vocabulary())

    assert all(np.array_equal(x, theirs[k]) for k, x in ours.items() if k.startswith("encoder."))
    assert str(trained) in scores["started_from"]["encoder"]
    assert scores["unadjusted"] == saved.metrics({}) != {k: scores[k] for k in scores["unadjusted"]}


def test_init_from_matches_verbs_and_nouns_by_name(plus, cache):
    config = tiny_config(cache, PLUS | {"init_from": plus})
    words = Vocabulary(("slide pink",), ("slide",), ("pink",))
    old = Workdir(plus).restore().params

    new = starting(config, words).params

    np.testing.assert_array_equal(new["actions.parts.0"], old["actions.parts.0"][[2, 3]])
    assert not np.isin(new["actions.parts.1"][0], old["actions.parts.1"]).any()
