"""JPEG folders and stored features."""

import lmdb
import numpy as np
import pytest

import arr_jax
from arr_jax import UserError
from arr_jax.data.sources.frames import frame_folders
from arr_jax.data.sources.video import Video
from arr_jax.example import NO_LABEL
from tests.helpers import (
    numbered_frames,
    tiny_config,
    windows_of,
    write_files,
    write_frames,
    write_video,
)


def open_frames(root, name, fps=None):
    media = frame_folders(root, fps)
    return media.open(media.find(name))


@pytest.mark.parametrize(
    ("video", "folder", "name", "first", "fps", "given"),
    [
        ("P01_10", "P01/rgb_frames/P01_10", "frame_{:010}.jpg", 1, 60, None),
        ("P01_101", "P01/rgb_frames/P01_101", "frame_{:010}.jpg", 1, 50, None),
        ("P01_10", "all", "P01_10_frame_{:010}.jpg", 1, 30, None),
        ("my.clip.mp4", "my.clip", "{}.JPEG", 0, 12, 12),
    ],
)
def test_frames_and_their_video_agree_on_what_a_time_means(
    tmp_path, video, folder, name, first, fps, given
):
    frames = numbered_frames(25) * 10
    write_frames(tmp_path / folder, frames, name, first)
    write_frames(tmp_path / "P01/flow_frames" / video / "u", frames[:2])
    write_frames(tmp_path / "all", frames[:2], "P01_100_frame_{:010}.jpg")
    times = np.concatenate([np.arange(25) / fps, np.arange(1, 30) / fps - 1e-4, [17 / fps + 1 - 1]])

    expected = Video(write_video(tmp_path / "v.avi", frames, fps)).read(times, 16)

    np.testing.assert_allclose(
        open_frames(tmp_path, video, given).read(times, 16), expected, atol=3
    )


def test_rulstms_real_frames_read(shared):
    frames = open_frames(shared / "data/ek100/sample_frames", "P01_01")
    assert frames.duration == pytest.approx(100 / 30)
    assert frames.read([0, 3], 256).shape[:2] == (2, 256)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda files: files[2].unlink(), "starting with frame_0000000003.jpg"),
        (lambda files: files[0].unlink(), "starting with frame_0000000001.jpg"),
        (
            lambda files: files[-1].write_bytes(files[-1].read_bytes()[:-99]),
            "cannot read the frame",
        ),
        (lambda files: files[0].with_name("img1.jpg").touch(), "Move one kind away"),
    ],
)
def test_incomplete_frames_are_named(tmp_path, damage, message):
    write_frames(tmp_path / "v", numbered_frames(5))
    damage(sorted((tmp_path / "v").iterdir()))
    with pytest.raises(UserError, match=message):
        open_frames(tmp_path, "v", 10)


@pytest.mark.parametrize("prefix", ["flow_{}_", "{}_"])
def test_flow_images_beside_the_frames_are_passed_over(tmp_path, prefix):
    write_frames(tmp_path / "v", numbered_frames(5) * 50, "img_{:05}.jpg")
    for axis in "xy":
        write_frames(tmp_path / "v", numbered_frames(4), prefix.format(axis) + "{:05}.jpg")
    assert open_frames(tmp_path, "v", 10).read([0.4], 32)[0, 0, 0, 0] == pytest.approx(200, abs=3)


def test_frames_of_an_unknown_rate_are_not_guessed_at(tmp_path):
    write_frames(tmp_path / "v", numbered_frames(2))
    with pytest.raises(UserError, match=r"Set data\.fps"):
        open_frames(tmp_path, "v")


def numbered(count, width=3):
    """Features that hold their row's index."""
    return np.repeat(np.arange(count, dtype=np.float32)[:, None], width, axis=1)


def write_lmdb(folder, rows, value=lambda index: index):
    with lmdb.open(str(folder), map_size=1 << 24) as database, database.begin(write=True) as writer:
        for video, indices in rows.items():
            for i in indices:
                key = f"{video}_frame_{i + 1:010}.jpg".encode()
                writer.put(key, np.float32([value(i)] * 3).tobytes())


@pytest.fixture
def features(tmp_path):
    """A config for the features of two videos. The scored window's clips end at 0, 1, 2 and 3 s."""
    table = "video,start,stop,action,split\nv.mp4,4,5,a,val\nv1,4,5,a,train"
    write_files(tmp_path, {"t.csv": table})
    changes = {"data.annotations": tmp_path / "t.csv", "data.input": "features", "data.fps": 30}
    return lambda more=(): tiny_config(changes=changes | dict(more))


def window(config):
    windows = windows_of(config, training=False)
    return windows.example(0, np.random.default_rng(0))


@pytest.mark.parametrize("form", ["frames first", "frames last", "lmdb"])
def test_features_of_frames_are_averaged_over_a_clips_times(tmp_path, features, form):
    if form == "lmdb":
        write_lmdb(tmp_path / "rgb", {"v": range(150), "v1": range(160), "v10": range(9)})
    else:
        for name, count in {"v": 150, "v1": 147}.items():
            values = numbered(count).astype(np.float16)
            np.save(tmp_path / name, values.T if form == "frames last" else values)

    assert window(features()).clips.tolist() == [[x] * 3 for x in (0, 22.5, 52.5, 82.5)]

    shifted = window(features({"data.feature_lookahead": 20}))
    assert shifted.clips[:, 0].tolist() == [0, 5, 32.5, 62.5]
    assert shifted.observed.tolist() == [[False, True, True, True]]
    assert shifted.labels["current"][0, 0] == NO_LABEL


def test_a_frame_wise_datasets_features_are_taken_to_see_ahead(tmp_path, features):
    labels = "background\n" * 120 + "a\n" * 30
    files = {"mapping.txt": "0 a\n1 background", "groundTruth/v.txt": labels}
    write_files(tmp_path, files | {"groundTruth/w.txt": labels})
    for name, kind in {"v": np.float32, "w": np.float64}.items():  # Copies would not be split.
        np.save(tmp_path / name, numbered(150).T.astype(kind))
    framewise = {"data.format": "framewise", "data.annotations": tmp_path}

    assert window(features(framewise)).clips[-1, 0] == 82.5 - 11
    assert window(features(framewise | {"data.feature_lookahead": 0})).clips[-1, 0] == 82.5


def test_a_sparse_lmdb_serves_only_the_windows_that_it_covers(tmp_path, features):
    write_lmdb(tmp_path / "rgb", {"v": range(44, 112, 7), "v1": range(44, 119, 7)})
    assert window(features({"data.num_clips": 2})).clips[:, 0].tolist() == [51, 79]
    assert arr_jax.check(features({"data.num_clips": 2}))["classes"] == 1
    with pytest.raises(UserError, match=r"(?s)2 problems.*v has no feature for 0\.50 s"):
        arr_jax.check(features())


def test_a_truncated_lmdb_is_refused(tmp_path, features):
    write_lmdb(tmp_path / "rgb", dict.fromkeys(["v", "v1"], range(900)))
    stored = tmp_path / "rgb/data.mdb"
    stored.write_bytes(stored.read_bytes()[:20000])
    with pytest.raises(UserError, match="truncated"):
        arr_jax.check(features())


@pytest.mark.parametrize(
    ("values", "cut", "message"),
    [
        (numbered(80), 0, r"labels run to 5\.0 s, but .*v1\.npy lasts 2\.7 s"),
        (numbered(150), 50, "cannot read the features"),
        (numbered(160, width=4), 0, "has 4 values a row, where others have 3"),
        (np.zeros(150), 0, "two axes"),
        (np.array([[None]]), 0, "cannot read the features"),
    ],
)
def test_bad_feature_files_are_named(tmp_path, features, values, cut, message):
    np.save(tmp_path / "v", numbered(150))
    np.save(path := tmp_path / "v1.npy", values)
    path.write_bytes(path.read_bytes()[: -cut or None])
    with pytest.raises(UserError, match=message):
        arr_jax.check(features())


def test_features_that_are_not_finite_are_named(tmp_path, features):
    for name in ("v", "v1"):
        np.save(tmp_path / name, np.where(numbered(150) == 60, np.nan, 0))
    with pytest.raises(UserError, match=r"v\.npy holds NaN or infinity at 2\.0 s"):
        window(features())


def test_breakfasts_real_features_train(shared, tmp_path):
    changes = {"data.format": "framewise", "data.annotations": shared / "data/breakfast_coffee"}
    changes |= {"data.input": "features", "data.fps": 15, "data.background": "SIL"}
    results = arr_jax.train(tiny_config(changes=changes), tmp_path)
    assert results["started_from"]["encoder"] == "stored features"
    assert arr_jax.evaluate(tmp_path) == results
