"""Stored features are read as they were meant, or refused."""

import json
import os
import shutil

import numpy as np
import pytest

import arr_jax
from arr_jax import UserError
from arr_jax.config.resolve import resolve
from arr_jax.data.sources.manifest import MANIFEST
from arr_jax.runs.starting import starting_encoder
from arr_jax.stages.extract import Extractor
from tests.datasets import FPS, feature_dataset, on_features, write_features, write_table
from tests.helpers import dataset, tiny_config, write_video
from tests.test_sources import write_lmdb


def equal_videos(folder, shape, stop, changes=()):
    """Two videos' features of one shape, whose labels end at the row `stop`."""
    for name in "ab":
        write_features(folder / f"{name}.npy", name, *shape)
    write_table(folder, [(name, 2, stop / FPS, "cut") for name in "ab"])
    return on_features(folder, changes)


@pytest.mark.parametrize(
    ("shape", "stop", "width"),
    [
        ((256, 120), 120, 256),
        ((120, 256), 120, 256),
        ((120, 256), 90, 256),
        ((256, 120), 200, 120),
        ((120, 256), 200, 120),
    ],
)
def test_the_labels_settle_which_axis_is_time(tmp_path, shape, stop, width):
    assert dataset(equal_videos(tmp_path, shape, stop)).input.encoder.width == width


@pytest.mark.parametrize(("shape", "stop"), [((256, 120), 90), ((120, 256), 30), ((64, 64), 64)])
def test_axes_that_could_be_read_either_way_must_be_declared(tmp_path, shape, stop):
    with pytest.raises(UserError, match=r"^features of the shape .* Set data\.feature_axes"):
        arr_jax.check(equal_videos(tmp_path, shape, stop))

    stored = np.load(tmp_path / "a.npy")
    for axes, row in {"frames,width": stored[3], "width,frames": stored[:, 3]}.items():
        data = dataset(on_features(tmp_path, {"data.feature_axes": axes}))
        np.testing.assert_array_equal(data.input.videos["a"].read(np.array(3)), row)


def test_files_that_no_label_names_have_no_say_in_the_axes(tmp_path):
    config = equal_videos(tmp_path, (256, 120), 120)
    write_features(tmp_path / "other.npy", "other", 300, 120)
    assert dataset(config).input.encoder.width == 256


@pytest.mark.parametrize("value", [np.nan, -np.inf, 1e300])
def test_check_refuses_features_that_are_not_finite(tmp_path, value):
    config = feature_dataset(tmp_path, ["a", "b"])
    values = np.load(tmp_path / "b.npy").astype(np.float64)
    values[-2, 1] = value
    np.save(tmp_path / "b.npy", values)
    with pytest.raises(UserError, match=r"b\.npy holds NaN or infinity at 11\.5 s"):
        arr_jax.check(config)


def test_check_refuses_a_database_that_is_not_finite(tmp_path):
    write_lmdb(tmp_path, {"a": range(150), "b": range(150)}, lambda i: np.nan if i == 90 else i)
    write_table(tmp_path, [(name, 2, 3, "cut") for name in "ab"])
    with pytest.raises(UserError, match=r"a holds NaN or infinity at 3\.0 s"):
        arr_jax.check(on_features(tmp_path))


@pytest.fixture
def extracted(cache, tmp_path):
    arr_jax.extract(tiny_config(cache), tmp_path / "features")
    return tmp_path / "features"


def as_version_1(folder):
    fields = json.loads((folder / MANIFEST).read_text())
    kept = {key: fields[key] for key in ("interval", "encoder", "trained_on", "key")}
    (folder / MANIFEST).write_text(json.dumps(kept | {"format_version": 1}))


def spacing(config, video):
    return np.diff(dataset(config).input.videos[video].times[:2]).item()


@pytest.mark.parametrize("edit", [str, as_version_1])
def test_a_manifest_does_not_cover_other_features_below_it(extracted, edit):
    edit(extracted)
    config = feature_dataset(extracted / "mine", ["demo_000", "b"])
    assert spacing(config, "demo_000") == 1 / FPS


def test_a_manifest_covers_its_own_files_moved_or_rescaled_and_no_others(extracted):
    (extracted / "below").mkdir()
    (extracted / "demo_000.npy").rename(extracted / "below/moved.npy")
    np.save(extracted / "demo_001.npy", 2 * np.load(extracted / "demo_001.npy"))
    write_features(extracted / "demo_002.npy", "mine", width=16)
    names = ["moved", "demo_001", "demo_002"]
    write_table(extracted, [(name, 2, 3, "cut") for name in names])

    assert [spacing(on_features(extracted), name) for name in names] == [0.5, 0.5, 1 / FPS]


@pytest.mark.parametrize("edit", [str, as_version_1])
def test_extracting_more_videos_keeps_the_earlier_ones_covered(extracted, cache, tmp_path, edit):
    edit(extracted)
    videos = arr_jax.demo_table(tiny_config(cache)).parent
    for name, source in {"x": "demo_000", "y": "demo_001"}.items():
        shutil.copy(videos / f"{source}.mp4", tmp_path / f"{name}.mp4")
    table = write_table(tmp_path, [(name, 2, 3, "cut") for name in "xy"])

    arr_jax.extract(tiny_config(cache, {"data.annotations": table}), extracted)

    write_table(extracted, [(name, 2, 3, "cut") for name in ("x", "demo_002")])
    assert [spacing(on_features(extracted), name) for name in ("x", "demo_002")] == [0.5, 0.5]


def test_extracting_again_replaces_only_what_extract_wrote(extracted, cache):
    arr_jax.extract(tiny_config(cache), extracted)
    write_features(extracted / "demo_001.npy", "mine")
    mine = (extracted / "demo_001.npy").read_bytes()

    with pytest.raises(UserError, match=r"demo_001\.npy is not as extract wrote it"):
        arr_jax.extract(tiny_config(cache), extracted)

    assert (extracted / "demo_001.npy").read_bytes() == mine


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_bytes(path.read_bytes()[:-500] + bytes(500)),
        lambda path: path.write_bytes(path.read_bytes()[:-500]),
        lambda path: np.save(path, np.load(path)[:20]),
    ],
)
def test_damaged_cached_features_are_computed_again(tmp_path, damage):
    config = tiny_config(tmp_path / "cache", {"prepare.enabled": False})
    arr_jax.extract(config, tmp_path / "first")
    damage(next((tmp_path / "cache").glob("features-*/*/*.npy")))

    arr_jax.extract(config, tmp_path / "second")

    for path in (tmp_path / "first").glob("*.npy"):
        np.testing.assert_array_equal(np.load(tmp_path / "second" / path.name), np.load(path))


def test_encoders_of_two_kinds_do_not_share_features_though_they_share_weights():
    def experiment(kind):
        changes = {"model.encoder.kind": kind, "model.encoder.trains": "none"}
        return resolve(tiny_config(changes=changes))

    first, second = experiment("videomae"), experiment("vjepa2")
    weights = starting_encoder(first.start, first.input)

    assert len({Extractor(x.extract, x.input, weights).manifest.key for x in (first, second)}) == 2


@pytest.mark.parametrize("prepares", [True, False])
def test_the_cache_sees_a_change_that_leaves_a_videos_size_time_and_ends(tmp_path, prepares):
    table = write_table(tmp_path, [("v", 2, 3, "cut", "train")], "video,start,stop,action,split")
    config = tiny_config(
        tmp_path / ".cache", {"data.annotations": table, "prepare.enabled": prepares}
    )
    for shade in (50, 200):
        frames = np.zeros((48, 64, 64, 3), np.uint8)
        frames[20:28] = shade
        os.utime(write_video(tmp_path / "v.avi", frames, 4, "rawvideo", "bgr24"), (1e9, 1e9))
        arr_jax.extract(config, tmp_path / str(shade))

    assert not np.allclose(np.load(tmp_path / "50/v.npy"), np.load(tmp_path / "200/v.npy"))
