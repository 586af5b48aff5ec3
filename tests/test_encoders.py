"""Table 6's encoders, against transformers' own classes with small random weights."""

import json

import numpy as np
import pytest
import safetensors.numpy
import torch
import transformers as hf

import arr_jax
from arr_jax import UserError
from arr_jax.config.parsing import with_values
from arr_jax.models.encoders.registry import BACKBONES
from arr_jax.models.params import get_params, with_params
from tests.helpers import (
    abstract_model,
    call,
    logged,
    randomised_torch,
    relative_error,
    tiny_config,
)

SIZES = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
SIZES |= {"intermediate_size": 64, "image_size": 32, "num_frames": 4}
CLASSIFIERS = {
    "timesformer": (hf.TimesformerForVideoClassification, 0.45, 0.225),
    "vivit": (hf.VivitForVideoClassification, 0.5, 0.5),
    "videomae": (hf.VideoMAEForVideoClassification, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
}
CLIPS = np.random.default_rng(0).integers(256, size=(3, 4, 32, 32, 3), dtype=np.uint8)


def saved(model_class, folder, **settings):
    model = randomised_torch(model_class(model_class.config_class(**SIZES | settings)))
    model.save_pretrained(folder)
    return model


def changes(kind, frames=4):
    return {
        "model.encoder.kind": kind,
        "model.encoder.trains": "all",
        "data.frames_per_clip": frames,
    }


def import_encoder(encoder, source):
    return BACKBONES[encoder.config.kind].import_weights(encoder, source)


def imported(kind, folder, frames=4, **more):
    encoder = abstract_model(tiny_config(changes=changes(kind, frames) | more)).encoder
    _, params = import_encoder(encoder, str(folder))
    return encoder, params


def oracle_features(model, kind, clips):
    """What its classifier is given."""
    _, mean, std = CLASSIFIERS[kind]
    model.classifier = torch.nn.Identity()
    pixels = torch.tensor((clips / 255 - mean) / std).float().permute(0, 1, 4, 2, 3)
    return model(pixels).logits.detach().numpy()


@pytest.mark.parametrize("remat", [False, True])
@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_matches_transformers(kind, remat, tmp_path):
    model = saved(CLASSIFIERS[kind][0], tmp_path)
    ours = call(with_params(*imported(kind, tmp_path, **{"train.remat": remat})), CLIPS)
    assert relative_error(ours, oracle_features(model, kind, CLIPS)) < 1e-5


def vjepa2_features(model, clips):
    _, mean, std = CLASSIFIERS["videomae"]
    pixels = torch.tensor((clips / 255 - mean) / std).float().permute(0, 1, 4, 2, 3)
    with torch.no_grad():
        return model(pixels, skip_predictor=True).last_hidden_state.mean(1).numpy()


def test_vjepa2_matches_transformers(tmp_path):
    sizes = {"crop_size": 32, "pred_hidden_size": 12, "pred_num_hidden_layers": 1}
    model = saved(hf.VJEPA2Model, tmp_path, hidden_size=32, **sizes)
    ours = call(with_params(*imported("vjepa2", tmp_path, **{"model.encoder.width": 32})), CLIPS)
    assert relative_error(ours, vjepa2_features(model, CLIPS)) < 1e-5


def test_vjepa2_matches_transformers_on_its_real_weights(shared):
    name, video = BACKBONES["vjepa2"].checkpoint, shared / "data/gtea/videos/S2_Tea_C1.mp4"
    clips = arr_jax.read_frames(video, [20, 20.25, 20.5, 20.75])[None, :, 100:356, 200:456]
    config = with_values(arr_jax.load_config("ek100_plus_vjepa2"), {"model.dtype": "float32"})
    encoder = abstract_model(config).encoder

    ours = call(with_params(encoder, import_encoder(encoder, name)[1]), clips)

    assert relative_error(ours, vjepa2_features(hf.VJEPA2Model.from_pretrained(name), clips)) < 1e-4


@pytest.mark.parametrize(
    ("kind", "table", "steps"), [("timesformer", "time", 8), ("vivit", "position", 4)]
)
def test_learned_positions_are_interpolated_to_the_clip(kind, table, steps, tmp_path):
    model = saved(CLASSIFIERS[kind][0], tmp_path, num_frames=8)
    theirs = getattr(model.base_model.embeddings, f"{table}_embeddings").detach().numpy()[0]
    theirs = theirs[kind == "vivit" :].reshape(steps // 2, 2, -1)

    ours = imported(kind, tmp_path)[1]["temporal_embedding"]

    np.testing.assert_allclose(ours.reshape(steps // 2, -1), theirs.mean(axis=1), atol=1e-6)


def test_videomae_takes_any_clip_length_and_repeats_an_odd_frame(tmp_path):
    saved(hf.VideoMAEForVideoClassification, tmp_path, num_frames=16)
    model = hf.VideoMAEForVideoClassification.from_pretrained(tmp_path, num_frames=4)

    ours = call(with_params(*imported("videomae", tmp_path, frames=3)), CLIPS[:, :3])

    assert relative_error(ours, oracle_features(model, "videomae", CLIPS[:, [0, 0, 1, 2]])) < 1e-5


@pytest.mark.parametrize(
    ("kind", "model_class", "unset"),
    [
        ("timesformer", hf.TimesformerModel, set()),
        ("vivit", hf.VivitModel, set()),
        ("videomae", hf.VideoMAEModel, {"final_norm.scale", "final_norm.bias"}),
        ("videomae", hf.VideoMAEForPreTraining, {"final_norm.scale", "final_norm.bias"}),
    ],
)
def test_checkpoints_without_a_classifier_load_from_either_file(kind, model_class, unset, tmp_path):
    saved(model_class, tmp_path, use_mean_pooling=False, decoder_num_hidden_layers=1)
    tensors = safetensors.numpy.load_file(tmp_path / "model.safetensors")
    torch.save({k: torch.tensor(v) for k, v in tensors.items()}, tmp_path / "pytorch_model.bin")
    (tmp_path / "model.safetensors").unlink()

    encoder, params = imported(kind, tmp_path)

    assert get_params(encoder).keys() - params.keys() == unset


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_an_import_names_any_tensor_that_is_missing_misshapen_or_spare(kind, tmp_path):
    saved(CLASSIFIERS[kind][0], tmp_path, num_hidden_layers=1)
    encoder, _ = imported(kind, tmp_path, **{"model.encoder.depth": 1})
    tensors = safetensors.numpy.load_file(tmp_path / "model.safetensors")

    def error(changed):
        safetensors.numpy.save_file(changed, tmp_path / "model.safetensors")
        with pytest.raises(UserError) as raised:
            import_encoder(encoder, str(tmp_path))
        return str(raised.value)

    assert "extra has no place" in error(tensors | {"extra": np.zeros(1)})
    for name in (name for name in tensors if not name.startswith(("classifier", "fc_norm"))):
        short = name.removeprefix(f"{kind}.")
        assert f"{short} is missing" in error({k: v for k, v in tensors.items() if k != name})
        assert short in error(tensors | {name: np.zeros(3)})


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"num_attention_heads": 4}, r"Set model\.encoder\.heads=4"),
        ({"image_size": 64}, r"Set data\.crop_size=64"),
        ({"hidden_act": "relu"}, "hidden_act relu"),
        ({"model_type": "videomae"}, "model_type videomae"),
    ],
)
def test_settings_that_no_shape_shows_are_checked(setting, message, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(SIZES | setting))
    with pytest.raises(UserError, match=message):
        imported("vivit", tmp_path)


@pytest.mark.parametrize(
    ("kind", "trains", "decoder"),
    [("timesformer", "all", "lstm"), ("vivit", "all", "gru"), ("videomae", "none", "transformer")],
)
def test_each_kind_of_encoder_and_decoder_trains(kind, trains, decoder, cache, tmp_path):
    saved(CLASSIFIERS[kind][0], tmp_path / "weights")
    settings = {"model.encoder.weights": tmp_path / "weights", "model.encoder.trains": trains}
    settings |= {"model.decoder.kind": decoder, "model.decoder.width": 24, "pretrain.steps": 2}
    settings |= {"train.steps": 28, "train.checkpoint_every": 28, "train.learning_rate": 0.01}

    results = arr_jax.train(tiny_config(cache, changes(kind, 3) | settings), tmp_path / "run")

    losses = [line["loss"] for line in logged(tmp_path / "run")]
    assert np.mean(losses[-7:]) < 0.97 * np.mean(losses[:7])  # Seven steps are an epoch.
    assert results["started_from"]["encoder"].lower().startswith(kind)
    assert results["started_from"]["decoder"].startswith("pre-training")
