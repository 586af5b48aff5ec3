"""The Node Attention Module, its losses and its command."""

import csv
import itertools
import shutil

import numpy as np
import pytest
from flax import nnx

import arr_jax
from arr_jax import UserError
from arr_jax.config.parsing import with_values
from arr_jax.data import demo
from arr_jax.discovery.embedding import Embedding
from arr_jax.evaluation import segmentation
from arr_jax.main import main
from arr_jax.models.nam import kmeans
from arr_jax.runs import Workdir
from arr_jax.training import nam_losses as losses
from tests.helpers import results, tiny_config, write_files

EYE, EVEN = np.eye(4, dtype=np.float32), np.full((4, 4), 0.25, np.float32)


def rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_each_loss_has_its_value():
    collapsed, keys = EYE[[0] * 4], EYE[[0, 0, 1, 2]]
    assert losses.exploration(EYE, EYE) == pytest.approx(-0.75 * np.log(4), abs=1e-5)
    assert losses.exploration(collapsed, collapsed) == pytest.approx(0, abs=1e-5)
    assert losses.exploration(EVEN, EVEN) == pytest.approx(0.25 * np.log(4), abs=1e-5)
    assert losses.confident_exploration(2 * EYE) == pytest.approx(np.log(1 + 3 / np.e**2), abs=1e-5)
    assert [losses.diversity(EYE), losses.diversity(keys)] == pytest.approx(
        [0, 2**0.5 / 4], abs=1e-4
    )
    assert losses.background_suppression(EVEN) == pytest.approx(0, abs=1e-6)
    assert losses.background_suppression(np.array([[0.1, 0.9]])) == pytest.approx(np.log(0.5 / 0.3))
    assert losses.length(np.array([EYE, collapsed])) == pytest.approx(0.25)
    assert [losses.foreground_entropy(x) for x in (EYE, EVEN)] == pytest.approx(
        [0, np.log(4)], abs=1e-6
    )


def test_a_frames_nodes_depend_on_no_later_frame():
    x = np.random.default_rng(0).standard_normal((300, 10))
    embedding = Embedding.fit([x], instance_frames=300, timed=True, seed=0)
    module = arr_jax.NodeAttention(embedding(x).shape[1], nodes=5, rngs=nnx.Rngs(0))
    module.start_from(embedding(x))

    whole, early = module(embedding(x)[None]), module(embedding(x[:100])[None])

    assert whole.shape == (1, 300, 5) and len(np.unique(whole.argmax(-1))) == 5
    np.testing.assert_allclose(whole.sum(-1), 1, rtol=1e-5)
    np.testing.assert_allclose(whole[:, :100], early, atol=1e-5)


@pytest.mark.filterwarnings("error")
def test_kmeans_finds_clusters_even_with_fewer_distinct_frames_than_nodes():
    centroids = kmeans(EYE[[0, 1] * 10], count=4, seed=0)
    assert {tuple(x) for x in centroids} == {tuple(x) for x in EYE[:2]}


def test_scores_come_from_one_matching():
    figures = segmentation.mof_and_miou(np.array([2, 2, 0, 0, 0, 1]), np.array([0, 0, 0, 1, 1, 1]))
    assert figures == pytest.approx({"mof": 400 / 6, "miou": 100 * (2 / 3 + 2 / 4) / 2})


def test_the_demos_phases_are_found_and_counted_and_found_again_in_a_new_video(cache, tmp_path):
    config = with_values(arr_jax.load_config("subactions_demo"), {"data.cache": cache})
    found = arr_jax.subactions(config, tmp_path / "seven")
    spare = arr_jax.subactions(with_values(config, {"subactions.nodes": 14}), tmp_path / "twice")
    features = demo.render(cache, 20).with_name("demo_003.npy")

    new = arr_jax.find_subactions(tmp_path / "seven", [features], tmp_path / "new.csv")

    assert found["nodes"] == 7 and found["mof"] >= 90 > found["equal_slices"]["mof"]
    assert abs(spare["nodes_used"] - 7) <= 1
    for row in rows(tmp_path / "seven/segments/demo_003.csv"):
        assert [x["node"] for x in new if x["start"] <= float(row["start"]) < x["stop"]] == [
            int(row["node"])
        ]
    steps = [x for x in rows(tmp_path / "seven/transitions.csv") if x["action"] == "hold red"]
    assert len(steps) == 2 and len({x[end] for x in steps for end in ("from", "to")}) == 3
    assert arr_jax.subactions(config, tmp_path / "seven") == found
    with pytest.raises(UserError, match="holds a run of subactions"):
        arr_jax.load(tmp_path / "seven")


def test_fine_labels_only_score_and_mark_the_background(cache, tmp_path):
    rng = np.random.default_rng(0)
    looks, found = rng.standard_normal((3, 8)), []
    labels = {f"v{i}": np.repeat(rng.permutation(3), 40) for i in range(4)}
    for video, y in labels.items():
        np.save(tmp_path / f"{video}.npy", (looks[y] + rng.normal(0, 0.1, (120, 8))).T)
    changes = {"data.format": "framewise", "data.input": "features", "data.fps": 15}
    changes |= {"data.annotations": tmp_path, "data.cache": cache, "subactions.steps": 30}
    for name, relabel in [("true", lambda y: y), ("shuffled", rng.permutation)]:
        files = {
            f"groundTruth/{v}.txt": "\n".join(f"c{c}" for c in relabel(y))
            for v, y in labels.items()
        }
        write_files(tmp_path, files | {"mapping.txt": "0 c0\n1 c1\n2 c2"})
        found.append(
            arr_jax.subactions(
                with_values(arr_jax.load_config("subactions"), changes), tmp_path / name
            )
        )

    assert found[0]["mof"] > 80 > 50 > found[1]["mof"]
    assert rows(tmp_path / "true/segments/v0.csv") == rows(tmp_path / "shuffled/segments/v0.csv")


def recognised_instances(run, folder):
    """Counts the runs of one action that the recognition head gives, at the command's interval."""
    arr_jax.extract(run, folder, {"data.feature_interval": 0.2})
    head = Workdir(run).restore().part("recognition_head")
    logits = (np.load(path) @ head["kernel"] + head["bias"] for path in folder.glob("*.npy"))
    actions = [action for x in logits for action, _ in itertools.groupby(x.argmax(axis=1))]
    return sum(action != Workdir(run).vocabulary().unknown for action in actions)


@pytest.mark.parametrize("instances", ["annotations", "recognition"])
def test_a_trained_run_lends_its_encoder_and_stays_as_it_was(cache, tmp_path, instances):
    run = tmp_path / "run"  # One that never sees unknown, so that it recognises something else.
    arr_jax.train(tiny_config(cache, {"data.unlabeled": "random", "train.steps": 60}), run)
    before = {path: path.read_bytes() for path in run.rglob("*") if path.is_file()}
    flags = ["subactions", f"--workdir={run}", "--config.subactions.steps=20"]
    video = shutil.copy(demo.render(cache, 3).with_name("demo_001.mp4"), tmp_path / "new.mp4")

    assert main([*flags, f"--config.subactions.instances={instances}"]) == 0
    assert main([*flags[:2], str(video), f"--output={tmp_path / 'new.csv'}"]) == 0
    arr_jax.report(run, tmp_path / "page.html")

    assert before == {path: path.read_bytes() for path in before}
    expected = 60 if instances == "annotations" else recognised_instances(run, tmp_path / "vectors")
    assert results(run / "subactions")["instances"] == expected
    assert float(rows(tmp_path / "new.csv")[-1]["stop"]) > 50
    assert (tmp_path / "page.html").read_text().count("<img") == 9
