"""EPIC-KITCHENS-100, 1 s ahead, by the paper's recipe.

    arr --config=ek100

The paper's Table 2 has class-mean top-5 recalls of 31.3 (verb), 32.0 (noun) and 16.3 (action).
docs/benchmarks.md says where this run differs from the paper's.
"""

from ml_collections import ConfigDict

import arr_jax

INSTRUCTIONS = """To get EK100:
  1. git clone https://github.com/epic-kitchens/epic-kitchens-100-annotations data/ek100/annotations
  2. Download the videos into data/ek100, in any subfolders, with
     https://github.com/epic-kitchens/epic-kitchens-download-scripts. data.input=labels needs none.
If they lie elsewhere, set data.annotations and data.media."""


def get_config() -> ConfigDict:
    config = arr_jax.default_config()
    config.data.update(format="epic", annotations="data/ek100/annotations", media="data/ek100")
    config.data.instructions = INSTRUCTIONS
    config.evaluation.headline = "mean_top5"
    return config
