"""EGTEA Gaze+, 0.5 s ahead, by the paper's recipe.

    arr --config=egtea              # Split 1, which the paper reports.
    arr --config=egtea --all-folds  # All three.

The paper's Table 3 has a top-1 of 43.1 and a class-mean top-1 of 35.0 for actions.
docs/benchmarks.md says where this run differs from the paper's.
"""

from ml_collections import ConfigDict

import arr_jax

INSTRUCTIONS = """To get EGTEA Gaze+, from http://cbs.ic.gatech.edu/fpv:
  1. Unzip the action annotations into data/egtea/action_annotation.
  2. Download the raw videos, not the trimmed clips, into data/egtea. data.input=labels needs none.
If they lie elsewhere, set data.annotations and data.media."""


def get_config() -> ConfigDict:
    config = arr_jax.default_config()
    config.data.update(format="egtea", annotations="data/egtea/action_annotation")
    config.data.update(media="data/egtea", instructions=INSTRUCTIONS, anticipation_time=0.5)
    config.prepare.fps = 24.0  # A clip's frames are half as far apart as EK100's.
    return config
