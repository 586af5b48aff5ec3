import re

import jax
import numpy as np
import optax
import pytest
import torch

import arr_jax
from arr_jax.config.resolve import resolve
from arr_jax.example import NO_LABEL, Steps
from arr_jax.models.next_feature import NextFeature
from arr_jax.models.params import abstract, get_params
from arr_jax.parallel.layout import Batching
from arr_jax.runs.weights import Weights
from arr_jax.training.objectives import joint_loss, next_feature_loss
from arr_jax.training.optimizer import adam, averaging, warmup_cosine
from arr_jax.training.step import TrainState, make_step
from benchmarks import memory
from tests.helpers import abstract_model, call, random_example, randomised, tiny_config


@pytest.fixture(scope="module")
def model():
    return randomised(abstract_model(tiny_config(changes={"model.decoder.width": 24})))


def test_joint_loss_is_equations_1_to_3(model):
    example = random_example(tiny_config(), np.random.default_rng(0))._replace(
        windows=np.array([[0, 1, 2, 3], [3, 0, 1, 2]]),
        observed=np.array([[False, True, True, True], [True] * 4]),
        labels={
            "current": np.array([[NO_LABEL, 5, NO_LABEL, 2], [1] * 4]),
            "next": np.array([[5, NO_LABEL, 2, 4], [1] * 4]),
        },
        real=np.array([True, False]),
    )
    key = jax.random.key(0)
    logits = call(model, example, key)
    r, y = (np.asarray(jax.nn.log_softmax(logits[name])[0]) for name in ("current", "next"))

    sums, windows = jax.device_get(jax.jit(joint_loss)(model, example, key))

    assert windows == 1
    assert sums["recognition_loss"] == pytest.approx(-r[1, 5] - r[3, 2], rel=1e-5)
    assert sums["prediction_loss"] == pytest.approx(-y[2, 2] - y[3, 4], rel=1e-5)
    assert sums["loss"] == pytest.approx(sums["recognition_loss"] + sums["prediction_loss"])


def test_a_window_with_no_clip_learns_its_target_and_nothing_else(model):
    example = random_example(tiny_config(), np.random.default_rng(0))
    example, key = example._replace(observed=np.zeros((1, 4), bool)), jax.random.key(0)
    y = np.asarray(jax.nn.log_softmax(call(model, example, key)["next"]))

    sums, _ = jax.jit(joint_loss)(model, example, key)

    assert sums["loss"] == pytest.approx(-y[0, -1, example.labels["next"][0, -1]], rel=1e-5)
    assert sums["recognition_loss"] == 0


def test_either_loss_can_be_cut_back():
    example = random_example(tiny_config(), np.random.default_rng(0))
    config = tiny_config(changes={"loss.recognition": False, "loss.positions": "last"})
    config.model.decoder.dropout = 0.0
    model, key = randomised(abstract_model(config)), jax.random.key(0)
    y = np.asarray(jax.nn.log_softmax(call(model, example, key)["next"]))

    sums, _ = jax.jit(joint_loss, static_argnums=3)(
        model, example, key, resolve(config).fit.last_only
    )

    assert sums.keys() == {"loss", "prediction_loss"}
    assert sums["loss"] == pytest.approx(-y[0, -1, example.labels["next"][0, -1]], rel=1e-5)


def test_next_feature_loss_is_line_4_of_algorithm_1():
    model, key = (
        randomised(abstract(NextFeature, resolve(tiny_config()).model, 16)),
        jax.random.key(0),
    )
    z = np.random.default_rng(0).standard_normal((5, 16), np.float32)
    (predicted,) = np.asarray(call(model, z[None, :4], key))

    real, padding = (jax.jit(next_feature_loss)(model, Steps(z, x), key) for x in (True, False))

    expected = sum(np.mean((predicted[t - 1] - z[t]) ** 2) for t in range(1, 5))
    assert real == ({"loss": pytest.approx(expected, rel=1e-5)}, 1)
    assert padding == ({"loss": 0}, 0)


def test_default_schedule_warms_up_for_20_of_50_epochs():
    plan = resolve(arr_jax.default_config()).fit.plan
    schedule = warmup_cosine(plan.learning_rate, plan.total_steps(lambda epoch: 800), plan.warmup)
    rates = np.asarray(schedule(np.arange(5001)))
    assert rates.argmax() == pytest.approx(2000, abs=1)
    np.testing.assert_allclose(rates[[1000, 2000, 3500, 5000]], [5e-5, 1e-4, 5e-5, 0], atol=1e-7)


@pytest.mark.parametrize(("steps", "warmup"), [(1, 0.4), (1, 0.9), (2, 0.4), (5, 0)])
def test_every_step_of_a_short_run_learns(steps, warmup):
    assert all(0 < warmup_cosine(1, steps, warmup)(step) <= 1 for step in range(steps))


def test_adam_adds_weight_decay_to_the_gradient_as_pytorch_does():
    params, *gradients = np.random.default_rng(0).standard_normal((5, 8), np.float32)
    theirs = torch.tensor(params, requires_grad=True)
    oracle = torch.optim.Adam([theirs], lr=0.1, weight_decay=0.5)
    optimizer = adam(optax.constant_schedule(0.1), weight_decay=0.5)
    state = optimizer.init(params)
    for gradient in gradients:
        updates, state = optimizer.update(gradient, state, params)
        params = optax.apply_updates(params, updates)
        theirs.grad = torch.tensor(gradient)
        oracle.step()
    np.testing.assert_allclose(params, theirs.detach(), atol=1e-5)


def test_averaging_follows_the_weights_and_changes_no_update():
    optimizer, weights = averaging(optax.sgd(1.0), steps=20), {"w": np.float32(0)}
    state = optimizer.init(weights)
    for _ in range(2):
        updates, state = optimizer.update({"w": np.float32(-4)}, state, weights)
        weights = optax.apply_updates(weights, updates)
    assert (weights["w"], state.weights["w"]) == (8, (4 / 2 + 8) / 2)


def test_padding_and_micro_batches_do_not_change_the_update(model):
    rng = np.random.default_rng(0)
    examples = [random_example(tiny_config(), rng) for _ in range(3)]
    batch = jax.tree.map(lambda *leaves: np.stack(leaves), *examples)
    trained, frozen = Weights(jax.device_get(get_params(model))).split(model)
    optimizer = optax.sgd(1.0)

    def update(most_per_device):
        layout = Batching(3, most_per_device, shards_weights=False).layout()
        state = jax.device_put(
            TrainState.create(jax.tree.map(jax.numpy.array, trained), optimizer), layout.replicated
        )
        step = make_step(model, joint_loss, optimizer, layout)
        new_state, metrics = step(state, frozen, layout.put_batch(batch), np.uint32(0))
        assert state.params["next_action_head.kernel"].is_deleted()  # It was donated.
        return new_state.params, metrics

    whole, padded = update(3), update(2)

    assert whole[1]["targets"] == 3
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-5), whole, padded)


@pytest.fixture(scope="module")
def full_size():
    """The paper's step, at batch 8 and with EK100's classes."""
    config = arr_jax.default_config()
    config.model.dtype = "bfloat16"
    return memory.abstract_step(config)


def test_full_size_step_lowers_for_cuda_and_tpu(full_size):
    step, (state, frozen, *inputs) = full_size

    exported = jax.export.export(step, platforms=["cuda", "tpu"])(state, frozen, *inputs)

    new_state, _ = exported.out_tree.unflatten(exported.out_avals)
    assert exported.platforms == ("cuda", "tpu")
    assert re.search(r"dot_general.*x3072xbf16", exported.mlir_module())
    assert {str(x.dtype) for x in new_state.params.values()} == {"float32"}
    moments = optax.tree.get(new_state.optimizer, "mu")
    assert moments.keys() == state.params.keys() and not moments.keys() & frozen.keys()


def test_the_fast_recipe_lowers_for_cuda_and_tpu():
    step, arguments = memory.abstract_step(arr_jax.load_config("ek100_fast"))
    exported = jax.export.export(step, platforms=["cuda", "tpu"])(*arguments)
    assert re.search(r"dot_general.*x3072xi8", exported.mlir_module())


def test_batch_of_8_fits_in_11_gigabytes(full_size):
    step, arguments = full_size
    assert memory.gigabytes(step.lower(*arguments)) < 11
