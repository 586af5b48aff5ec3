"""What a release stored still opens, and gives what it gave then. `stored/make.py` made it."""

import json
import shutil
import tarfile
import zipfile
from pathlib import Path

import jax
import numpy as np
import pytest
from scipy.stats import binomtest

import arr_jax
from arr_jax.config.parsing import with_values
from arr_jax.main import main
from tests.helpers import assert_same_log, results
from tests.test_identity import row_sizes

PLACES = {"data.annotations": "videos/segments.csv", "data.cache": "cache"}


@pytest.fixture(autouse=True, params=["v1"])
def unpacked(request, tmp_path, monkeypatch):
    """Each test works in a copy of its own, away from where the release wrote it."""
    with tarfile.open(Path(__file__).parent / f"stored/{request.param}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="tar")
    monkeypatch.chdir(tmp_path)


def places(run):
    return PLACES | ({"data.media": "features"} if "features" in run else {})


def flags(run):
    return [f"--config.{key}={value}" for key, value in places(run).items()]


def config_of(run, changes=()):
    sections = json.loads(Path(run, "config.json").read_text())
    return with_values(sections, places(run) | dict(changes))


def expected(run):
    return json.loads(Path("expected.json").read_text())[run]


def leaves(document):
    return dict(jax.tree.leaves_with_path(document))


def assert_holds(ours, released):
    """A later release may add to a document, but keeps what was in it."""
    ours, released = leaves(ours), leaves(released)
    assert {path: ours.get(path) for path in released} == pytest.approx(released, abs=1e-4)


def released_results(run):
    """With the interval widened to hold Wilson's, which release 0.1 left out."""
    released = results(Path(run))
    headline, targets = released["headline"], released["targets"]
    hits = round(headline["value"] * targets / 100)
    wilson = binomtest(hits, targets).proportion_ci(method="wilson")
    ends = [*headline["interval"], 100 * wilson.low, 100 * wilson.high]
    headline["interval"] = [min(ends), max(ends)]
    return released


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize("run", ["finished", "frozen", "on_features", "on_labels"])
def test_a_finished_run_scores_as_it_did_from_the_cache_as_it_was(run):
    released, scores = released_results(run), dict(np.load(f"{run}/scores/val.npz"))
    cached, weights = contents("cache"), contents(f"{run}/checkpoints")

    assert_holds(arr_jax.evaluate(run, places(run)), released)
    assert_holds(arr_jax.train(config_of(run), run), released)

    again = np.load(f"{run}/scores/val.npz")
    np.testing.assert_allclose(again["probabilities"], scores.pop("probabilities"), atol=1e-4)
    np.testing.assert_equal({name: again[name] for name in scores}, scores)
    assert (contents("cache"), contents(f"{run}/checkpoints")) == (cached, weights)


@pytest.mark.parametrize("run", ["finished", "frozen"])
def test_a_finished_run_predicts_as_it_did(run):
    assert_holds(arr_jax.load(run).predict("videos/c.avi"), expected(run))


@pytest.mark.parametrize("run", ["interrupted", "pretrained"])
def test_an_unfinished_run_ends_as_the_unbroken_one_did(run):
    assert main(["train", f"--workdir={run}", *flags(run)]) == 0

    assert_holds(results(Path(run)), released_results("finished"))
    assert_same_log(Path(run), Path("finished"), 1e-3)


def test_a_pretrained_decoder_starts_a_new_run():
    arr_jax.train(config_of("finished", {"model.decoder.weights": "pretrained"}), "new")
    assert_same_log(Path("new"), Path("finished"), 1e-3)


@pytest.mark.parametrize(
    ("run", "new"), [("subactions", "videos/c.avi"), ("subactions_on_features", "features/c.npy")]
)
def test_a_subaction_run_finds_what_it_found(run, new):
    segments = contents(f"{run}/segments")

    arr_jax.subactions(config_of(run), run)  # It also learns where the cache is now.

    assert contents(f"{run}/segments") == segments
    assert arr_jax.find_subactions(run, [new]) == expected(run)


def test_extracting_again_gives_the_stored_features():
    manifest = json.loads(Path("features/arr_features.json").read_text())
    shutil.rmtree("cache/features-v1")

    arr_jax.extract("finished", "again", PLACES)

    assert json.loads(Path("again/arr_features.json").read_text())["key"] == manifest["key"]
    np.testing.assert_allclose(np.load("again/c.npy"), np.load("features/c.npy"), atol=1e-4)


def test_saved_scores_and_results_make_a_report():
    assert main(["report", "finished", "frozen", "on_labels", "--output=all.html"]) == 0
    assert main(["report", "on_labels", "--output=one.html"]) == 0
    assert main(["report", "subactions", "--output=nodes.html"]) == 0

    assert f"{results(Path('frozen'))['action']['top1']:.1f}" in Path("all.html").read_text()
    assert [Path(name).read_text().count("<img") for name in ("one.html", "nodes.html")] == [4, 4]


def test_an_export_runs_and_a_new_one_has_its_interface():
    def scores(path):
        with zipfile.ZipFile(path) as file:
            about = json.loads(file.read("model.json"))
            encode, decode = (
                jax.export.deserialize(bytearray(file.read(f"{name}.jax"))).call
                for name in ("encode", "decode")
            )
        times = 6 + np.add.outer(about["clip_ends"], about["frame_offsets"])
        clips = [arr_jax.read_frames("videos/c.avi", each)[:, :, 4:20] for each in times]
        found = decode(np.array([encode(clip) for clip in clips]), np.ones(len(clips), bool))
        return about, {name: x.tolist() for name, x in found.items()}

    arr_jax.export("finished", "new.zip")

    about, released = scores("model.zip")
    assert_holds(scores("new.zip"), (about, released))
    best = expected("finished")[6]["next"][0]
    assert released["next"][about["actions"].index(best["action"])] == pytest.approx(
        best["probability"], abs=1e-4
    )


def test_a_stored_run_refuses_other_media_while_its_own_is_in_place():
    arr_jax.train(config_of("on_features"), "on_features")  # It learns where its data is now.
    shutil.copytree("features", "others")
    np.save("others/a.npy", -np.load("others/a.npy"))
    with pytest.raises(arr_jax.UserError, match="learned from other media for a"):
        arr_jax.train(config_of("on_features", {"data.media": "others"}), "on_features")

    Path("features").rename("moved")
    arr_jax.train(config_of("on_features", {"data.media": "moved"}), "on_features")


def test_a_stored_run_keeps_its_short_names_and_so_its_sides():
    table = Path("videos/segments.csv")
    table.write_text(table.read_text().replace("\nc,", "\nvideos/c.avi,"))
    arr_jax.evaluate("finished", PLACES)
    assert set(np.load("finished/scores/val.npz")["video"]) == {"c"}


def test_a_run_that_starts_from_a_stored_one_knows_what_that_saw():
    table = Path("videos/segments.csv")
    text = table.read_text().replace("\na,", "\nvideos/a.avi,")
    table.write_text(text.replace("train", "x").replace("val", "train").replace(",x", ",val"))
    config = config_of("finished", {"init_from": "finished", "train.steps": 1})
    assert arr_jax.train(config, "swapped")["trained_on_split"] is True

    table.write_text(text.replace(",split", ",other"))
    assert arr_jax.train(config, "automatic")["trained_on_split"] is False
    assert set(np.load("automatic/scores/val.npz")["video"]) == {"c"}


def test_stored_runs_that_differ_in_pretraining_videos_get_other_rows():
    config = json.loads(Path("on_labels/config.json").read_text())
    config["pretrain"]["videos"] = ["/gone"]
    shutil.copytree("on_labels", "other")
    Path("other/config.json").write_text(json.dumps(config))

    assert row_sizes(Path(), "on_labels", "other") == [[1, 1]]
    for run in ("on_labels", "other"):
        arr_jax.evaluate(run, PLACES)
    assert row_sizes(Path(), "on_labels", "other") == [[1, 1]]
