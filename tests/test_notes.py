"""What `check` says will disappoint, and what it refuses."""

import json

import numpy as np
import pytest

import arr_jax
from arr_jax import UserError
from arr_jax.main import main
from tests.datasets import on_features, write_features, write_table
from tests.helpers import dataset, tiny_flags

SPLITS = {"a": "train", "b": "train", "c": "val"}
SOUND = [(x, t, t + 1, "cut" if t % 2 else "pour") for x in SPLITS for t in range(2, 10)]


@pytest.fixture
def config_of(tmp_path):
    """A config for these rows, over three videos of 12 s."""

    def config_of(rows, changes=()):
        for name in SPLITS:
            write_features(tmp_path / f"{name}.npy", name)
        rows = [(*row, SPLITS[row[0]]) for row in rows]
        write_table(tmp_path, rows, "video,start,stop,action,split")
        return on_features(tmp_path, changes)

    return config_of


def test_sound_data_has_no_notes(config_of, cache, capsys):
    assert arr_jax.check(config_of(SOUND))["notes"] == []
    assert main(["check", *tiny_flags(cache), "--config.data.demo_videos=6"]) == 0
    assert json.loads(capsys.readouterr().out)["notes"] == []


@pytest.mark.parametrize(
    ("rows", "changes", "words"),
    [
        ([*SOUND, ("a", 0.5, 1, "cut")], {}, ["1 of 25 targets have no video 1 s", "csv:26"]),
        (SOUND, {"data.feature_lookahead": 6}, ["3 of 24 targets have no video"]),
        ([*SOUND, ("c", 10, 11, "fall")], {}, ["only in val", "fall"]),
        ([*SOUND, ("a", 10, 11, "fall")], {}, ["fewer than 5", "fall"]),
        ([*SOUND, ("b", 2, 4, "cut")], {}, ["2 targets start at the same instant", "csv:26"]),
        ([*SOUND, ("c", 10, 13.9, "cut")], {}, ["clipped", "csv:26"]),
        ([row for row in SOUND if row[0] != "c"], {}, ["no actions in val"]),
        ([row for row in SOUND if row[3] == "cut"], {}, ["only class is cut"]),
        (SOUND, {"data.fps": 1}, ["labels end before its middle"]),
        (SOUND, {"data.group_pattern": "a"}, ["in no group: b, c"]),
    ],
)
def test_each_disappointment_has_one_note(config_of, rows, changes, words):
    (note,) = arr_jax.check(config_of(rows, changes))["notes"]
    assert all(word in note for word in words)


def test_a_group_that_the_split_column_divides_is_noted(config_of, tmp_path):
    config = config_of(SOUND)
    rows = [(*row, SPLITS[row[0]], "kim" if row[0] == "a" else "lee") for row in SOUND]
    write_table(tmp_path, rows, "video,start,stop,action,split,group")
    (note,) = arr_jax.check(config)["notes"]
    assert note.startswith("These videos in val share their group") and note.endswith(": c.")


def test_train_logs_the_notes(config_of, tmp_path, caplog):
    config = config_of([*SOUND, ("c", 10, 11, "fall")])
    arr_jax.train(config, tmp_path / "run")
    assert arr_jax.check(config)["notes"][0] in caplog.text


def test_a_stop_is_clipped_up_to_two_seconds_past_the_end(config_of):
    assert (
        np.max([s.stop for s in dataset(config_of([*SOUND, ("a", 10, 14, "cut")])).training]) == 12
    )
    with pytest.raises(UserError, match=r"labels run to 14\.1 s"):
        arr_jax.check(config_of([*SOUND, ("a", 10, 14.1, "cut")]))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([(x, 0, 9, "cut" if x == "a" else "pour") for x in SPLITS], "nothing to learn from"),
        ([(x, 3, 9, "background") for x in SPLITS], "no class but background"),
        ([("a", 3, 9, "background"), ("c", 3, 9, "cut")], "no actions in train"),
    ],
)
def test_data_with_nothing_to_learn_is_refused(config_of, tmp_path, rows, message):
    with pytest.raises(UserError, match=message):
        arr_jax.check(config_of(rows))
    with pytest.raises(UserError, match=message):
        arr_jax.train(config_of(rows), tmp_path / "run")
