"""The examples in docs/architecture.md, run as they are written."""

import re
from pathlib import Path

import pytest

import arr_jax
from arr_jax.config import resolve
from arr_jax.data import demo, tasks
from arr_jax.data.readers import formats
from arr_jax.data.segments import UNSPLIT, Segment
from arr_jax.models import layers
from arr_jax.models.encoders import backbone, registry
from arr_jax.vocabulary import Vocabulary
from tests.helpers import logged, tiny_config, write_files

PAGE = (Path(__file__).parents[1] / "docs/architecture.md").read_text(encoding="utf-8")


def example(heading, *modules, **names):
    """Runs the code under a heading among the names of these modules, and returns its own."""
    code = re.search(rf"### {heading}\n.*?```python\n(.*?)```", PAGE, re.DOTALL)[1]
    scope = {name: x for module in modules for name, x in vars(module).items()} | names
    exec(code, scope)
    return scope


@pytest.fixture
def video(cache):
    return demo.render(cache, 3).with_name("demo_001.mp4")


def test_a_new_format_is_a_reader_and_a_row(cache, video, tmp_path, monkeypatch):
    names = {"Segment": Segment, "Vocabulary": Vocabulary, "UNSPLIT": UNSPLIT}
    added = example("A format", formats, FORMATS={}, **names)["FORMATS"]
    monkeypatch.setitem(formats.FORMATS, "stamps", added["stamps"])
    write_files(tmp_path, {"stamps.txt": "demo_000 3 cut\ndemo_001 4 wash\ndemo_001 9 cut"})
    changes = {"data.format": "stamps", "data.annotations": tmp_path, "data.media": video.parent}

    counts = arr_jax.check(tiny_config(cache, changes))

    assert counts["classes"] == 2
    assert sorted(split["targets"] for split in counts["splits"].values()) == [1, 2]


def test_a_new_encoder_is_a_module_and_a_row(cache, video, tmp_path, monkeypatch):
    added = example("An encoder", backbone, registry, layers=layers, BACKBONES={})["BACKBONES"]
    monkeypatch.setitem(registry.BACKBONES, "patches", added["patches"])
    changes = {"model.encoder.kind": "patches", "model.encoder.trains": "all", "train.steps": 2}

    assert arr_jax.train(tiny_config(cache, changes), tmp_path)["targets"] == 20
    assert len(arr_jax.load(tmp_path).predict(video)[-1]["next"]) == 5


def test_a_new_output_is_a_head_and_a_task(cache, video, tmp_path, monkeypatch):
    monkeypatch.setattr(resolve, "TASKS", example("An output", tasks)["TASKS"])

    arr_jax.train(tiny_config(cache, {"train.steps": 2}), tmp_path)

    last = logged(tmp_path)[-1]
    parts = [last[f"{name}_loss"] for name in ("recognition", "prediction", "previous")]
    assert min(parts) > 0 and last["loss"] == pytest.approx(sum(parts))
    assert len(arr_jax.load(tmp_path).predict(video)[-1]["previous"]) == 5
