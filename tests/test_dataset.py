import dataclasses

import pytest

import arr_jax
from arr_jax import UserError
from arr_jax.config.resolve import resolve
from arr_jax.data.dataset import Sides
from arr_jax.data.inputs import Input
from arr_jax.data.joining import open_dataset
from arr_jax.data.readers.table import read_table
from arr_jax.data.recordings import Past
from arr_jax.data.sources import media
from arr_jax.data.sources.media import names_alone, video_files
from arr_jax.data.sources.video import Video
from tests.datasets import rng_of
from tests.helpers import numbered_frames, tiny_config, write_video

INPUT = Input(sampling=None, encoder=None)


@pytest.fixture
def load(tmp_path):
    """Opens a table's rows over three-second videos with these file names."""

    def load(rows, files, header="video,start,stop,action,split"):
        for name in files:
            (tmp_path / "media" / name).parent.mkdir(parents=True, exist_ok=True)
            frames = numbered_frames(30)
            frames[0] = rng_of(name).integers(256, size=frames[0].shape)
            write_video(tmp_path / "new.avi", frames).replace(tmp_path / "media" / name)
        (tmp_path / "t.csv").write_text("\n".join([header, *rows]), encoding="utf-8")
        return open_dataset(
            read_table(tmp_path / "t.csv", "background"),
            video_files(tmp_path / "media", Video),
            INPUT,
            Sides(),
            Past(),
        )

    return load


def videos(segments):
    return {segment.video for segment in segments}


def test_videos_are_found_by_exact_name_in_any_spelling(load, tmp_path):
    spellings = [
        "P01_10",
        "P01_10.avi",
        "deep/P01_10",
        "P01\\deep\\P01_10.AVI",
        "x/v.1",
        "y/v.1.avi",
    ]
    files = ["P01/deep/P01_10.AVI", "P01/P01_101.avi", "P01_10.txt", "x/v.1.avi", "y/v.1.avi"]
    data = load([f"{name},0,1,cut,train" for name in spellings], files)
    fullest = [spellings[3]] * 4 + ["x/v.1", "y/v.1.avi"]
    assert [s.video for s in data.segments("train")] == fullest

    without_files = open_dataset(
        read_table(tmp_path / "t.csv", ""), names_alone(spellings), INPUT, Sides(), Past()
    )
    assert without_files.splits == data.splits


def test_all_problems_come_in_one_message(load, tmp_path):
    (tmp_path / "media").mkdir()
    (tmp_path / "media/broken.mp4").write_text("not a video")
    rows = ["gone,0,1,x,train", "twice,0,1,x,train", "broken,0,1,x,train", "short,0,9,x,train"]
    rows += ["both,0,1,x,train", "both.avi,1,2,x,val", "short,2,1,x,train"]

    with pytest.raises(UserError) as error:
        load(rows, ["a/twice.avi", "b/twice.avi", "short.avi", "both.avi"])

    for expected in (
        "found 6 problems",
        "t.csv:2: there is no video named gone",
        "t.csv:3: the video twice could be",
        "broken.mp4: Invalid data",
        "t.csv:5: the labels run to 9.0 s",
        "t.csv:7: both.avi is in val here, and in train at",
        "t.csv:8: it stops at 1",
    ):
        assert expected in str(error.value)


def test_bad_rows_are_listed_even_when_there_are_no_videos_at_all(tmp_path):
    (tmp_path / "t.csv").write_text("video,start,stop,action\nv,2,1,x")
    with pytest.raises(UserError, match=r"(?s)t\.csv:2: it stops at 1.*there are no videos in"):
        arr_jax.check(tiny_config(changes={"data.annotations": tmp_path / "t.csv"}))


def test_a_link_does_not_put_a_training_video_in_val(load, tmp_path):
    load(["a,0,1,x,train"], ["a.avi"])
    (tmp_path / "media/b.avi").symlink_to("a.avi")
    (tmp_path / "media/loop").symlink_to(".")
    with pytest.raises(UserError, match="in val here, and in train"):
        load(["a,0,1,x,train", "b,0,1,x,val"], [])


def test_without_a_split_column_whole_videos_are_held_out_by_a_stable_rule(load):
    def held_out(names):
        rows = [f"{name},{start},2,x" for name in names for start in (0, 1)]
        data = load(rows, [f"{name}.avi" for name in names], "video,start,stop,action")
        assert videos(data.segments("train")) == set(names) - videos(data.segments("val"))
        return videos(data.segments("val"))

    names = [f"v{i}" for i in range(40)]
    assert 4 <= len(held_out(names)) <= 12
    assert held_out(names[19::-1]) == held_out(names) & set(names[:20])
    assert len(held_out(names[:2])) == 1
    with pytest.raises(UserError, match="at least two"):
        held_out(names[:1])


def test_holdout_is_left_out_of_training_only_when_it_is_scored(load):
    rows = [f"v{i},0,1,x,{'train' if i else 'val'}" for i in range(20)]
    data = load(rows, [f"v{i}.avi" for i in range(20)])
    train, holdout = videos(data.segments("train")), videos(data.segments("holdout"))

    assert set() < holdout < train

    def training(splits, eval_split):
        config = tiny_config(changes={"data.train_splits": splits, "data.eval_split": eval_split})
        return dataclasses.replace(data, sides=resolve(config).data.sides).training

    assert videos(training("train", eval_split="holdout")) == train - holdout
    assert videos(training("train", eval_split="val")) == train
    assert videos(training("train,val", eval_split="val")) == train | {"v0"}


@pytest.mark.parametrize("folder", [".trash", "a/.backup/b", "$RECYCLE.BIN"])
def test_a_copy_in_a_hidden_folder_does_not_stand_in_for_a_missing_video(load, folder):
    with pytest.raises(UserError, match="there is no video named gone"):
        load(["here,0,1,x,train", "gone,0,1,x,val"], ["here.avi", f"{folder}/gone.avi"])


def test_videos_that_share_a_stem_are_found_without_comparing_each_with_all(monkeypatch):
    cleaned, names = [], [f"take{i}/video" for i in range(300)]
    monkeypatch.setattr(media, "clean_name", lambda name: cleaned.append(name) or name)
    index = names_alone(names)

    assert [str(index.find(name).with_suffix("")) for name in names] == names
    assert len(cleaned) <= 2 * len(names)
