import numpy as np
import pytest
import torch
import transformers
from flax import nnx

import arr_jax
from arr_jax import UserError
from arr_jax.models.arr import DECODERS
from arr_jax.models.decoder import DecoderConfig
from arr_jax.models.importers.hub import import_gpt2
from arr_jax.models.params import with_params
from tests.helpers import abstract_model, call, randomised, randomised_torch, relative_error

OBSERVED = np.ones((2, 8), bool)


def small(kind="transformer", heads=4):
    config = DecoderConfig(kind, width=32, depth=3, heads=heads, max_positions=16, dropout=0.1)
    return nnx.eval_shape(lambda: DECODERS[kind](config, dtype="float32", rngs=nnx.Rngs(0))), config


@pytest.fixture(params=DECODERS)
def decoder(request):
    return randomised(small(request.param)[0])


@pytest.fixture
def features():
    return np.random.default_rng(0).standard_normal((2, 8, 32), np.float32)


@pytest.fixture(scope="module")
def gpt2(tmp_path_factory):
    sizes = transformers.GPT2Config(n_embd=32, n_layer=3, n_head=4, n_positions=16)
    model = randomised_torch(transformers.GPT2LMHeadModel(sizes))
    model.save_pretrained(folder := tmp_path_factory.mktemp("gpt2"))
    return model.transformer, str(folder)


def hidden_states(oracle, features, observed):
    with torch.no_grad():
        return oracle(
            inputs_embeds=torch.tensor(features),
            attention_mask=torch.tensor(observed),
            position_ids=torch.arange(8)[None],
        ).last_hidden_state.numpy()


@pytest.mark.parametrize("masked", [0, 3])
def test_matches_transformers(gpt2, features, masked):
    (oracle, folder), (decoder, config) = gpt2, small()
    observed = OBSERVED & (np.arange(8) >= masked)

    ours = call(with_params(decoder, import_gpt2(decoder, config, folder)[1]), features, observed)

    theirs = hidden_states(oracle, features, observed)
    assert relative_error(ours[:, masked:], theirs[:, masked:]) < 1e-5


def test_matches_transformers_on_gpt2s_real_weights(shared):
    config = arr_jax.load_config("ablations/table5_gpt2")
    config.model.dtype = "float32"
    model, source = abstract_model(config), config.model.decoder.weights
    features = np.random.default_rng(0).standard_normal((2, 8, 768), np.float32)

    title, params = import_gpt2(model.decoder, model.config.decoder, source)

    ours = call(with_params(model.decoder, params), features, OBSERVED)
    theirs = hidden_states(transformers.GPT2Model.from_pretrained(source), features, OBSERVED)
    assert title == "GPT-2"
    assert relative_error(ours, theirs) < 1e-4


def test_gpt2_is_refused_where_it_would_load_and_be_wrong(gpt2):
    with pytest.raises(UserError, match=r"Set model\.decoder\.heads=4\."):
        import_gpt2(*small(heads=2), gpt2[1])
    with pytest.raises(UserError, match="kind=transformer"):
        import_gpt2(*small("lstm"), gpt2[1])


@pytest.mark.parametrize("kind", ["lstm", "gru"])
def test_a_recurrent_decoder_starts_at_the_first_observed_clip(kind, features):
    decoder = randomised(small(kind)[0])
    padded = call(decoder, features, OBSERVED & (np.arange(8) >= 3))
    assert relative_error(padded[:, 3:], call(decoder, features[:, 3:], OBSERVED[:, 3:])) < 1e-5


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
