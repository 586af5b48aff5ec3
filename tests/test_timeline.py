"""Runs at all moments, from end to end."""

import csv
import json
import shutil
import zipfile

import av
import jax
import numpy as np
import pytest

import arr_jax
from arr_jax.config.parsing import with_values
from arr_jax.config.resolve import resolve
from arr_jax.data import demo
from arr_jax.data.stretches import Stretches
from arr_jax.data.windows import Windows
from arr_jax.errors import UserError
from arr_jax.main import main
from arr_jax.stages import fit
from tests import cued
from tests.helpers import assert_same_log, dataset, logged, results, train_until_interrupted

TINY_DEMO = {"data.demo_videos": 6, "data.frames_per_clip": 2, "timeline.memory_seconds": 8}
TINY_DEMO |= {"model.encoder.width": 16, "model.encoder.depth": 1, "model.decoder.depth": 1}
TINY_DEMO |= {"model.decoder.width": 16, "train.steps": 6, "alerts.precision": 0}
TINY_DEMO |= {"train.checkpoint_every": 2, "timeline.validation": 0.4, "timeline.patience": 1}


@pytest.fixture(scope="module")
def falls(tmp_path_factory):
    return cued.write_dataset(tmp_path_factory.mktemp("falls"))


@pytest.fixture(scope="module")
def on_falls(falls, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("on_falls")
    arr_jax.train(cued.config(falls), workdir)
    return workdir


def chance(guesses, action):
    return next(x["probability"] for x in guesses if x["action"] == action)


def test_an_action_that_only_ends_videos_is_recognised_and_warned_of_by_its_cue(on_falls, tmp_path):
    rng, model = np.random.default_rng(1), arr_jax.load(on_falls)
    before = [(0, 5, "sitting"), (5, 20, "standing")]
    np.save(tmp_path / "falls.npy", cued.features(rng, [*before, (20, 22, "falling")], 16))
    np.save(tmp_path / "stays.npy", cued.features(rng, before))

    falls, stays = (model.predict(tmp_path / f"{name}.npy") for name in ("falls", "stays"))

    assert falls[21]["current"][0]["action"] == "falling"
    assert chance(falls[18]["soon"]["5"], "falling") > 0.7
    (alerted,) = [row["time"] for row in falls if "falling" in row["alerts"]]
    assert 16 <= alerted < 20
    assert max(chance(row["soon"]["2"], "falling") for row in stays) < 0.2
    assert not any("falling" in row["alerts"] for row in stays)
    assert results(on_falls)["alerts"]["falling"]["recall"] >= 90


def test_later_input_moves_no_output(on_falls, falls, tmp_path):
    whole, model = np.load(falls / "v79.npy"), arr_jax.load(on_falls)
    changed = whole.copy()
    changed[10 * cued.FPS + 1 :] = 50
    for name, values in {"changed": changed, "cut": whole[: 10 * cued.FPS + 1]}.items():
        np.save(tmp_path / f"{name}.npy", values)

    paths = falls / "v79.npy", tmp_path / "changed.npy", tmp_path / "cut.npy"
    rows, other, cut = ([row | {"video": ""} for row in model.predict(x)] for x in paths)

    assert rows[:11] == other[:11] == cut
    assert all(rows[11][key] != other[11][key] for key in ("current", "next", "soon"))


def test_one_pass_in_evaluation_gives_what_predict_does(on_falls, falls):
    saved = np.load(on_falls / "scores/val_timeline.npz")
    video = max(set(saved["video"]), key=saved["video"].tolist().count)  # It needs three stretches.
    own, names = saved["video"] == video, saved["action_names"].tolist()

    rows = arr_jax.load(on_falls).predict(falls / f"{video}.npy")

    soon = [[[chance(x, name) for name in names] for x in row["soon"].values()] for row in rows]
    current = [[chance(row["current"], name) for name in (*names, "unknown")] for row in rows]
    assert saved["time"][own].tolist() == [row["time"] for row in rows]
    np.testing.assert_allclose(saved["soon"][own], soon, atol=1e-4)
    np.testing.assert_allclose(saved["current"][own], current, atol=1e-4)
    assert (np.diff(saved["soon"], axis=1) >= 0).all()


def test_the_scored_videos_settle_nothing(on_falls, falls, tmp_path):
    other = shutil.copytree(falls, tmp_path / "other")
    for number in range(60, 80):
        np.save(other / f"v{number}.npy", -np.load(other / f"v{number}.npy"))

    scores = arr_jax.train(cued.config(other), tmp_path / "run")

    assert_same_log(tmp_path / "run", on_falls)
    assert (tmp_path / "run/calibration.json").read_text() == (
        on_falls / "calibration.json"
    ).read_text()
    assert scores["timeline"] != results(on_falls)["timeline"]


@pytest.mark.parametrize("instances", ["annotations", "recognition"])
def test_subactions_are_found_with_a_timeline_run(on_falls, tmp_path, instances):
    run = shutil.copytree(on_falls, tmp_path / "run")
    changes = {"subactions.steps": 5, "subactions.nodes": 3, "subactions.instances": instances}

    found = arr_jax.subactions(with_values(arr_jax.load_config("subactions"), changes), run)

    assert found["nodes"] == 3 and found["instances"] >= found["videos"] > 0


def test_the_validation_videos_teach_nothing(on_falls, falls):
    experiment, held = resolve(cued.config(falls)), results(on_falls)["validation"]["videos"]
    windows = Windows(dataset(cued.config(falls)), experiment.labelling, training=True)
    read, original = set(), windows.read
    windows.read = lambda video, *rest: read.add(video) or original(video, *rest)

    examples = fit.examples(experiment.fit, windows)
    for index in range(examples.count(0)):
        examples.example(index, np.random.default_rng(0))

    assert held and read == {f"v{number}" for number in range(60)} - set(held)


def test_stretches_answer_each_moment_once_and_read_it_at_most_twice(falls):
    config = cued.config(falls, {"timeline.memory_seconds": 4})
    windows = Windows(dataset(config), resolve(config).labelling, training=False).within(["v79"])
    stretches, seconds = Stretches(windows, training=False), len(np.load(falls / "v79.npy")) // 2

    each = [stretches.example(i, np.random.default_rng(0)) for i in range(len(stretches))]

    watched = np.concatenate([x.labels["soon"][x.answered, -1] for x in each])
    assert watched.tolist() == list(range(seconds, 0, -1))
    assert sum(x.observed.sum() for x in each) <= 2 * seconds


def test_a_run_stops_early_with_its_best_weights_and_resumes_to_the_same(falls, tmp_path):
    rough = {"train.learning_rate": 0.3, "timeline.patience": 0.04, "train.checkpoint_every": 7}
    config, unbroken, broken = cued.config(falls, rough), tmp_path / "a", tmp_path / "b"
    scores = arr_jax.train(config, unbroken)
    train_until_interrupted(config, broken, scores["step"] - 1)

    assert arr_jax.train(config, broken) == scores
    losses = {x["step"]: x["validation_loss"] for x in logged(broken) if "validation_loss" in x}
    kept = scores["validation"]["kept_step"]
    assert kept == min(losses, key=losses.get) < scores["step"] < planned_steps(config)
    assert scores["scored_with"]["unfinished_at"] is None
    assert arr_jax.train(config, unbroken, hooks=[pytest.fail]) == scores


def planned_steps(config):
    experiment = resolve(config)
    windows = Windows(dataset(config), experiment.labelling, training=True)
    return experiment.fit.plan.total_steps(fit.examples(experiment.fit, windows).count)


def test_other_alerts_need_no_training(on_falls, falls, tmp_path):
    run = shutil.copytree(on_falls, tmp_path / "run")

    arr_jax.train(cued.config(falls, {"alerts.horizon": 2}), run, hooks=[pytest.fail])

    assert arr_jax.load(run).calibration.horizon == 2
    with pytest.raises(UserError, match=r"alerts\.horizon"):
        arr_jax.evaluate(run, {"alerts.horizon": 5})


def test_a_table_is_cross_validated_by_group_and_says_when_it_is_too_small(falls, tmp_path, capsys):
    rows = [x.rpartition(",")[0] for x in (falls / "table.csv").read_text().splitlines()]
    people = [f"{row},p{int(row[1]) % 3}" for row in rows[1:] if row[2] == ","]
    (tmp_path / "t.csv").write_text("\n".join([f"{rows[0]},group", *people]))
    small = {"data.annotations": tmp_path / "t.csv", "data.media": falls, "train.steps": 2}

    overall = arr_jax.train_folds(cued.config(falls, small), tmp_path / "run")
    main(["report", str(tmp_path / "run"), f"--output={tmp_path / 'page.html'}"])

    held = [set(np.load(tmp_path / f"run/fold{i}/scores/val.npz")["video"]) for i in (1, 2, 3)]
    assert sorted(map(sorted, held)) == [[f"v{i}" for i in range(k, 10, 3)] for k in range(3)]
    folds, pooled = overall["folds"].values(), overall["pooled"]
    assert pooled["targets"] == len(people)
    right = sum(x["targets"] * x["action"]["top1"] for x in folds)
    assert pooled["action"]["top1"] == pytest.approx(right / len(people))
    assert all("no alert is raised" in x["validation"]["notes"][0] for x in folds)
    assert not any(x["raised"] for fold in folds for x in fold["alerts"].values())
    assert "pooled mean average precision" in (tmp_path / "page.html").read_text()


def test_a_tables_test_split_is_scored_on_request_and_kept_apart(on_falls, falls, tmp_path):
    text, run = (falls / "table.csv").read_text(), shutil.copytree(on_falls, tmp_path / "run")
    rows = [x.replace(",val", ",test") if x.startswith("v79") else x for x in text.splitlines()]
    (tmp_path / "t.csv").write_text("\n".join(rows))
    changes = {"data.annotations": tmp_path / "t.csv", "data.media": falls}

    scores = arr_jax.evaluate(run, changes | {"data.eval_split": "test"})

    assert (scores["targets"], scores["trained_on_split"]) == (3, False)
    (tmp_path / "t.csv").write_text("\n".join([*rows, "v0.mp4,1,2,sitting,test"]))
    with pytest.raises(UserError, match="is in test here, and in train"):
        arr_jax.check(cued.config(falls, changes))


def test_labels_train_at_all_moments(falls, tmp_path):
    scores = arr_jax.train(
        cued.config(falls, {"data.input": "labels", "train.epochs": 3}), tmp_path
    )

    assert scores["action"]["top1"] > 90
    assert scores["recognition"] is None


def test_the_report_opens_with_a_verdict_and_draws_the_timeline(on_falls, tmp_path):
    arr_jax.report(on_falls, tmp_path / "page.html")

    sections = (tmp_path / "page.html").read_text().split("<h2>")[1:]
    assert "the model beats guessing the most frequent action" in sections[0]
    drawn = {x.partition("<")[0] for x in sections if "<img" in x}
    assert drawn >= {"Timelines", "Reliability of soon", "Confusion", "Losses"}


def test_a_run_on_features_refuses_what_it_cannot_read(on_falls, tmp_path):
    np.save(tmp_path / "wide.npy", np.zeros((20, 9)))

    with pytest.raises(UserError, match="takes 8 values a frame"):
        arr_jax.predict(on_falls, [tmp_path / "wide.npy"])
    with pytest.raises(UserError, match="no picture to copy"):
        arr_jax.predict(on_falls, [tmp_path / "wide.npy"], tmp_path / "out.mp4")
    with pytest.raises(UserError, match=r"predicts on \.npy files"):
        arr_jax.load(on_falls).stream()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"data.horizons": "1,soon"}, "each of data.horizons must be a number"),
        ({"data.horizons": "0,5"}, "each of data.horizons must be above 0"),
        ({"alerts.horizon": 3}, "one of data.horizons"),
        ({"model.decoder.kind": "gru"}, "belongs to the paper's recipe"),
        ({"timeline.memory_seconds": 1e6}, "at most 4096 clips"),
        ({"data.folds": 3}, "name no splits"),
    ],
)
def test_bad_settings_are_named(falls, changes, message):
    with pytest.raises(UserError, match=message):
        arr_jax.check(cued.config(falls, changes))


def test_pixels_train_in_two_stages_and_every_output_agrees(cache, tmp_path):
    config = with_values(arr_jax.load_config("demo"), TINY_DEMO | {"data.cache": cache})
    run, video, stages = tmp_path / "run", demo.render(cache, 6).with_name("demo_001.mp4"), []
    train_until_interrupted(config, run, 3)
    arr_jax.train(config, run, hooks=[lambda now: stages.append((now.stage, now.step))])
    for name in ("rows.csv", "rows.csv", "copy.mp4"):
        arr_jax.predict(run, [video], tmp_path / name)
    arr_jax.export(run, tmp_path / "model.zip")
    model = arr_jax.load(run)
    rows, stream = model.predict(video), model.stream()

    assert stages == [("adapt", x) for x in range(3, 7)] + [("train", x) for x in range(1, 7)]
    with av.open(video) as container:
        frames = [(x.to_ndarray(format="rgb24"), x.time) for x in container.decode(video=0)]
    pushed = [row for frame in frames if (row := stream.push(*frame))]
    assert [x["alerts"] for x in pushed] == [x["alerts"] for x in rows]
    saved, names = np.load(run / "scores/val_timeline.npz"), list(model.actions)
    for ours in (rows, pushed):
        best = [row["soon"]["5"][0]["probability"] for row in ours]
        np.testing.assert_allclose(best, saved["soon"][: len(best), 2].max(axis=1), atol=5e-3)

    table = list(csv.DictReader((tmp_path / "rows.csv").open()))
    assert [x["soon_10"] for x in table] == [x["soon"]["10"][0]["action"] for x in rows]
    assert [x["alerts"] for x in table] == ["; ".join(x["alerts"]) for x in rows]
    with av.open(tmp_path / "copy.mp4") as container:
        assert container.streams.video[0].codec_context.height == 288 + 4 * 24

    with zipfile.ZipFile(tmp_path / "model.zip") as file:
        about = json.loads(file.read("model.json"))
        decode = jax.export.deserialize(bytearray(file.read("decode.jax"))).call
    window = np.random.default_rng(0).normal(size=(8, 16)).astype(np.float32), np.ones(8, bool)
    assert about["horizons"] == [1, 2, 5, 10] and about["actions"] == names
    assert about["alerts"]["thresholds"] == model.calibration.thresholds
    np.testing.assert_allclose(decode(*window)["soon"], model.decode(*window)["soon"], atol=1e-5)
