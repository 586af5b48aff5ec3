"""`extract`, and training on a frozen encoder's cached features."""

import json
import shutil

import numpy as np
import pytest

import arr_jax
from arr_jax import UserError
from arr_jax.config.resolve import resolve
from arr_jax.data import demo
from arr_jax.data.sources.manifest import FORMAT_VERSION, MANIFEST
from arr_jax.main import main
from arr_jax.models.encoders.registry import BACKBONES
from arr_jax.models.freezing import frozen_names
from arr_jax.models.params import get_params, with_params
from arr_jax.runs.weights import Weights
from arr_jax.runs.workdir import Workdir
from arr_jax.stages.extract import Extractor, freeze
from tests.helpers import (
    abstract_model,
    call,
    dataset,
    randomised,
    starting,
    tiny_config,
    windows_of,
    write_files,
    write_video,
)

FROZEN = {"model.encoder.trains": "none", "data.eval_crops": 1}


@pytest.fixture
def encoded(monkeypatch):
    """The videos that have been encoded."""
    names, compute = [], Extractor._compute

    def record(self, videos):
        names.extend(video.path.stem for video in videos.values())
        return compute(self, videos)

    monkeypatch.setattr(Extractor, "_compute", record)
    return names


def test_a_runs_features_are_what_its_encoder_gives_for_the_centre_crop(trained, cache, tmp_path):
    changes = {"data.feature_interval": 0.375}
    arr_jax.extract(trained, tmp_path, changes)
    pixels = tiny_config(cache, {"data.eval_crops": 1})
    stored = tiny_config(cache, {"data.input": "features", "data.media": tmp_path})
    model = abstract_model(pixels, Workdir(trained).vocabulary())
    encoder = with_params(model, Workdir(trained).restore().params).encoder

    read = dataset(stored).input.vectors("demo_001", np.array([0, 0.375, 0.74, 30.1]))

    centre = dataset(pixels).input.centre("demo_001", np.array([0, 0.375, 0.375, 30]))
    np.testing.assert_allclose(read, call(encoder, centre), atol=1e-5)


def test_a_frozen_encoder_runs_once_for_any_number_of_runs(tmp_path, encoded):
    config = tiny_config(tmp_path / "cache", FROZEN)
    arr_jax.train(config, tmp_path / "first")
    assert encoded == ["demo_000", "demo_002", "demo_001"]

    config.train.learning_rate /= 2
    arr_jax.train(config, tmp_path / "second")
    arr_jax.extract(config, tmp_path / "features")
    assert encoded == ["demo_000", "demo_002", "demo_001"]

    config.data.update(input="features", media=str(tmp_path / "features"))
    results = arr_jax.train(config, tmp_path / "third")
    assert results["started_from"]["encoder"] == "stored features of random"
    assert results["trained_on_split"] is False


def feature_key(config, params):
    experiment, weights = resolve(config), Weights(params, {"encoder": ""})
    return Extractor(experiment.extract, experiment.input, weights).manifest.key


def test_features_are_keyed_by_what_changes_them(config):
    def key(changes=(), edit=lambda params: {}):
        return feature_key(tiny_config(changes=changes), params | edit(params))

    params = starting(config).params
    hidden, out = (f"encoder.blocks.0.mlp_adapter.{layer}.kernel" for layer in ("hidden", "out"))
    assert key() == key({"data.num_clips": 2}) == key(edit=lambda p: {hidden: p[hidden] + 1})

    settings = {"data.clip_seconds": 2, "data.feature_interval": 1, "data.short_side": 40}
    settings |= {"data.frames_per_clip": 1, "model.dtype": "bfloat16", "model.encoder.heads": 4}
    keys = [key(), *(key({name: value}) for name, value in settings.items())]
    keys += [key(edit=lambda p: {out: p[out] + 1})]
    keys += [key(edit=lambda p: {out: p[out] + 1, hidden: p[hidden] + 1})]
    assert len(set(keys)) == len(keys)


def test_seeds_share_a_pretrained_encoders_features(config, monkeypatch):
    model = abstract_model(config)
    clip = {
        k: np.ones(v.shape, "f")
        for k, v in get_params(model.encoder).items()
        if k in frozen_names(model.encoder)
    }
    entry = BACKBONES["aim"]._replace(import_weights=lambda *_: ("CLIP", clip))
    monkeypatch.setitem(BACKBONES, "aim", entry)
    config.model.encoder.weights = "clip"

    def key(seed):
        config.seed = seed
        return feature_key(config, starting(config).params)

    assert key(0) == key(1)


def test_features_keep_their_tables_spelling_and_remember_what_their_encoder_saw(
    trained, cache, tmp_path
):
    for folder, source in {"x": "demo_000", "y": "demo_001", "z": "demo_002"}.items():
        (tmp_path / "media" / folder).mkdir(parents=True)
        name = "demo_002" if folder == "z" else "v"
        shutil.copy(
            demo.render(cache, 3).with_stem(source).with_suffix(".mp4"),
            tmp_path / "media" / folder / f"{name}.mp4",
        )
    rows = "x/v.mp4,3,4,a,train\ny/v,3,4,b,train\nz/demo_002.mp4,3,4,a,val"
    table = write_files(tmp_path, {"t.csv": f"video,start,stop,action,split\n{rows}"}) / "t.csv"
    flags = [f"--config.data.annotations={table}", f"--output={tmp_path / 'out'}"]

    assert main(["extract", f"--workdir={trained}", *flags]) == 0

    changes = {"data.annotations": table, "data.input": "features", "data.media": tmp_path / "out"}
    assert arr_jax.train(tiny_config(cache, changes), tmp_path / "run")["trained_on_split"] is True

    manifest = json.loads((tmp_path / "out" / MANIFEST).read_text())
    (tmp_path / "out" / MANIFEST).write_text(json.dumps(manifest | {"key": "another"}))
    with pytest.raises(UserError, match="features' encoder have changed"):
        arr_jax.evaluate(tmp_path / "run")
    (tmp_path / "out" / MANIFEST).write_text(
        json.dumps(manifest | {"format_version": FORMAT_VERSION + 1})
    )
    with pytest.raises(UserError, match="Upgrade arr_jax"):
        arr_jax.evaluate(tmp_path / "run")


def test_other_features_are_not_overwritten(config, tmp_path):
    (tmp_path / "demo_000.npy").write_text("mine")
    with pytest.raises(UserError, match="already holds other features"):
        arr_jax.extract(config, tmp_path)
    assert (tmp_path / "demo_000.npy").read_text() == "mine"


@pytest.mark.parametrize("interval", [1 / 15, 0.5])
@pytest.mark.parametrize("start_frame", [17, 30, 68])
def test_later_pixels_cannot_move_a_window_of_cached_features(tmp_path, start_frame, interval):
    """At 15 frames a second, the last frame that a target may see is 15 before its start."""
    frames = np.random.default_rng(0).integers(256, size=(90, 36, 48, 3), dtype=np.uint8)
    table = tmp_path / "table.csv"
    table.write_text(f"video,start,stop,action,split\nv,{start_frame / 15},5,a,val")
    changes = {"data.annotations": table, "data.feature_interval": interval}
    config = tiny_config(tmp_path / "cache", FROZEN | changes)
    weights = Weights(get_params(randomised(abstract_model(config))), {"encoder": "random"})

    def features(first_changed):
        changed = np.concatenate([frames[:first_changed], 255 - frames[first_changed:]])
        write_video(tmp_path / "v.avi", changed, fps=15)
        windows = freeze(resolve(config).extract, windows_of(config, training=False), weights)
        return windows.example(0, np.random.default_rng(0)).clips

    last_allowed, original = start_frame - 15, features(len(frames))

    assert original.shape == (4, 16)
    np.testing.assert_array_equal(features(last_allowed + 1), original)
    newest_seen = int(last_allowed / 15 / interval + 1e-6) * interval
    assert not np.array_equal(features(int(15 * newest_seen + 1e-6)), original)
