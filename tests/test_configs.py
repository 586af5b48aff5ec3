"""Every shipped config, at its full size."""

import re
from pathlib import Path

import jax
import numpy as np
import pytest

import arr_jax
from arr_jax.config.checks import check_config
from arr_jax.config.parsing import flatten, with_values
from tests.helpers import abstract_model, random_example

FOLDER = Path(__file__).parent.parent / "configs"
NAMES = sorted(path.relative_to(FOLDER).with_suffix("").as_posix() for path in FOLDER.rglob("*.py"))


@pytest.mark.parametrize("name", NAMES)
def test_opens_with_its_command_and_builds(name):
    config = arr_jax.load_config(name)
    check_config(config)
    example = random_example(config, np.random.default_rng(0))
    if config.data.input == "labels":
        example = example._replace(clips=example.labels["current"][0])
    elif config.data.input == "features":
        example = example._replace(clips=np.zeros((len(example.clips), config.model.encoder.width)))

    logits = jax.eval_shape(lambda model: model(example), abstract_model(config, actions=3806))

    assert logits["next"].shape == (1, config.data.num_clips, 3807)
    assert re.search(rf"arr (subactions )?--config={name}\s", (FOLDER / f"{name}.py").read_text())


def test_each_ablation_of_ek100_changes_its_own_thing():
    base = flatten(arr_jax.load_config("ek100")).items()
    ablations = [name for name in NAMES if name.startswith("ablations/") and "labels" not in name]

    changes = [flatten(arr_jax.load_config(name)).items() - base for name in ablations]

    assert len(ablations) == 4 + 4 + 5 + 2
    assert changes.count(set()) == 3  # Each of the three tables has the whole model as a row.
    assert len(set(map(frozenset, changes))) == len(ablations) - 2


def test_list_values_may_be_typed_in_the_usual_ways():
    for typed in ("a b,c (1)", "('a b', 'c (1)')", '["a b","c (1)"]', ["a b", "c (1)"]):
        config = with_values(arr_jax.default_config(), {"pretrain.videos": typed})
        assert config.pretrain.videos == ("a b", "c (1)")
