"""The page, and the figures in it."""

import html.parser
import json
import shutil

import jax
import numpy as np
import pytest

import arr_jax
from arr_jax import UserError
from arr_jax.config.parsing import flatten, with_values
from arr_jax.main import main
from arr_jax.reporting import paper
from arr_jax.runs.workdir import Workdir
from arr_jax.vocabulary import Vocabulary
from tests.helpers import randomised, results, tiny_config
from tests.test_aim import random_clips, tiny_aim


class Page(html.parser.HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], []
        self.feed(path.read_text())
        self.images = {x["alt"]: x["src"] for tag, x in self.tags if tag == "img"}

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.text.append(text)


def edit(path, change):
    document = json.loads(path.read_text())
    change(document)
    path.write_text(json.dumps(document))


def test_a_runs_page_has_every_plot_and_its_names_stay_text(run, tmp_path):
    run = run.rename(tmp_path / "<b>run&amp;")
    edit(
        run / "vocabulary.json",
        lambda x: x.update(actions=[f"$\\{i}_$ <script>" for i in range(8)]),
    )

    assert main(["report", str(run), f"--output={tmp_path / 'page.html'}"]) == 0

    page = Page(tmp_path / "page.html")
    assert len(page.images) == 6 and all(
        x.startswith("data:image/png") for x in page.images.values()
    )
    assert not {"b", "script", "link"} & {tag for tag, _ in page.tags}
    assert {str(run), f"{results(run)['action']['top5']:.1f}"} <= set(page.text)


def test_right_predictions_are_shown_even_if_they_saw_few_clips(run):
    scores = dict(np.load(run / "scores/val.npz"))
    scores["start"][1] = 1.5
    guesses = np.where(np.arange(20) < 2, scores["action"], scores["action"] - 1)
    scores["probabilities"] = np.eye(len(scores["action_names"]))[guesses]
    np.savez(run / "scores/val.npz", **scores)

    titles = [panel.get_suptitle() for panel in arr_jax.Plots(run).examples().subfigs]

    assert [title.endswith("is right") for title in titles] == [True, True, False, False, False]


def test_without_the_videos_the_page_says_what_it_leaves_out(run, tmp_path):
    edit(run / "config.json", lambda x: x["data"].update(annotations="/gone.csv"))
    arr_jax.report(run, tmp_path / "page.html")
    page = Page(tmp_path / "page.html")
    assert len(page.images) == 4
    assert sum(x.startswith("Not shown: there are no annotations") for x in page.text) == 2


def test_runs_that_differ_only_in_seed_share_a_row(trained, tmp_path):
    for name, seed, clips, top1 in [("a", 0, 4, 10), ("b", 1, 4, 20), ("c", 0, 2, 33)]:
        run = shutil.copytree(trained, tmp_path / name)
        Workdir(run).write_settings(
            flatten(tiny_config(changes={"seed": seed, "data.num_clips": clips}))
        )
        scores = results(run)
        scores["action"]["top1"] = top1
        Workdir(run).write({"results.json": scores})

    arr_jax.report([tmp_path / name for name in "abc"], tmp_path / "page.html")

    text = Page(tmp_path / "page.html").text
    four, two = (text[text.index(f"data.num_clips={clips}") :][:5] for clips in (4, 2))
    assert (four[1], four[4], two[1], two[4]) == ("2", "15.0 ± 7.1", "1", "33.0")
    with pytest.raises(UserError, match="has no scores"):
        arr_jax.report([trained, tmp_path / "none"], tmp_path / "page.html")


def test_only_a_run_on_a_benchmarks_video_stands_beside_the_papers_figure():
    def recall(name, classes=3806, **changes):
        config = with_values(arr_jax.load_config(name), changes)
        row = paper.row(config, Vocabulary(tuple(map(str, range(classes)))))
        return row and row.metrics["action"]["mean_top5"]

    names = "table5_random", "table5_gpt2", "table5_kinetics", "table6_vivit", "table7_frames8"
    assert [recall(f"ablations/{name}") for name in names] == [14.1, 16.0, 16.5, 15.8, 16.8]
    assert recall("ek100") == 16.3
    assert recall("ek100_plus_labels") is recall("ek100", classes=90) is None
    assert recall("ek100", **{"data.eval_split": "holdout"}) is None


def test_the_attention_drawn_is_what_weighs_the_values():
    attention = randomised(tiny_aim()).blocks[0].attention
    attention.heads, x = 1, np.random.default_rng(0).standard_normal((2, 10, 64), np.float32)
    weighed = np.einsum("bs,bsd->bd", attention.first_token_weights(x), attention.qkv(x)[..., 128:])
    np.testing.assert_allclose(weighed, attention.mix(x)[:, 0], atol=1e-4)
    heat = jax.jit(randomised(tiny_aim()).last_attention)(random_clips(1))
    assert heat.shape == (1, 4, 3, 3) and (heat.sum(axis=(2, 3)) < 1).all()
