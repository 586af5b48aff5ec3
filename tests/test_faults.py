"""Kills, signals, full disks and damaged files."""

import shutil

import numpy as np
import pytest

import arr_jax
from arr_jax import UserError
from arr_jax.data import demo, loading, text
from arr_jax.data.sources import picture
from arr_jax.runs.workdir import Workdir
from tests.helpers import (
    assert_same_log,
    at_step,
    finish,
    killed_after_saving,
    launch,
    results,
    tiny_config,
    tiny_flags,
)


def killed_in(owner, function, call):
    """A prelude that kills the process once this call of a function has done its work."""
    return f"""
import os
from arr_jax.data.sources import prepared
original, calls = {owner}.{function}, []
def deadly(*arguments, **options):
    result = original(*arguments, **options)
    calls.append(1)
    if len(calls) == {call}:
        os.kill(os.getpid(), 9)
    return result
{owner}.{function} = deadly
"""


DURING_A_SAVE = at_step(
    8,
    "import glob, sys, threading; pattern = sys.argv[-1][10:] + '/checkpoints/8*/*/*'; "
    "watch = lambda: [*iter(lambda: bool(glob.glob(pattern)), True), os.kill(os.getpid(), 9)]; "
    "threading.Thread(target=watch, daemon=True).start()",
)


def test_a_kill_during_a_save_loses_one_interval_and_leaves_no_lock(
    trained, cache, config, tmp_path
):
    status, output = finish(
        launch(*tiny_flags(cache), f"--workdir={tmp_path}", prelude=DURING_A_SAVE)
    )

    assert status == -9, output
    assert Workdir(tmp_path).checkpoints.latest_step == 4
    assert arr_jax.train(config, tmp_path) == results(trained)
    assert_same_log(tmp_path, trained)
    assert sorted(path.name for path in (tmp_path / "checkpoints").iterdir()) == ["8", "9"]


def test_kills_in_preparing_and_in_pretraining_change_nothing(cache, tmp_path):
    changes = {"prepare.enabled": True, "pretrain.steps": 6, "train.steps": 2}
    flags = [*tiny_flags(tmp_path / "cache"), *(f"--config.{k}={v}" for k, v in changes.items())]
    broken, whole = tmp_path / "broken", tmp_path / "whole"

    for prelude in (killed_in("prepared", "_record", 600), killed_after_saving(5)):
        status, output = finish(launch(*flags, f"--workdir={broken}", prelude=prelude))
        assert status == -9, output

    assert "Preparing frames: 2 of the videos" in output
    assert Workdir(broken).pretraining.checkpoints.latest_step == 4
    resumed = arr_jax.train(tiny_config(tmp_path / "cache", changes), broken)
    assert resumed == arr_jax.train(tiny_config(cache, changes), whole)
    for stage in ("pretrain", "."):
        assert_same_log(broken / stage, whole / stage)


@pytest.mark.parametrize("name", ["SIGTERM", "SIGINT"])
def test_a_signal_saves_first(trained, cache, config, tmp_path, name):
    prelude = at_step(6, f"os.kill(os.getpid(), signal.{name})")

    status, output = finish(launch(*tiny_flags(cache), f"--workdir={tmp_path}", prelude=prelude))

    assert status == 130 and "Traceback" not in output, output
    assert Workdir(tmp_path).checkpoints.latest_step == 7  # It was under way.
    assert arr_jax.train(config, tmp_path) == results(trained)
    assert_same_log(tmp_path, trained)


def test_a_full_disk_leaves_the_last_checkpoint(run, cache, config, trained):
    shutil.rmtree(run / "checkpoints/9")
    prelude = at_step(9, "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))")

    status, output = finish(launch(*tiny_flags(cache), f"--workdir={run}", prelude=prelude))

    assert status == 1 and "File too large. Checkpoint 8 is unharmed" in output, output
    assert arr_jax.train(config, run) == results(trained)


@pytest.mark.parametrize("harm", ["removed", "truncated", "changed"])
def test_training_passes_over_a_damaged_checkpoint_and_evaluation_names_it(
    run, config, trained, harm
):
    path = max((run / "checkpoints/9/params").rglob("d/*"), key=lambda path: path.stat().st_size)
    values = np.fromfile(path, np.uint8)
    values[len(values) // 3 : len(values) // 2] ^= 1
    path.unlink()
    if harm != "removed":
        values[: 100 if harm == "truncated" else None].tofile(path)

    with pytest.raises(UserError, match=r"cannot load .*checkpoints/9"):
        arr_jax.evaluate(run)
    assert arr_jax.train(config, run) == results(trained)

    assert (run / "checkpoints/damaged-9").is_dir()
    assert_same_log(run, trained)


def test_a_video_that_goes_bad_is_named_in_training_and_in_evaluation(run, cache, tmp_path):
    folder = shutil.copytree(demo.render(cache, 3).parent, tmp_path / "videos")
    changes = {"data.annotations": folder / "segments.csv"}

    def damage(pattern):
        for path in folder.glob(pattern):
            values = np.fromfile(path, np.uint8)
            values[len(values) // 4 : len(values) // 2] = 0
            values.tofile(path)

    damage("demo_001.mp4")
    with pytest.raises(UserError, match=r"demo_001\.mp4: it is damaged around"):
        arr_jax.evaluate(run, changes)
    damage("demo_00[02].mp4")
    with pytest.raises(UserError, match=r"demo_00[02]\.mp4: it is damaged around"):
        arr_jax.train(tiny_config(cache, changes), tmp_path / "new")


@pytest.mark.parametrize(
    ("module", "limit", "message"),
    [
        (text, "MOST_BYTES", "over the limit"),
        (picture, "MOST_SIDE", "pixels a side"),
        (loading, "MOST_CLASSES", "8 classes"),
    ],
)
def test_data_beyond_a_limit_is_refused(config, monkeypatch, module, limit, message):
    monkeypatch.setattr(module, limit, 7)
    with pytest.raises(UserError, match=message):
        arr_jax.check(config)
