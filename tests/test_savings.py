"""The ways of doing less arithmetic, against the plain computation."""

import jax
import jax.flatten_util
import numpy as np
import pytest
import safetensors.torch
import torch

import arr_jax
from arr_jax.models import int8
from arr_jax.models.params import get_params, with_params
from benchmarks import rounding, torch_arr
from tests.helpers import call, logged, randomised, relative_error, tiny_config
from tests.test_aim import random_clips, tiny_aim


def test_the_pytorch_baseline_matches_aims_reference(shared):
    encoder = torch_arr.AIM(width=64, depth=2, heads=4, size=48).eval()
    tensors = safetensors.torch.load_file(shared / "reference/aim_tiny.safetensors")
    encoder.load_state_dict({k.removeprefix("backbone."): v for k, v in tensors.items()})
    reference = np.load(shared / "reference/aim_tiny.npz")

    features = encoder(torch.tensor(reference["clips"]))
    features.backward(torch.tensor(reference["cotangent"]))

    assert relative_error(features.detach(), reference["features"]) < 1e-4
    grads = {f"grad/backbone.{k}": v.grad for k, v in encoder.named_parameters() if v.requires_grad}
    assert grads.keys() == {key for key in reference if key.startswith("grad/")}
    assert max(relative_error(grad, reference[key]) for key, grad in grads.items()) < 1e-4


def test_eight_bit_products_and_their_gradients_are_close():
    x, kernel, cotangent = np.random.default_rng(0).standard_normal((3, 64, 64), np.float32)
    x[0], x[1], kernel[:, 0] = 0, 1000 * x[1], 3 * kernel[:, 0]

    product, pull = jax.vjp(lambda x: int8.product(x, int8.Quantized.of(kernel)), x)

    assert not product[0].any()
    assert relative_error(product[2:, 1:], (x @ kernel)[2:, 1:]) < 0.02
    assert relative_error(pull(cotangent)[0], cotangent @ kernel.T) < 0.02


def test_eight_bits_keep_clips_features_and_gradients_on_real_frames(shared):
    features, gradients = rounding.cosines([shared / "data/gtea/videos/S2_Tea_C1.mp4"], clips=1)
    assert 0.99 < min(features) < 1
    assert 0.95 < min(gradients) < 1


@pytest.mark.parametrize("remat", [False, True])
def test_clips_one_at_a_time_give_the_gradients_of_all_at_once(remat):
    def gradients(**options):
        encoder = randomised(tiny_aim(drop_path=0.5, **options))
        inputs = random_clips(3), jax.random.key(0)
        loss = jax.grad(lambda p: with_params(encoder, p).encode(*inputs)[:, 0].sum())
        return jax.flatten_util.ravel_pytree(jax.jit(loss)(get_params(encoder)))[0]

    assert relative_error(gradients(cpu_tokens=2 * 4 * 9, remat=remat), gradients()) < 1e-4


def test_an_encoder_without_adapters_is_one_whose_adapters_give_zero():
    adapted = randomised(tiny_aim())
    params = {k: 0 * v if "_adapter.out." in k else v for k, v in get_params(adapted).items()}
    plain, zeroed = (with_params(x, params) for x in (tiny_aim(adapter_ratio=0), adapted))
    assert relative_error(call(plain, random_clips(2)), call(zeroed, random_clips(2))) < 1e-5


def test_the_fast_recipe_shows_each_target_once_an_epoch_and_learns(cache, tmp_path):
    changes = {"train.shared_clips": 16, "train.steps": None, "train.epochs": 6}
    changes |= {"train.batch_size": 2, "train.remat": True, "train.checkpoint_every": 99}
    changes |= {"model.encoder.int8": True}

    results = arr_jax.train(tiny_config(cache, changes), tmp_path)

    losses = [line["loss"] for line in logged(tmp_path)]
    assert (logged(tmp_path)[-1]["targets"], results["targets"]) == (6 * 40, 20)
    assert np.mean(losses[-8:]) < np.mean(losses[:8])
