"""Whole runs of a tiny model."""

import json
import shutil

import jax
import numpy as np
import pytest

import arr_jax
from arr_jax import UserError
from arr_jax.data import demo
from arr_jax.main import main
from arr_jax.runs import checkpoints
from arr_jax.runs.provenance import FORMAT_VERSION
from arr_jax.runs.workdir import Workdir
from arr_jax.vocabulary import Vocabulary
from tests.helpers import (
    assert_same_log,
    finish,
    launch,
    logged,
    results,
    starting,
    tiny_config,
    tiny_flags,
    train_until_interrupted,
)


def stored(workdir):
    """The weights in a run's last checkpoint, and those in its `frozen/`."""
    run = Workdir(workdir)
    paths = run.path / f"checkpoints/{run.checkpoints.latest_step}", run.path / "frozen"
    return [checkpoints._load(path, "params")[0] for path in paths]


def test_a_run_leaves_its_log_and_results(trained):
    lines, scores = logged(trained), results(trained)

    assert [line["step"] for line in lines] == list(range(1, 10))
    assert [line["targets"] for line in lines] == [6, 12, 18, 24, 30, 36, 40, 46, 52]
    assert (np.diff([line["seconds"] for line in lines]) > 0).all()
    assert (scores["split"], scores["targets"], scores["step"]) == ("val", 20, 9)
    assert scores["trained_on_split"] is False
    assert scores["started_from"] == {"encoder": "random", "decoder": "random"}
    groups = [scores[name] for name in ("action", "verb", "noun", "recognition")]
    for group in (*groups, *scores["baselines"].values()):
        assert group.keys() == {"top1", "top5", "mean_top1", "mean_top5"}
    assert b"train/loss" in next((trained / "tensorboard").iterdir()).read_bytes()


def test_frozen_weights_stay_and_all_others_move(trained, config):
    before = starting(config, Workdir(trained).vocabulary()).params
    moved, frozen = stored(trained)

    assert "encoder.blocks.0.attention.qkv.kernel" in frozen
    assert moved.keys() == before.keys() - frozen.keys()
    assert all(np.array_equal(value, before[name]) for name, value in frozen.items())
    assert not any(np.array_equal(value, before[name]) for name, value in moved.items())


@pytest.mark.parametrize(("trains", "dtype"), [("all", "bfloat16"), ("none", "float32")])
def test_the_loss_falls_whichever_weights_train(cache, tmp_path, trains, dtype):
    changes = {"model.encoder.trains": trains, "model.dtype": dtype}
    changes |= {"train.steps": 210, "train.checkpoint_every": 210}

    scores = arr_jax.train(tiny_config(cache, changes), tmp_path)

    losses, (moved, frozen) = [line["loss"] for line in logged(tmp_path)], stored(tmp_path)
    assert np.mean(losses[-7:]) < 0.95 * np.mean(losses[:7])  # Seven steps are an epoch.
    assert scores["dtype"] == dtype
    assert {str(value.dtype) for value in moved.values()} == {"float32"}
    assert not any(name.startswith("encoder.") for name in (frozen if trains == "all" else moved))


def test_a_resumed_run_equals_an_unbroken_one(trained, config, tmp_path):
    train_until_interrupted(config, tmp_path, last=6)
    with (tmp_path / "metrics.jsonl").open("a") as log:
        log.write('{"step": 7, "lo')
    kept = (tmp_path / "metrics.jsonl").read_text().splitlines()[:4]

    assert arr_jax.train(config, tmp_path) == results(trained)

    lines = logged(tmp_path)
    assert_same_log(tmp_path, trained)
    assert lines[:4] == list(map(json.loads, kept)) and lines[4]["seconds"] > lines[3]["seconds"]
    jax.tree.map(np.testing.assert_array_equal, stored(tmp_path), stored(trained))


def test_a_run_goes_on_by_its_stored_config_from_any_folder(run, trained, tmp_path, monkeypatch):
    shutil.rmtree(run / "checkpoints/9")
    monkeypatch.chdir(tmp_path)

    assert main(["train", "--workdir=run", "--config.train.steps=20"]) == 1
    assert main(["train", "--workdir=run", "--config.train.checkpoint_every=2"]) == 0

    assert results(run) == results(trained)
    assert_same_log(run, trained)


def test_four_devices_give_the_losses_and_metrics_of_one(trained, cache, tmp_path):
    flags = [*tiny_flags(cache), "--config.train.micro_batch_size=1", f"--workdir={tmp_path}"]
    status, output = finish(launch(*flags, JAX_NUM_CPU_DEVICES="4"))

    assert status == 0 and "on 4 × cpu" in output, output
    assert_same_log(tmp_path, trained, 1e-4)
    assert results(tmp_path) == results(trained) == arr_jax.evaluate(tmp_path)


def test_a_finished_run_trains_no_further_and_its_data_may_move(run, config, cache, tmp_path):
    before = logged(run), results(run)
    moved = shutil.copytree(demo.render(cache, 3).parent, tmp_path / "moved")
    config.data.annotations = str(moved / "segments.csv")

    scores = arr_jax.train(config, run)

    assert (logged(run), scores) == before
    assert Workdir(run).settings()["data.annotations"] == config.data.annotations


def test_a_score_on_training_data_is_marked(run):
    scores = arr_jax.evaluate(run, {"data.eval_split": "holdout"})
    assert (scores["split"], scores["trained_on_split"]) == ("holdout", True)


def test_a_workdir_refuses_another_recipe_or_other_labels(run, config, cache, tmp_path):
    with pytest.raises(UserError, match=r"train\.steps is 9 there and 20 here.*init_from"):
        arr_jax.train(tiny_config(cache, {"train.steps": 20}), run)
    with pytest.raises(UserError, match=r"data\.anticipation_time is 1\.0 there"):
        arr_jax.evaluate(run, {"data.anticipation_time": 0.1})

    table = demo.render(cache, 3)
    (tmp_path / "fewer.csv").write_text("\n".join(table.read_text().splitlines()[:-1]))
    config.data.update(annotations=str(tmp_path / "fewer.csv"), media=str(table.parent))
    with pytest.raises(UserError, match="the training annotations or"):
        arr_jax.train(config, run)


def test_a_workdir_in_use_or_of_a_newer_format_is_refused(run, config):
    with Workdir(run).lock(), pytest.raises(UserError, match="another run is using"):
        arr_jax.train(config, run)

    (run / "run.json").write_text(json.dumps({"format_version": FORMAT_VERSION + 1}))
    with pytest.raises(UserError, match="Upgrade arr_jax"):
        arr_jax.evaluate(run)


@pytest.mark.parametrize("name", ["config.json", "run.json", "checkpoints/100"])
def test_other_peoples_files_are_not_overwritten(config, tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text('{"mine": 1}')
    with pytest.raises(UserError, match="Choose another --workdir"):
        arr_jax.train(config, tmp_path)
    assert (tmp_path / name).read_text() == '{"mine": 1}'


def test_a_diverging_run_stops_before_it_saves(config, tmp_path):
    config.train.learning_rate = 1e30
    with pytest.raises(UserError, match="not finite at step 2"):
        arr_jax.train(config, tmp_path)
    assert Workdir(tmp_path).kind() is None


def test_init_from_takes_the_body_and_the_head_rows_whose_names_match(trained, cache):
    old, (moved, frozen) = Workdir(trained).vocabulary(), stored(trained)
    vocabulary = Vocabulary(("new", old.actions[4]))
    changes = {"data.frames_per_clip": 1, "seed": 1}

    fresh = starting(tiny_config(cache, changes), vocabulary).params
    params = starting(tiny_config(cache, changes | {"init_from": trained}), vocabulary).params

    for name, value in (moved | frozen).items():
        if "_head." in name:
            value = np.stack([fresh[name][..., 0], value[..., 4], value[..., old.unknown]], -1)
        elif name == "encoder.temporal_embedding":
            value = value.mean(axis=0, keepdims=True)
        np.testing.assert_allclose(params[name], value, rtol=1e-6, err_msg=name)
    with pytest.raises(UserError, match=r"Set model\.encoder\.heads=2"):
        starting(tiny_config(cache, {"init_from": trained, "model.encoder.heads": 4}), vocabulary)


def test_a_fine_tuned_run_stands_alone_and_remembers_what_its_source_saw(run, cache, tmp_path):
    table = demo.render(cache, 3)
    header, *rows = table.read_text().splitlines()
    swapped = [
        r.replace("train", "val") if "train" in r else r.replace("val", "train") for r in rows
    ]
    (tmp_path / "swapped.csv").write_text("\n".join([header, *swapped]))
    changes = {"data.annotations": tmp_path / "swapped.csv", "data.media": table.parent}

    scores = arr_jax.train(tiny_config(cache, changes | {"init_from": run}), tmp_path / "tuned")
    shutil.rmtree(run)

    assert scores["trained_on_split"] is True
    assert str(run) in scores["started_from"]["decoder"]
    assert arr_jax.evaluate(tmp_path / "tuned") == scores


def test_a_step_is_compiled_once_and_a_later_run_finds_it_in_the_users_own_folder(cache, tmp_path):
    def compiles(name):
        flags = *tiny_flags(cache), "--config.train.steps=2", f"--workdir={tmp_path / name}"
        settings = {"JAX_COMPILATION_CACHE_DIR": "", "JAX_LOG_COMPILES": "1", "HOME": str(tmp_path)}
        status, output = finish(launch(*flags, **settings))
        assert status == 0, output
        assert output.count("Compiling jit(step)") == 1
        return "cache hit for 'jit_step'" not in output

    assert [compiles("first"), compiles("second")] == [True, False]
    assert any((tmp_path / ".cache/arr_jax/compiled").iterdir())
