"""What is held out stays held out, and a score on anything else is marked."""

import collections
import itertools
import re

import numpy as np
import pytest

import arr_jax
from arr_jax import UserError
from arr_jax.config.parsing import with_values
from arr_jax.data.recordings import Recording, recognise
from tests.datasets import (
    actions_of,
    feature_dataset,
    scored_videos,
    write_noise_video,
    write_table,
)
from tests.helpers import dataset, tiny_config, write_frames, write_video


def day(number, count=20):
    return [f"day{number}/GX{i:02}" for i in range(count)]


def videos_in(config, split):
    return {segment.video for segment in dataset(config).segments(split)}


def test_adding_a_second_day_moves_and_renames_no_video(tmp_path):
    arr_jax.train(feature_dataset(tmp_path / "data", day(1)), tmp_path / "first")
    config = feature_dataset(tmp_path / "data", day(1) + day(2))

    results = arr_jax.train(
        with_values(config, {"init_from": tmp_path / "first"}), tmp_path / "next"
    )

    before, after = (scored_videos(tmp_path / run) for run in ("first", "next"))
    assert set() < before == after & set(day(1)) < after == videos_in(config, "val")
    assert results["trained_on_split"] is False


def changed(videos, rng):
    """The same recordings in another order, with others added and with folders renamed."""
    folders = {"": rng.choice(["", "old"]), "day1": rng.choice(["day1", "monday", "x/day1"])}
    renamed = {}
    for name, recording in videos.items():
        folder, _, stem = name.rpartition("/")
        renamed[f"{folders[folder] or 'day0'}/{stem}"] = recording
    renamed |= {name: name for name in day(2, rng.integers(12))}
    return {name: renamed[name] for name in rng.permutation(list(renamed)).tolist()}


@pytest.mark.parametrize("input", ["features", "labels"])
@pytest.mark.parametrize("seed", range(4))
def test_no_change_of_videos_puts_a_trained_one_into_val_unmarked(tmp_path, input, seed):
    rng, changes = np.random.default_rng(seed), {"data.input": input}
    names = day(1, rng.integers(2, 12))
    videos = {name.removeprefix("day1/" * (seed % 2)): name for name in names}
    arr_jax.train(feature_dataset(tmp_path / "old", videos, changes), tmp_path / "first")
    trained = set(names) - {videos[name] for name in scored_videos(tmp_path / "first")}
    videos, changes = changed(videos, rng), changes | {"init_from": tmp_path / "first"}

    automatic = arr_jax.train(feature_dataset(tmp_path / "new", videos, changes), tmp_path / "a")

    assert not trained & {videos[name] for name in scored_videos(tmp_path / "a")}
    assert automatic["trained_on_split"] is False
    for is_trained in (True, False):
        val = rng.choice([name for name, x in videos.items() if (x in trained) == is_trained])
        split = {name: "val" if name == val else "train" for name in videos}
        config = feature_dataset(tmp_path / "new", videos, changes, split=split.get)
        assert arr_jax.train(config, tmp_path / str(is_trained))["trained_on_split"] is is_trained


@pytest.mark.parametrize("seed", range(10))
def test_adding_or_reordering_videos_moves_none_out_of_training(tmp_path, seed):
    rng = np.random.default_rng(seed)
    names = rng.permutation(day(1) + day(2)).tolist()
    few = feature_dataset(tmp_path / "few", names[:25])
    copies = {f"day3/{i}": name for i, name in enumerate(rng.choice(names, 4).tolist())}
    videos = {name: name for name in rng.permutation(names).tolist()} | copies

    many = feature_dataset(tmp_path / "many", videos)

    assert not videos_in(few, "train") & videos_in(many, "val")
    assert videos_in(few, "val") - set(copies.values()) <= videos_in(many, "val")


def test_the_mark_follows_content_and_not_names(tmp_path):
    def is_marked(run, videos, source=None):
        """Trains on the first of two videos, and scores the second."""
        changes = {"init_from": tmp_path / source / "run" if source else ""}
        split = dict(zip(videos, ["train", "val"], strict=True))
        config = feature_dataset(tmp_path / run, videos, changes, split=split.get)
        return arr_jax.train(config, tmp_path / run / "run")["trained_on_split"]

    assert not is_marked("first", {"a": "x", "b": "y"})
    assert is_marked("renamed", {"c": "z", "d": "x"}, "first")
    assert not is_marked("namesake", {"c": "z", "a": "w"}, "first")
    assert is_marked("heir", {"e": "v", "f": "x"}, "namesake")


@pytest.mark.parametrize("form", ["re-encoded", "frames", "features"])
def test_a_trained_video_is_recognised_in_another_form(cache, tmp_path, form):
    def config(val, changes):
        rows = [(x, *row, "val" if x == val else "train") for x in "ab" for row in actions_of(x)]
        table = write_table(tmp_path, rows, "video,start,stop,action,split")
        return tiny_config(cache, {"data.annotations": table, "train.steps": 1} | changes)

    for name in "ab":
        write_noise_video(tmp_path / f"videos/{name}.mkv", name)
    arr_jax.train(config("b", {"data.media": tmp_path / "videos"}), tmp_path / "first")
    changes = {"data.media": tmp_path / form, "init_from": tmp_path / "first", "data.fps": 4}
    (tmp_path / form).mkdir()
    for name in "ab":
        frames = arr_jax.read_frames(tmp_path / f"videos/{name}.mkv", np.arange(48) / 4)
        if form == "frames":
            write_frames(tmp_path / form / name, frames)
        elif form == "re-encoded":
            write_video(tmp_path / form / f"{name}.avi", frames, 4)
    if form == "features":
        arr_jax.extract(tmp_path / "first", tmp_path / form)
        changes["init_from"] = ""
    changes["data.input"] = "video" if form == "re-encoded" else form

    assert arr_jax.train(config("a", changes), tmp_path / "next")["trained_on_split"] is True


def test_outputs_use_the_tables_own_names(tmp_path):
    names = ["day1/a.mp4", "day1/b"]
    arr_jax.train(feature_dataset(tmp_path, names, {"data.eval_split": "train"}), tmp_path / "run")
    arr_jax.evaluate(tmp_path / "run", {"data.eval_split": "val"})
    assert {*scored_videos(tmp_path / "run"), *scored_videos(tmp_path / "run", "train")} == {*names}


@pytest.mark.parametrize("input", ["video", "frames", "features"])
def test_identical_files_in_train_and_val_are_refused(tmp_path, input):
    split = {"a": "train", "b": "train", "copy": "val"}
    videos = {"a": "a", "b": "b", "copy": "b"}
    config = feature_dataset(tmp_path, videos, {"data.input": input}, split=split.get)
    for name, recording in videos.items():
        write_noise_video(tmp_path / f"{name}.avi", recording)
        write_frames(
            tmp_path / name, arr_jax.read_frames(tmp_path / f"{name}.avi", np.arange(48) / 4)
        )

    with pytest.raises(UserError, match=r"csv:10: copy is in val, but is identical to b, .*csv:6"):
        arr_jax.check(config)


def test_videos_that_differ_only_in_the_middle_are_not_identical(tmp_path):
    for number, name in enumerate("ab"):
        frames = np.zeros((48, 64, 64, 3), np.uint8)
        frames[20:28] = 100 + number
        write_video(tmp_path / f"{name}.avi", frames, 4, "rawvideo", "bgr24")
    rows = [("a", 3, 4, "cut", "train"), ("b", 3, 4, "cut", "val")]
    table = write_table(tmp_path, rows, "video,start,stop,action,split")
    found = arr_jax.check(tiny_config(tmp_path / ".cache", {"data.annotations": table}))
    assert found["splits"]["val"]["videos"] == 1


def sides_of(config):
    """The side of each video, where `holdout` is a side of its own."""
    return {x: side for side in ("train", "val", "holdout") for x in videos_in(config, side)}


def assert_together(sides, group):
    found = collections.defaultdict(set)
    for video, side in sides.items():
        found[group(video)].add(side)
    assert sorted(map(tuple, {frozenset(x) for x in found.values()})) == [
        ("holdout",),
        ("train",),
        ("val",),
    ]


NUMBERS = itertools.count()
TAKES = [f"take{take}_cam{camera}" for take in range(20) for camera in range(3)]


def take(name):
    return name.partition("_")[0]


def test_an_automatic_split_keeps_identical_files_together(tmp_path):
    assert_together(sides_of(feature_dataset(tmp_path, {x: take(x) for x in TAKES})), take)


def test_a_column_or_a_pattern_keeps_groups_together(tmp_path):
    def typed(name):
        return take(name).upper() if name.endswith("0") else take(name)

    by_column = sides_of(feature_dataset(tmp_path, TAKES, group=typed))
    by_pattern = sides_of(feature_dataset(tmp_path, TAKES, {"data.group_pattern": r"take\d+"}))

    assert_together(by_column, take)
    assert by_pattern == by_column


def test_pretraining_measures_its_error_on_whole_groups(tmp_path):
    config = feature_dataset(tmp_path, TAKES, {"pretrain.steps": 1}, group=take)
    figures = arr_jax.pretrain(config, tmp_path / "run")
    seen = collections.Counter(
        re.findall(r"take\d+", (tmp_path / "run/pretrain/videos.json").read_text())
    )
    assert figures["held_out_videos"] > 0 and set(seen.values()) == {3}


def test_the_interval_resamples_whole_groups(tmp_path):
    def width(run, **columns):
        config = feature_dataset(tmp_path, {x: take(x) for x in names}, changes, **columns)
        return np.ptp(arr_jax.train(config, tmp_path / run)["headline"]["interval"])

    names = [f"take{take}_cam{camera}" for take in range(12) for camera in range(8)]
    changes = {"data.input": "labels", "data.eval_split": "train"}
    alone = width("alone", split=lambda _: "train")
    assert width("grouped", split=lambda _: "train", group=take) > 1.3 * alone


@pytest.mark.parametrize(
    ("changes", "columns", "message"),
    [
        ({"data.group_pattern": "take("}, {}, "no regular expression"),
        ({"data.group_pattern": "P[0-9]"}, {}, "matches no video's name, such as take0_cam0"),
        ({"data.group_pattern": "take"}, {}, "videos of one group, count as one"),
        ({}, {"group": lambda _: next(NUMBERS)}, "Give each video one group"),
    ],
)
def test_groups_that_cannot_be_meant_are_refused(tmp_path, changes, columns, message):
    with pytest.raises(UserError, match=message):
        arr_jax.check(feature_dataset(tmp_path, TAKES[:6], changes, **columns))


def test_breakfasts_holdout_shares_no_person_with_training(shared):
    changes = {"data.annotations": shared / "data/breakfast", "data.input": "labels"}
    changes["data.eval_split"] = "holdout"
    data = dataset(with_values(arr_jax.load_config("breakfast"), changes))

    trained, held = ({s.video[:3] for s in x} for x in (data.training, data.segments("holdout")))

    assert len(trained | held) == 39 and 4 <= len(held) <= 12 and not trained & held


def test_videos_of_one_file_name_are_recognised_without_comparing_each_with_all():
    known, ours = ([Recording(f"{x}{i}/video", "", "2.00") for i in range(50)] for x in "ab")
    assert [len(same) for same in recognise(known, ours).values()] == [1] * 50
