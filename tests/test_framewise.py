import shutil

import pytest

import arr_jax
from arr_jax import UserError
from arr_jax.data.readers.framewise import read_framewise
from arr_jax.data.segments import UNSPLIT
from tests.helpers import write_files


@pytest.fixture
def folder(tmp_path):
    files = {
        "mapping.txt": "\ufeff10 add salt\r\n0 SIL\r\n2\tcut\r\n",
        "groundTruth/a.txt": "SIL\ncut\ncut \nadd salt\n\n",
        "groundTruth/b.1.txt": "cut",
        "splits/train.split2.bundle": "#bundle\n./data/groundTruth/a.txt\n",
        "splits/test.split2.bundle": "b.1\n",
    }
    return write_files(tmp_path, files)


def test_runs_of_labels_become_segments(folder):
    data = read_framewise(folder, fold=2, fps=2, background="SIL")
    assert data.problems == []
    assert data.vocabulary.actions == ("cut", "add salt")
    assert {split: [s[:4] for s in rows] for split, rows in data.splits.items()} == {
        "train": [("a", 0, 0.5, 2), ("a", 0.5, 1.5, 0), ("a", 1.5, 2, 1)],
        "val": [("b.1", 0, 0.5, 0)],
    }


def test_without_splits_every_video_is_read(folder):
    shutil.rmtree(folder / "splits")
    assert {s.video for s in read_framewise(folder, 1, 2, "SIL").splits[UNSPLIT]} == {"a", "b.1"}


@pytest.mark.parametrize("place", [".", "splits_of_the_paper"])
def test_bundles_are_used_wherever_they_lie(folder, place):
    usual = read_framewise(folder, 2, 2, "SIL")
    (folder / "mapping.txt").rename(folder / "mapping_bf.txt")
    (folder / place).mkdir(exist_ok=True)
    for bundle in (folder / "splits").iterdir():
        shutil.move(bundle, folder / place)
    assert read_framewise(folder, 2, 2, "SIL") == usual

    (folder / "splits").rmdir()
    assert read_framewise(folder, 2, 2, "SIL") == usual

    write_files(folder, {"other/test.split2.bundle": "a"})
    with pytest.raises(UserError, match=r"other.* both hold \.bundle files"):
        read_framewise(folder, 2, 2, "SIL")


def test_bundles_under_other_names_are_refused(folder):
    shutil.rmtree(folder / "splits")
    write_files(folder, {"test1.bundle": "a"})
    with pytest.raises(UserError, match=r"train\.split1\.bundle"):
        read_framewise(folder, 1, 2, "SIL")


def test_every_bad_line_and_missing_file_is_reported(folder):
    (folder / "groundTruth/a.txt").write_text("cut\nmix\nmix\n\ncut\n")
    (folder / "groundTruth/b.1.txt").unlink()
    unknown, empty, missing = read_framewise(folder, 2, 2, "SIL").problems
    assert "a.txt:2: the class 'mix' is not in mapping.txt" in unknown
    assert "a.txt:4: the line is empty" in empty
    assert "b.1.txt: No such file" in missing


@pytest.mark.parametrize(("fold", "fps", "message"), [(3, 2, "data.fold"), (2, None, "data.fps")])
def test_a_missing_fold_or_rate_names_its_key(folder, fold, fps, message):
    with pytest.raises(UserError, match=message):
        read_framewise(folder, fold, fps, "SIL")


def test_50salads_has_the_published_targets(shared):
    folds = [read_framewise(shared / "data/50salads", f, 30, "action_start") for f in range(1, 6)]
    counts = [sum(s.action != f.vocabulary.unknown for s in f.splits["val"]) for f in folds]
    assert counts == [199, 186, 191, 191, 182]


def test_gtea_checks_out_at_its_own_rate_only(shared):
    config = arr_jax.load_config("gtea")
    config.data.annotations = str(shared / "data/gtea")
    splits = {"train": {"videos": 6, "targets": 114}, "val": {"videos": 1, "targets": 16}}
    found = arr_jax.check(config)
    assert found == {"classes": 10, "splits": splits, "notes": found["notes"]}
    assert found["notes"][0].startswith("2 of 130 targets have no video 1 s before them")

    config.data.fps = 30
    with pytest.raises(UserError, match=r"(?s)7 problems.*data\.fps"):
        arr_jax.check(config)
