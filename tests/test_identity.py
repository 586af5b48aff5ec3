"""A run is what it learned from, and the report keeps different runs apart."""

import re
import shutil

import pytest

import arr_jax
from arr_jax import UserError
from arr_jax.config.parsing import with_values
from arr_jax.data import demo
from tests.datasets import feature_dataset, write_features, write_noise_video
from tests.helpers import results, tiny_config, train_until_interrupted
from tests.test_report import Page

NAMES = ["a", "b", "c", "d"]


def sides(name):
    return "val" if name.endswith("d") else "train"


@pytest.fixture
def rgb(tmp_path):
    """The config of a run that has finished in `run`."""
    config = feature_dataset(tmp_path / "rgb", NAMES, split=sides)
    arr_jax.train(config, tmp_path / "run")
    return config


def flow(config, folder, names=NAMES):
    shutil.copytree(folder.with_name("rgb"), folder)
    for name in names:
        write_features(folder / f"{name}.npy", f"the flow of {name}")
    return with_values(config, {"data.media": folder})


def stored(run):
    return [(run / name).read_bytes() for name in ("config.json", "results.json", "run.json")]


def test_other_features_of_the_same_shape_are_refused(rgb, tmp_path):
    before, other = stored(tmp_path / "run"), flow(rgb, tmp_path / "flow")
    with pytest.raises(UserError, match="learned from other media for a, b, c"):
        arr_jax.train(other, tmp_path / "run")
    with pytest.raises(UserError, match="learned from other media"):
        arr_jax.evaluate(tmp_path / "run", {"data.media": tmp_path / "flow"})

    write_features(tmp_path / "rgb/b.npy", "something else")
    with pytest.raises(UserError, match=r"other media for b\. "):
        arr_jax.train(rgb, tmp_path / "run")
    assert stored(tmp_path / "run") == before


def test_other_videos_of_the_same_names_are_refused(run, config, cache, tmp_path):
    folder = shutil.copytree(demo.render(cache, 3).parent, tmp_path / "videos")
    (folder / "demo_000.mp4").write_bytes(
        (demo.render(cache, 6).parent / "demo_004.mp4").read_bytes()
    )
    with pytest.raises(UserError, match="other media for demo_000"):
        arr_jax.train(with_values(config, {"data.annotations": folder / "segments.csv"}), run)


def test_media_may_move_and_be_renamed(tmp_path):
    old = {f"monday/{i}": str(i) for i in range(12)}
    first = arr_jax.train(feature_dataset(tmp_path / "old", old), tmp_path / "run")
    shutil.rmtree(tmp_path / "old")

    moved = feature_dataset(tmp_path / "new", {f"2026/x{i}.mp4": i for i in old.values()})

    assert arr_jax.train(moved, tmp_path / "run") == first


@pytest.mark.parametrize("steps", [0, 2])
def test_a_finished_run_cannot_claim_other_pretraining_videos(cache, tmp_path, steps):
    write_noise_video(tmp_path / "clips/a.mkv", "a")
    config = tiny_config(cache, {"pretrain.steps": steps})
    arr_jax.train(config, tmp_path / "run")
    before = stored(tmp_path / "run")

    config.pretrain.videos = (str(tmp_path / "clips"),)
    with pytest.raises(UserError, match=r"other videos than those in pretrain\.videos"):
        arr_jax.train(config, tmp_path / "run")

    assert stored(tmp_path / "run") == before


def test_pretraining_videos_may_move_or_be_deleted_but_not_change(cache, tmp_path):
    def pretrain(*folders):
        videos = [tmp_path / folder for folder in folders]
        config = tiny_config(cache, {"pretrain.steps": 2, "pretrain.videos": videos})
        return arr_jax.train(config, tmp_path / "run")

    write_noise_video(tmp_path / "clips/a.mkv", "a")
    write_noise_video(tmp_path / "others/a.mkv", "b")
    first = pretrain("clips")
    for folders in ([], ["others"], ["clips", "others"], ["nowhere"]):
        with pytest.raises(UserError, match=r"pretrain\.videos"):
            pretrain(*folders)

    (tmp_path / "clips").rename(tmp_path / "moved")
    assert pretrain("moved") == first
    shutil.rmtree(tmp_path / "moved")
    assert pretrain("moved") == first


def test_a_run_remembers_pretraining_videos_that_were_deleted_before_it_trained(cache, tmp_path):
    write_noise_video(tmp_path / "clips/a.mkv", "a")
    config = tiny_config(cache, {"pretrain.steps": 2, "pretrain.videos": [tmp_path / "clips"]})
    arr_jax.pretrain(config, tmp_path / "run")
    shutil.rmtree(tmp_path / "clips")
    arr_jax.train(config, tmp_path / "run")

    write_noise_video(tmp_path / "clips/a.mkv", "b")
    with pytest.raises(UserError, match=r"pretrain\.videos"):
        arr_jax.train(config, tmp_path / "run")


def row_sizes(tmp_path, *runs):
    """For each table of the runs' report, how many runs each of its rows has."""
    arr_jax.report([tmp_path / run for run in runs], tmp_path / "page.html")
    tables = (tmp_path / "page.html").read_text().split("<table")[1:]
    rows = [table.partition("baseline: ")[0].split("<tr")[2:-1] for table in tables]
    return [[int(re.findall(r"<td>(.*?)</td>", row)[1]) for row in table] for table in rows]


def test_runs_on_other_media_get_other_rows_and_moved_media_does_not(rgb, tmp_path):
    arr_jax.train(flow(rgb, tmp_path / "flow"), tmp_path / "on_flow")
    copy = shutil.copytree(tmp_path / "rgb", tmp_path / "copy")
    again = {"seed": 1, "data.annotations": copy / "table.csv"}
    arr_jax.train(with_values(rgb, again), tmp_path / "again")

    assert row_sizes(tmp_path, "run", "again", "on_flow") == [[2, 1]]
    assert any(
        x.startswith(f"data.media={tmp_path}/flow") for x in Page(tmp_path / "page.html").text
    )


@pytest.mark.parametrize(
    "change",
    [{"evaluation.prior_adjustment": 0.5}, {"data.eval_crops": 1}, {"model.dtype": "bfloat16"}],
)
def test_a_run_that_was_scored_another_way_gets_its_own_row(rgb, tmp_path, change):
    shutil.copytree(tmp_path / "run", tmp_path / "again")
    arr_jax.evaluate(tmp_path / "again", change)

    assert row_sizes(tmp_path, "run", "again") == [[1, 1]]
    assert change.items() <= results(tmp_path / "again")["scored_with"].items()


def test_runs_that_scored_other_targets_get_other_tables(rgb, tmp_path):
    shutil.copytree(tmp_path / "run", tmp_path / "fewer")
    table = tmp_path / "rgb/table.csv"
    table.write_text(table.read_text().rpartition("\n")[0])
    arr_jax.evaluate(tmp_path / "fewer")
    assert row_sizes(tmp_path, "run", "fewer") == [[1], [1]]

    feature_dataset(tmp_path / "rgb", NAMES, split=lambda name: "val" if name == "a" else "train")
    arr_jax.train(rgb, tmp_path / "other_split")
    assert row_sizes(tmp_path, "run", "other_split") == [[1], [1]]


def test_an_unfinished_run_is_not_averaged_with_finished_ones(tmp_path):
    config = feature_dataset(tmp_path, NAMES, {"train.steps": 6})
    arr_jax.train(config, tmp_path / "whole")
    train_until_interrupted(config, tmp_path / "part", last=5)
    arr_jax.evaluate(tmp_path / "part")
    assert row_sizes(tmp_path, "whole", "part") == [[1, 1]]


def test_runs_with_other_pretraining_videos_get_other_rows(cache, tmp_path):
    write_noise_video(tmp_path / "clips/a.mkv", "a")
    for name, videos in {"alone": [], "more": [tmp_path / "clips"]}.items():
        config = tiny_config(cache, {"pretrain.steps": 2, "pretrain.videos": videos})
        arr_jax.train(config, tmp_path / name)
    assert row_sizes(tmp_path, "alone", "more") == [[1, 1]]


def test_folds_share_a_row(shared, tmp_path):
    changes = {"data.format": "framewise", "data.annotations": shared / "data/gtea"}
    changes |= {"data.input": "labels", "data.fps": 15, "train.steps": 2}
    for fold in (1, 2):
        arr_jax.train(tiny_config(changes=changes | {"data.fold": fold}), tmp_path / str(fold))
    assert row_sizes(tmp_path, "1", "2") == [[2]]
