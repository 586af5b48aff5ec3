"""True past labels as the input, and runs over all folds."""

import json
import shutil

import numpy as np
import pytest

import arr_jax
from arr_jax.example import NO_LABEL
from arr_jax.main import main
from tests.helpers import (
    TINY,
    tiny_config,
    windows_of,
    write_files,
)
from tests.test_benchmark_readers import EGTEA

UNKNOWN = 2


@pytest.fixture
def shared_video(tmp_path):
    """EGTEA's layout. A test clip lies between training clips, which a gap follows."""
    files = {
        "train_split1.txt": "V-0-1500-F0-F0 1 1 1\nV-4000-5000-F0-F0 1 1 1\n",
        "test_split1.txt": "V-2000-2500-F0-F0 2 2 3\nV-4000-4500-F0-F1 2 2 3\n",
    }
    changes = {"data.format": "egtea", "data.annotations": write_files(tmp_path, EGTEA | files)}
    return lambda unlabeled: tiny_config(
        changes=changes | {"data.input": "labels", "data.unlabeled": unlabeled}
    )


def last(windows, seed=0):
    return windows.example(len(windows) - 1, np.random.default_rng(seed))


@pytest.mark.parametrize(
    ("unlabeled", "in_training", "in_evaluation"),
    [("unknown", UNKNOWN, UNKNOWN), ("previous", 0, 1)],
)
def test_a_test_clips_label_is_an_input_only_in_evaluation(
    shared_video, unlabeled, in_training, in_evaluation
):
    config = shared_video(unlabeled)
    assert last(windows_of(config, training=True)).clips.tolist() == [
        0,
        0,
        NO_LABEL,
        in_training,
    ]
    assert last(windows_of(config, training=False)).clips.tolist() == [0, 0, 1, in_evaluation]


def test_random_labels_fill_gaps_in_evaluation_too(shared_video):
    config = shared_video("random")
    windows = windows_of(config, training=False)
    assert {last(windows, seed).clips[-1] for seed in range(20)} == {0, 1}


def test_labels_alone_teach_the_demos_rule(cache, tmp_path):
    changes = {"data.input": "labels", "data.demo_videos": 12, "data.num_clips": 6}
    changes |= {"train.steps": 400, "train.batch_size": 16, "train.learning_rate": 1e-2}
    changes |= {"model.decoder.width": 32, "train.log_every": 400, "train.checkpoint_every": 400}

    results = arr_jax.train(tiny_config(cache, changes), tmp_path / "run")

    assert results["action"]["top1"] > results["baselines"]["previous_label"]["top1"] + 20
    assert (results["input"], results["recognition"]) == ("labels", None)

    changes |= {"init_from": tmp_path / "run", "train.steps": 1, "train.learning_rate": 1e-9}
    assert (
        arr_jax.train(tiny_config(cache, changes), tmp_path / "more")["action"] == results["action"]
    )


def test_one_command_runs_and_averages_all_folds(tmp_path, capsys):
    files = {
        "mapping.txt": "0 a\n1 b",
        "groundTruth/x.txt": "a\nb\n" * 3,
        "groundTruth/y.txt": "b\na",
    }
    for fold, (train, test) in {1: "xy", 2: "yx"}.items():
        files |= {
            f"splits/train.split{fold}.bundle": train,
            f"splits/test.split{fold}.bundle": test,
        }
    changes = {"data.format": "framewise", "data.annotations": write_files(tmp_path, files)}
    changes |= {"data.input": "labels", "data.fps": 1}
    flags = [f"--config.{key}={value}" for key, value in (TINY | changes).items()]

    assert (
        main(["--config=demo_paper", "--all-folds", f"--workdir={tmp_path / 'run'}", *flags]) == 0
    )

    overall = json.loads((tmp_path / "run/folds.json").read_text())
    folds = [json.loads((tmp_path / f"run/fold{i}/results.json").read_text()) for i in (1, 2)]
    assert [fold["targets"] for fold in folds] == [2, 6]
    assert overall["folds"] == {"1": folds[0], "2": folds[1]}
    assert overall["headline"]["value"] == pytest.approx(
        np.mean([f["action"]["top1"] for f in folds])
    )
    assert "8 targets of val, from true past labels and no video" in capsys.readouterr().out

    shutil.rmtree(tmp_path / "run/fold2")
    assert main([f"--workdir={tmp_path / 'run'}"]) == 1
    assert "add --all-folds" in capsys.readouterr().err
    assert main(["--all-folds", f"--workdir={tmp_path / 'run'}"]) == 0
    assert json.loads((tmp_path / "run/folds.json").read_text()) == overall
