"""Pre-training: what it sees, what it reports, and what it hands on."""

import json
import shutil

import numpy as np
import pytest

import arr_jax
from arr_jax import UserError
from arr_jax.data import demo
from arr_jax.data.footage import StepWindows
from arr_jax.main import main
from arr_jax.runs.workdir import Workdir
from tests.helpers import (
    damaged,
    logged,
    numbered_frames,
    starting,
    tiny_config,
    tiny_flags,
    train_until_interrupted,
    write_files,
    write_video,
)

PRETRAIN = {"pretrain.steps": 6}


def pretraining(cache, changes=()):
    return tiny_config(cache, PRETRAIN | dict(changes))


@pytest.fixture(scope="module")
def whole(cache, tmp_path_factory):
    """The workdir of a run that pre-trained and then trained, and its results."""
    workdir = tmp_path_factory.mktemp("whole")
    return workdir, arr_jax.train(pretraining(cache), workdir)


@pytest.fixture
def windows_read(monkeypatch):
    """The features of every window that pre-training reads."""
    read, example = [], StepWindows.example

    def record(self, *args):
        steps = example(self, *args)
        read.append(steps.features)
        return steps

    monkeypatch.setattr(StepWindows, "example", record)
    return read


def test_one_command_pretrains_and_then_trains(whole, trained):
    workdir, results = whole

    assert [line["step"] for line in logged(workdir / "pretrain")] == list(range(1, 7))
    assert [line["step"] for line in logged(workdir)] == list(range(1, 10))
    assert results["pretrain"]["videos"] == results["pretrain"]["held_out_videos"] == 1
    assert results["started_from"]["decoder"].startswith("pre-training on 1 video")
    assert results["trained_on_split"] is False
    assert arr_jax.evaluate(workdir) == results
    assert logged(workdir)[0]["prediction_loss"] != logged(trained)[0]["prediction_loss"]
    assert logged(workdir)[0]["recognition_loss"] == logged(trained)[0]["recognition_loss"]
    assert not (trained / "pretrain").exists()


def test_hooks_see_every_step_of_both_stages_once_it_is_logged(whole, cache, tmp_path):
    seen = []

    def hook(now):
        last = logged(tmp_path / "pretrain" if now.stage == "pretrain" else tmp_path)[-1]
        assert (last["step"], last["loss"]) == (now.step, now.metrics["loss"])
        seen.append((now.stage, now.step, now.is_last))

    assert arr_jax.train(pretraining(cache), tmp_path, hooks=[hook]) == whole[1]
    steps = {"pretrain": 6, "train": 9}
    assert seen == [(stage, i, i == n) for stage, n in steps.items() for i in range(1, n + 1)]


def test_a_run_stopped_in_pretraining_resumes_to_the_same_end(whole, cache, tmp_path):
    train_until_interrupted(pretraining(cache), tmp_path, last=5)
    with pytest.raises(UserError, match=r"pretrain\.steps is 6 there"):
        arr_jax.train(pretraining(cache, {"pretrain.steps": 7}), tmp_path)
    more = {"pretrain.videos": [demo.render(cache, 6).parent]}
    with pytest.raises(UserError, match="began on other videos"):
        arr_jax.train(pretraining(cache, more), tmp_path)

    assert arr_jax.train(pretraining(cache), tmp_path) == whole[1]
    for stage in ("pretrain", "."):
        ours, theirs = ([x["loss"] for x in logged(run / stage)] for run in (tmp_path, whole[0]))
        assert ours == theirs


def test_a_pretrained_decoder_starts_any_number_of_runs(whole, cache, tmp_path, capsys):
    flags = [*tiny_flags(cache), "--config.pretrain.steps=6", f"--workdir={tmp_path / 'once'}"]
    assert main(["pretrain", *flags]) == 0
    assert "for copying the last" in capsys.readouterr().out
    stored = json.loads((tmp_path / "once/results.json").read_text())
    assert stored == {"pretrain": whole[1]["pretrain"]}

    reusing = pretraining(cache, {"model.decoder.weights": tmp_path / "once"})
    results = arr_jax.train(reusing, tmp_path / "later")

    assert results | stored == whole[1]
    assert not (tmp_path / "later/pretrain").exists()
    reusing.model.decoder.heads = 2
    with pytest.raises(UserError, match=r"Set model\.decoder\.heads=4"):
        starting(reusing)
    with pytest.raises(UserError, match=r"give it as model\.decoder\.weights"):
        starting(pretraining(cache, {"init_from": tmp_path / "once"}))
    assert main(["train", *flags, "--config.train.warmup=0.1", "--config.train.steps=2"]) == 0


def test_broken_short_and_held_out_files_are_skipped_and_listed(cache, tmp_path):
    source, folder = demo.render(cache, 6).parent, tmp_path / "clips"
    write_files(folder, {"a/empty.mp4": "", "a/page.mp4": "<html>", "b/list.csv": "no video"})
    copies = {"a/good": 3, "b/good": 4, "b/same": 4, "renamed": 1, "demo_001": 5}
    for name, number in copies.items():
        shutil.copy(source / f"demo_00{number}.mp4", folder / f"{name}.mp4")
    (folder / "gone.mp4").symlink_to(tmp_path / "nowhere")
    write_video(folder / "short.mkv", numbered_frames(35))
    shutil.move(damaged(tmp_path, range(20, 50)), folder / "hole.mov")
    config = pretraining(cache, {"pretrain.videos": [folder, folder / "a"]})

    figures = arr_jax.pretrain(config, tmp_path / "run")

    skipped = json.loads((tmp_path / "run/pretrain/skipped.json").read_text())
    reasons = {"a/empty.mp4": "cannot read", "gone.mp4": "cannot be read", "hole.mov": "damaged"}
    reasons |= {"a/page.mp4": "cannot read", "b/same.mp4": "a copy", "short.mkv": "too short"}
    reasons |= {"renamed.mp4": "dataset's videos", "demo_001.mp4": "dataset's videos"}
    assert skipped.keys() == {str(folder / name) for name in reasons}
    assert all(reason in skipped[str(folder / name)] for name, reason in reasons.items())
    assert (figures["videos"] + figures["held_out_videos"], figures["skipped"]) == (4, 8)


def test_kinetics_clips_need_no_annotations(shared, cache, tmp_path):
    changes = {"data.demo_videos": 0, "data.num_clips": 8}
    config = pretraining(cache, changes | {"pretrain.videos": [shared / "data/kinetics400"]})

    figures = arr_jax.pretrain(config, tmp_path)

    assert (figures["videos"], figures["held_out_videos"], figures["skipped"]) == (2, 1, 0)


def test_a_decoder_that_saw_a_held_out_video_is_refused(whole, cache, tmp_path):
    for name in ("x", "y"):  # Whichever is held out, the other is a copy of the val video.
        shutil.copy(demo.render(cache, 3).with_name("demo_001.mp4"), tmp_path / f"{name}.mp4")
    alone = {"data.demo_videos": 0, "pretrain.videos": [tmp_path]}
    assert arr_jax.pretrain(pretraining(cache, alone), tmp_path / "run")["mse"] is None
    with pytest.raises(UserError, match="pre-trained on demo_001, which this run holds out"):
        starting(pretraining(cache, {"model.decoder.weights": tmp_path / "run"}))

    with pytest.raises(UserError, match="which this run holds out"):
        starting(
            pretraining(cache, {"model.decoder.weights": whole[0], "data.train_splits": "val"})
        )


def clock_features(folder, videos, seconds=60, fps=4):
    """Features whose first channel is their time, and whose second is their video's number."""
    for number, video in enumerate(videos):
        times = np.arange(seconds * fps) / fps
        np.save(folder / f"{video}.npy", np.stack([times, np.full_like(times, number)], axis=1))
    return {"data.input": "features", "data.media": folder, "data.fps": fps}


def test_steps_are_a_clip_apart_and_the_errors_are_held_out(cache, tmp_path, windows_read):
    rows = "".join(f"{v},5,9,cut,{'val' if v == 'c' else 'train'}\n" for v in "abc")
    write_files(tmp_path, {"t.csv": f"video,start,stop,action,split\n{rows}"})
    changes = {"data.annotations": tmp_path / "t.csv", "data.clip_seconds": 2}
    config = pretraining(cache, clock_features(tmp_path, "abc") | changes)

    figures = arr_jax.pretrain(config, tmp_path / "run")

    times, numbers = np.moveaxis(windows_read, -1, 0)
    assert (np.diff(times) == 2).all() and times.shape[1] == 5
    assert set(numbers.flat) == {0, 1}
    assert [video.name for video in Workdir(tmp_path / "run").pretraining.seen()] == [
        "ab"[1 - int(numbers[-1, 0])]
    ]
    assert figures["copy_last_mse"] == pytest.approx(2**2 / 2)
    assert figures["window_mean_mse"] == pytest.approx(np.mean(np.square([2, 3, 4, 5])) / 2)


def test_egteas_test_clips_are_skipped(cache, tmp_path, windows_read):
    def row(video, start, stop):
        return f"{video}-{start * 1000}-{stop * 1000}-F000001-F000002 1 1 1\n"

    videos = ["P01-R01-Pasta", "P02-R01-Pasta"]
    files = {"action_idx.txt": "Cut bread 1", "verb_idx.txt": "Cut 1", "noun_idx.txt": "bread 1"}
    for split, (start, stop) in {1: (30, 35), 2: (40, 45)}.items():
        files[f"train_split{split}.txt"] = "".join(row(video, 5, 9) for video in videos)
        files[f"test_split{split}.txt"] = "".join(row(video, start, stop) for video in videos)
    changes = {"data.format": "egtea", "data.annotations": write_files(tmp_path, files)}
    changes |= clock_features(tmp_path, videos) | {"model.encoder.width": 2}

    arr_jax.pretrain(pretraining(cache, changes), tmp_path / "run")

    times = np.array(windows_read)[..., 0]
    assert ((times[:, -1] < 30) | (times[:, 0] >= 35)).all()
    assert times.min() == 0 and times.max() > 59
    reusing = changes | {"model.decoder.weights": tmp_path / "run"}
    assert starting(pretraining(cache, reusing)).seen_videos == set()
    with pytest.raises(UserError, match="which this run holds out"):
        starting(pretraining(cache, reusing | {"data.fold": 2}))


def test_a_key_makes_each_step_a_clip(whole, cache, tmp_path):
    config = pretraining(cache, {"pretrain.clips": True})
    figures = arr_jax.pretrain(config, tmp_path / "run")

    arr_jax.extract(config, tmp_path / "features")
    stored = {"data.input": "features", "data.media": tmp_path / "features"}
    again = arr_jax.pretrain(pretraining(cache, stored), tmp_path / "again")

    assert (
        again["copy_last_mse"] == figures["copy_last_mse"] != whole[1]["pretrain"]["copy_last_mse"]
    )


def test_short_videos_train_without_pretraining(cache, tmp_path):
    for name, count in {"a": 30, "b": 31}.items():
        write_video(tmp_path / f"{name}.mkv", numbered_frames(count))
    write_files(tmp_path, {"t.csv": "video,start,stop,action\na,1,2,cut\nb,1,2,cut"})
    config = pretraining(cache, {"data.annotations": tmp_path / "t.csv", "train.steps": 1})

    with pytest.raises(UserError, match="no video can give pre-training a window of 4 s"):
        arr_jax.pretrain(config, tmp_path / "run")
    assert arr_jax.train(config, tmp_path / "run")["started_from"]["decoder"] == "random"
