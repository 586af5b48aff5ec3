"""EK100's protocol, from the official files to a submission."""

import csv
import json
import zipfile
from fractions import Fraction

import numpy as np
import pytest

import arr_jax
from arr_jax.data.readers.rulstm import read_rulstm
from arr_jax.evaluation.predictions import Predictions
from arr_jax.main import main
from tests.datasets import rng_of
from tests.helpers import write_files, write_video
from tests.test_benchmark_readers import EPIC

SMALL = {"data.short_side": 32, "data.crop_size": 32, "model.encoder.weights": "", "train.steps": 2}
SMALL |= {
    f"model.{part}.{key}": value
    for part in ("encoder", "decoder")
    for key, value in {"width": 16, "depth": 1, "heads": 2}.items()
}


def table(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def submitted(path):
    """The submission's document, once it has passed the challenge's rules."""
    with zipfile.ZipFile(path) as archive:
        assert archive.namelist() == ["test.json"]
        document = json.loads(archive.read("test.json"))
    assert (document["version"], document["challenge"]) == ("0.2", "action_anticipation")
    pairs = {f"{verb},{noun}" for verb in range(97) for noun in range(300)}
    for entry in document["results"].values():
        assert list(entry["verb"]) == list(map(str, range(97)))
        assert list(entry["noun"]) == list(map(str, range(300)))
        assert len(entry["action"]) == 100 and entry["action"].keys() <= pairs
        assert np.isfinite(list(entry["action"].values())).all()
        assert [sum(entry[part].values()) for part in ("verb", "noun")] == pytest.approx(
            [1, 1], 1e-4
        )
    return document


def test_our_figures_are_the_official_scorers(shared):
    data = read_rulstm(shared / "data/ek100/rulstm", 1)
    by_id = {segment.id: segment for segment in data.splits["val"]}
    rows = table(shared / "data/ek100/epic-kitchens-100-annotations/EPIC_100_validation.csv")
    targets = [by_id[row["narration_id"]] for row in rows]
    logits = 2 * np.random.RandomState(0).standard_normal((9668, 3806))
    logits[np.arange(9668), [target.action for target in targets]] += 4.5
    scores = np.exp(logits, dtype=np.float32)
    scores /= scores.sum(axis=1, keepdims=True)

    ours = Predictions(data.vocabulary, targets, scores).metrics(data.subsets)

    official = json.loads((shared / "reference/ek100_scores.json").read_text())
    for subset, expected in official.items():
        found = {part: ours.get(subset, ours)[part]["mean_top5"] for part in expected}
        assert found == pytest.approx(expected, abs=1e-4), subset


def test_a_submission_names_actions_by_their_official_ids(tmp_path):
    config = arr_jax.load_config("ablations/labels_only")
    config.data.annotations = str(write_files(tmp_path, EPIC))
    config.train.steps, config.submission.sls_pt = 1, 0

    results = arr_jax.train(config, tmp_path / "run", tmp_path / "new/val.zip")

    document, saved = submitted(tmp_path / "new/val.zip"), np.load(tmp_path / "run/scores/val.npz")
    assert [document[f"sls_{level}"] for level in ("pt", "tl", "td")] == [0, 3, 3]
    assert saved["id"].tolist() == list(document["results"]) == ["c", "b"]
    assert saved["action_names"][saved["action"]].tolist() == ["wash pan", "mix tap"]
    mix_tap, wash_tap, wash_pan = saved["probabilities"][0]
    entry = document["results"]["c"]
    assert [entry["action"][pair] for pair in ("10,0", "2,0", "2,1")] == [
        mix_tap,
        wash_tap,
        wash_pan,
    ]
    assert entry["verb"]["2"] == pytest.approx(wash_tap + wash_pan)
    assert entry["noun"]["0"] == pytest.approx(mix_tap + wash_tap)
    assert results["unseen"].keys() == results["tail"].keys() == {"action", "verb", "noun"}


def test_the_config_runs_from_real_rows_and_stand_in_videos_to_a_submission(epic, tmp_path):
    """Each split keeps the first 20 s of one video at each frame rate that it has."""
    rates = {
        row["video_id"]: Fraction(row["fps"]).limit_denominator(1001)
        for row in table(epic / "EPIC_100_video_info.csv")
    }
    ids, used = {}, set()
    for split in ("train", "validation", "test_timestamps"):
        path = epic / f"EPIC_100_{split}.csv"
        early = [row for row in table(path) if row["stop_timestamp"] < "00:00:20"]
        videos = {rates[row["video_id"]]: row["video_id"] for row in early}
        rows = [row for row in early if row["video_id"] in videos.values()]
        with path.open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, rows[0])
            writer.writeheader()
            writer.writerows(rows)
        for rate, video in videos.items():
            (folder := tmp_path / "media" / video[:3] / "videos").mkdir(parents=True, exist_ok=True)
            frames = rng_of(video).integers(256, size=(int(20 * rate), 32, 48, 3), dtype=np.uint8)
            write_video(
                folder / f"{video}.MP4", frames, rate, "libx264", "yuv420p", {"preset": "ultrafast"}
            )
        ids[split], used = {row["narration_id"] for row in rows}, used | videos.keys()
    assert {round(float(rate), 2) for rate in used} == {29.97, 47.95, 50, 59.94, 90}

    changes = {
        "data.annotations": epic,
        "data.media": tmp_path / "media",
        "data.cache": tmp_path / "cache",
    }
    changes |= SMALL | {"data.train_splits": "train,val"}
    run = f"--workdir={tmp_path / 'run'}"
    assert main(["--config=ek100", run, *(f"--config.{k}={v}" for k, v in changes.items())]) == 0
    assert (
        main(["evaluate", run, "--config.data.eval_split=test", f"--output={tmp_path}/t.zip"]) == 0
    )

    document = submitted(tmp_path / "t.zip")
    assert document["results"].keys() == ids["test_timestamps"]
    assert document["sls_td"] == 4
    on_val, on_test = (
        json.loads((tmp_path / f"run/scores/{s}.json").read_text()) for s in ("val", "test")
    )
    assert (on_val["targets"], on_val["trained_on_split"]) == (len(ids["validation"]), True)
    assert on_test["trained_on_split"] is False and "action" not in on_test
