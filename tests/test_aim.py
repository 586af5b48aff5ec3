import jax
import jax.numpy as jnp
import numpy as np
import pytest
import safetensors.numpy
import torch
from flax import nnx

import arr_jax
from arr_jax import UserError
from arr_jax.models.encoders.aim import AIM, CLIP_MEAN, CLIP_STD
from arr_jax.models.encoders.backbone import BackboneConfig
from arr_jax.models.encoders.registry import BACKBONES
from arr_jax.models.freezing import frozen_names
from arr_jax.models.importers.clip import AIM_NAMING, CLIP_FILE, import_weights
from arr_jax.models.importers.naming import from_torch
from arr_jax.models.params import get_params, with_params
from benchmarks import torch_arr
from tests.helpers import abstract_model, call, randomised, randomised_torch, relative_error


def tiny_aim(num_frames=4, drop_path=0.0, remat=False, adapter_ratio=0.25, cpu_tokens=None):
    sizes = 64, 2, 4, 16, 48, num_frames, adapter_ratio, 0.5
    config = BackboneConfig(
        "aim", *sizes, drop_path, remat, cpu_tokens=cpu_tokens, trains="adapters"
    )
    return nnx.eval_shape(lambda: AIM(config, dtype=jnp.float32, rngs=nnx.Rngs(0)))


def random_clips(count):
    return np.random.default_rng(0).integers(256, size=(count, 4, 48, 48, 3), dtype=np.uint8)


@pytest.mark.parametrize("remat", [False, True])
def test_features_and_gradients_match_the_reference(shared, remat):
    encoder = tiny_aim(remat=remat)
    kind, params = import_weights(encoder, str(shared / "reference/aim_tiny.safetensors"))
    reference = np.load(shared / "reference/aim_tiny.npz")
    pixels = (reference["clips"] * CLIP_STD + CLIP_MEAN) * 255

    @jax.jit
    def run(trained):
        features, pull = jax.vjp(lambda p: with_params(encoder, params | p)(pixels), trained)
        return features, *pull(reference["cotangent"])

    features, grads = run({name: params[name] for name in params.keys() - frozen_names(encoder)})

    assert kind == "AIM"
    assert relative_error(features, reference["features"]) < 1e-4
    keys = {name: f"grad/{AIM_NAMING.their_names(name)[0]}" for name in grads}
    assert set(keys.values()) == {key for key in reference if key.startswith("grad/")}
    for name, key in keys.items():
        expected = from_torch(name, [reference[key]], grads[name].shape)
        assert relative_error(grads[name], expected) < 1e-4, name


def test_features_and_gradients_match_the_benchmarks_pytorch_encoder(tmp_path):
    oracle = randomised_torch(torch_arr.AIM(width=64, depth=2, heads=4, size=48))
    tensors = {f"backbone.{name}": x.numpy() for name, x in oracle.state_dict().items()}
    safetensors.numpy.save_file(tensors, tmp_path / "aim.safetensors")
    encoder, clips = tiny_aim(), random_clips(2)
    _, params = import_weights(encoder, str(tmp_path / "aim.safetensors"))
    cotangent = np.random.default_rng(1).standard_normal((2, 64), np.float32)
    theirs = oracle(torch.tensor((clips / 255 - CLIP_MEAN) / CLIP_STD).float())
    theirs.backward(torch.tensor(cotangent))

    trained = {name: params[name] for name in params.keys() - frozen_names(encoder)}
    features, pull = jax.vjp(jax.jit(lambda p: with_params(encoder, params | p)(clips)), trained)

    assert relative_error(features, theirs.detach().numpy()) < 1e-4
    expected = {f"backbone.{k}": x.grad for k, x in oracle.named_parameters() if x.requires_grad}
    for name, gradient in pull(cotangent)[0].items():
        tensor = expected.pop(AIM_NAMING.their_names(name)[0]).numpy()
        assert relative_error(gradient, from_torch(name, [tensor], gradient.shape)) < 1e-4, name
    assert not expected


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-4), ("bfloat16", 2e-2)])
def test_full_size_encoder_matches_the_reference_on_clip_weights(shared, dtype, tolerance):
    config = arr_jax.default_config()
    config.model.dtype = dtype
    encoder = AIM(abstract_model(config).encoder.config, dtype=dtype, rngs=nnx.Rngs(0))
    kind, imported = import_weights(encoder, BACKBONES["aim"].checkpoint)
    reference = np.load(shared / "reference/aim_clip_b16.npz")

    feature = call(with_params(encoder, get_params(encoder) | imported), reference["clip"][None])

    assert kind == "CLIP"
    assert relative_error(feature[0], reference["feature"]) < tolerance


def test_full_size_encoder_trains_10_656_000_weights():
    model = abstract_model(arr_jax.default_config())
    frozen = frozen_names(model.encoder)
    assert (
        sum(x.size for k, x in get_params(model.encoder).items() if k not in frozen) == 10_656_000
    )
    assert frozen_names(model) == {"feature_mean", *(f"encoder.{name}" for name in frozen)}


def test_clips_do_not_mix_but_frames_do():
    encoder, clips = randomised(tiny_aim()), random_clips(3)
    changed = clips.copy()
    changed[1] = clips[1, ::-1]

    before, after = call(encoder, clips), call(encoder, changed)

    np.testing.assert_array_equal(before[::2], after[::2])
    assert relative_error(after[1], before[1]) > 1e-3


def test_stochastic_depth_follows_the_key_and_is_off_without_one():
    encoder, clips = randomised(tiny_aim(drop_path=0.5)), random_clips(3)
    first, again, other = (call(encoder, clips, jax.random.key(seed)) for seed in (0, 0, 1))

    np.testing.assert_array_equal(first, again)
    assert relative_error(first, other) > 1e-3
    np.testing.assert_array_equal(call(encoder, clips), call(randomised(tiny_aim()), clips))


def test_remat_draws_the_same_stochastic_depth():
    plain, remat = (randomised(tiny_aim(drop_path=0.5, remat=remat)) for remat in (False, True))
    arguments = random_clips(3), jax.random.key(0)
    assert relative_error(call(remat, *arguments), call(plain, *arguments)) < 1e-5


def as_torch(encoder, prefix="backbone."):
    """The encoder's weights as a PyTorch checkpoint would hold them."""
    tensors = {}
    for name, value in get_params(randomised(encoder)).items():
        value = np.asarray(value)
        if name == "patch_embedding.kernel":
            value = value.reshape(16, 16, 3, -1).transpose(3, 2, 0, 1)
        elif name.endswith("kernel"):
            value = value.T
        elif name == "temporal_embedding":
            value = value[None]
        tensors[AIM_NAMING.their_names(name)[0].replace("backbone.", prefix)] = (
            np.ascontiguousarray(value)
        )
    return tensors


@pytest.mark.parametrize("frames", [1, 4, 16])
def test_kinetics_checkpoint_loads_with_its_temporal_embedding_resampled(tmp_path, frames):
    state = {name: torch.tensor(x) for name, x in as_torch(tiny_aim(num_frames=8)).items()}
    state["cls_head.fc_cls.weight"] = torch.zeros(400, 64)
    meta = {"epoch": 30, "best_score": np.float64(0.8)}
    torch.save({"meta": meta, "state_dict": state}, tmp_path / "k400.pth")

    kind, params = import_weights(tiny_aim(num_frames=frames), str(tmp_path / "k400.pth"))

    table = state["backbone.temporal_embedding"].transpose(1, 2)
    expected = torch.nn.functional.interpolate(table, frames, mode="linear")[0].T
    assert kind == "AIM"
    assert params.keys() == get_params(tiny_aim()).keys()
    np.testing.assert_allclose(params["temporal_embedding"], expected, atol=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, jnp.bfloat16])
def test_clip_loads_from_a_folder(tmp_path, dtype):
    visual = as_torch(tiny_aim(), "visual.")
    visual = {k: v.astype(dtype) for k, v in visual.items() if "Adapter" not in k}
    del visual["visual.temporal_embedding"]
    safetensors.numpy.save_file(visual | {"logit_scale": np.ones(1)}, tmp_path / CLIP_FILE)

    kind, params = import_weights(tiny_aim(), str(tmp_path))

    assert kind == "CLIP"
    assert params.keys() - frozen_names(tiny_aim()) == {"final_norm.scale", "final_norm.bias"}
    assert params["class_embedding"].dtype == np.float32
    np.testing.assert_array_equal(params["class_embedding"], visual["visual.class_embedding"])


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("backbone.ln_pre.bias", None, "backbone.ln_pre.bias is missing"),
        ("backbone.extra", np.zeros(1), "backbone.extra has no place"),
        ("backbone.ln_pre.bias", np.zeros(3), r"backbone.ln_pre.bias gives \(3,\), not \(64,\)"),
        ("backbone.conv1.weight", None, "neither CLIP"),
    ],
)
def test_import_names_the_tensor_that_it_cannot_account_for(tmp_path, name, value, message):
    tensors = {k: v for k, v in (as_torch(tiny_aim()) | {name: value}).items() if v is not None}
    safetensors.numpy.save_file(tensors, tmp_path / "aim.safetensors")
    with pytest.raises(UserError, match=message):
        import_weights(tiny_aim(), str(tmp_path / "aim.safetensors"))


def test_code_in_a_checkpoint_is_not_run(tmp_path):
    class Touches:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    torch.save({"state_dict": {}, "meta": Touches()}, tmp_path / "bad.pth")
    with pytest.raises(UserError, match="not safe to load"):
        import_weights(tiny_aim(), str(tmp_path / "bad.pth"))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", ["weights.safetensors", "weights.pth"])
def test_missing_and_damaged_weight_files_are_named(tmp_path, name):
    with pytest.raises(UserError, match=f"no weights at .*{name}"):
        import_weights(tiny_aim(), str(tmp_path / name))
    (tmp_path / name).write_text("<html>Quota exceeded</html>")
    with pytest.raises(UserError, match=f"{name} .* Download it again"):
        import_weights(tiny_aim(), str(tmp_path / name))
