import logging
import shutil
import subprocess
import sys

import numpy as np
import pytest

import arr_jax
from arr_jax import UserError
from arr_jax.config.parsing import with_values
from arr_jax.data.sources.prepared import FrameStore, PreparedVideo
from arr_jax.data.sources.video import Video
from arr_jax.stages import prepare
from tests.helpers import (
    dataset,
    numbered_frames,
    tiny_config,
    write_files,
    write_video,
)

NAMES = ("a", "b", "c")


@pytest.fixture
def config(tmp_path):
    """Three videos of 25 frames at 10 a second, whose red is ten times the frame's index."""
    rows = [f"{name},1,2,x" for name in NAMES]
    write_files(tmp_path, {"media/t.csv": "\n".join(["video,start,stop,action", *rows])})
    for green, name in enumerate(NAMES):
        frames = numbered_frames(25, 64, 96) * 10
        frames[..., 1] = green
        write_video(tmp_path / f"media/{name}.avi", frames)
    changes = {"data.annotations": tmp_path / "media/t.csv", "prepare.enabled": True}
    return tiny_config(tmp_path / "cache", changes | {"prepare.fps": 4})


def prepared(config):
    videos = dataset(config).input.videos
    return [name for name, video in videos.items() if isinstance(video, PreparedVideo)]


@pytest.mark.parametrize("fps", [3, 4, 10, 25])
def test_a_stored_frame_is_never_later_and_at_most_an_interval_earlier(config, fps, monkeypatch):
    monkeypatch.setattr(prepare, "_FRAMES_A_PIECE", 4)
    config.prepare.fps = fps
    arr_jax.prepare(config)
    video, times = dataset(config).input.videos["a"], np.arange(250) / 100

    pixels = video.read(times, 32)

    shown = np.round(pixels[:, 0, 0, 0] / 10)
    assert pixels.shape == (250, 32, 48, 3) and pixels[..., 1:].max() < 5
    assert (shown <= np.arange(250) // 10).all()
    assert (shown >= np.floor((times - (1 / fps if fps < 10 else 0)) * 10 + 1e-6)).all()
    assert len(video.times) <= 25


def test_tfds_opens_the_dataset_without_tensorflow(config):
    code = (
        "import sys\n"
        "import tensorflow_datasets as tfds\n"
        "frames = tfds.builder_from_directory(sys.argv[1]).as_data_source('frames')\n"
        "row = frames[12]\n"
        "print(len(frames), row['video'], row['microseconds'], row['image'].shape)\n"
        "assert 'tensorflow' not in sys.modules"
    )
    folder = arr_jax.prepare(config)
    printed = subprocess.check_output([sys.executable, "-c", code, folder], text=True)
    assert printed == "33 b'b' 200000 (32, 48, 3)\n"


def test_shards_divide_the_videos_and_open_only_their_own(config, tmp_path):
    whole = (tmp_path / "media/b.avi").read_bytes()
    (tmp_path / "media/b.avi").write_text("still being copied")
    assert arr_jax.prepare(config, 1, 2) is None
    (tmp_path / "media/b.avi").write_bytes(whole)
    assert prepared(config) == ["a", "c"]

    arr_jax.prepare(config, 2, 2)
    arr_jax.prepare(config, 9, 9)
    assert prepared(config) == ["a", "b", "c"]


def test_a_stopped_run_resumes_and_says_what_it_needs(config, monkeypatch, caplog):
    write = FrameStore.write

    def stop_in_b(store, video, images):
        def until_stopped():
            yield next(images)
            raise KeyboardInterrupt

        write(store, video, until_stopped() if video.path.stem == "b" else images)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(FrameStore, "write", stop_in_b)
        arr_jax.prepare(config)
    assert prepared(config) == ["a"]

    monkeypatch.setattr(logging.getLogger("arr_jax"), "propagate", True)
    with caplog.at_level(logging.INFO, "arr_jax"):
        arr_jax.prepare(config)
    assert "2 of the videos will take about" in caplog.text
    assert prepared(config) == ["a", "b", "c"]


def test_a_changed_source_setting_or_record_is_noticed_and_a_move_is_not(config, tmp_path):
    arr_jax.prepare(config)
    config.data.annotations = str(shutil.move(tmp_path / "media", tmp_path / "moved") / "t.csv")
    assert prepared(config) == ["a", "b", "c"]

    write_video(tmp_path / "moved/a.avi", numbered_frames(25))
    records = dataset(config).input.videos["b"].records
    records.write_bytes(records.read_bytes()[:-1])
    assert prepared(config) == ["c"]

    for key, value in {"prepare.fps": 5, "prepare.quality": 50, "data.short_side": 48}.items():
        assert prepared(with_values(config, {key: value})) == []


def test_damaged_records_are_named(config):
    arr_jax.prepare(config)
    video = dataset(config).input.videos["a"]
    stored = video.records.read_bytes()
    video.records.write_bytes(stored[:200] + bytes(5000) + stored[5200:])
    with pytest.raises(UserError, match=r"is damaged\. Delete it"):
        video.read([0, 1], 32)


def test_a_damaged_video_is_named_and_the_others_are_kept(config, monkeypatch):
    read = Video.read

    def fail_in_b(video, *args):
        if video.path.stem == "b":
            raise UserError("b is damaged")
        return read(video, *args)

    monkeypatch.setattr(Video, "read", fail_in_b)
    with pytest.raises(UserError, match=r"^b is damaged$"):
        arr_jax.prepare(config)
    assert prepared(config) == ["a", "c"]


def test_too_little_disk_is_refused_beforehand(config, monkeypatch):
    usage = shutil.disk_usage(".")._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    with pytest.raises(UserError, match=r"3 of the videos will take about .*kB.*Set data\.cache"):
        arr_jax.prepare(config)
    assert prepared(config) == []


def test_a_prepared_video_is_never_opened_again(config, tmp_path, monkeypatch):
    arr_jax.prepare(config)
    monkeypatch.delattr("av.open")
    assert arr_jax.train(config, tmp_path / "run")["targets"] > 0


def test_tfds_is_imported_before_any_thread_can_start():
    program = """
import sys
from arr_jax.data.sources.prepared import FrameStore
assert "tensorflow_datasets" not in sys.modules
FrameStore("cache", 32, 12, 85)
assert "tensorflow_datasets" in sys.modules
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_subactions_draws_its_frames_from_prepared_videos(config, tmp_path):
    arr_jax.prepare(config)
    config.subactions.update(steps=1, nodes=2)
    arr_jax.subactions(config, tmp_path / "run")
    assert (tmp_path / "run/nodes.png").exists()
