import jax.numpy as jnp
import numpy as np
import pytest
import torch
import transformers
from flax import nnx

import arr_jax
from arr_jax.models.decoder import CausalDecoder, DecoderConfig
from arr_jax.models.params import get_params
from tests.helpers import abstract_model, call, randomised, relative_error

GPT2_NAMES = {
    "position_embedding": "wpe.weight",
    "blocks.": "h.",
    "final_norm": "ln_f",
    "attention_norm": "ln_1",
    "mlp_norm": "ln_2",
    "attention.qkv": "attn.c_attn",
    "attention.out": "attn.c_proj",
    "mlp.hidden": "mlp.c_fc",
    "mlp.out": "mlp.c_proj",
    "kernel": "weight",
    "scale": "weight",
}
OBSERVED = np.ones((2, 8), bool)


def gpt2_name(name):
    for ours, theirs in GPT2_NAMES.items():
        name = name.replace(ours, theirs)
    return name


@pytest.fixture
def decoder():
    config = DecoderConfig(width=32, depth=3, heads=4, max_positions=16, dropout=0.1)
    return randomised(
        nnx.eval_shape(lambda: CausalDecoder(config, dtype=jnp.float32, rngs=nnx.Rngs(0)))
    )


@pytest.fixture
def features():
    return np.random.default_rng(0).standard_normal((2, 8, 32), np.float32)


@pytest.mark.parametrize("masked", [0, 3])
def test_matches_transformers(decoder, features, masked):
    sizes = transformers.GPT2Config(n_embd=32, n_layer=3, n_head=4, n_positions=16)
    oracle = transformers.GPT2Model(sizes).eval()
    state = {gpt2_name(k): torch.tensor(np.asarray(v)) for k, v in get_params(decoder).items()}
    oracle.load_state_dict(state | {"wte.weight": oracle.wte.weight})
    observed = OBSERVED & (np.arange(8) >= masked)

    with torch.no_grad():
        expected = oracle(
            inputs_embeds=torch.tensor(features),
            attention_mask=torch.tensor(observed),
            position_ids=torch.arange(8)[None],
        ).last_hidden_state.numpy()

    assert (
        relative_error(call(decoder, features, observed)[:, masked:], expected[:, masked:]) < 1e-5
    )


def test_default_shape_is_gpt2_small():
    with torch.device("meta"):
        oracle = transformers.GPT2Model(transformers.GPT2Config())
    ours = abstract_model(arr_jax.default_config()).decoder

    expected = {k: tuple(v.shape) for k, v in oracle.named_parameters() if k != "wte.weight"}
    assert {gpt2_name(k): v.shape for k, v in get_params(ours).items()} == expected
    assert ours.blocks[0].attention.heads == oracle.config.n_head


@pytest.mark.parametrize("position", [1, 4, 7])
def test_is_causal(decoder, features, position):
    changed = features.copy()
    changed[:, position] *= -1

    before, after = call(decoder, features, OBSERVED), call(decoder, changed, OBSERVED)

    np.testing.assert_array_equal(before[:, :position], after[:, :position])
    assert (before[:, position:] != after[:, position:]).any(axis=-1).all()


def test_no_output_depends_on_an_unobserved_feature(decoder, features):
    observed = np.arange(8) >= np.array([[3], [8]])
    changed = np.where(observed[..., None], features, np.nan)

    output = call(decoder, changed, observed)

    assert np.isfinite(output).all()
    np.testing.assert_array_equal(output, call(decoder, features, observed))
