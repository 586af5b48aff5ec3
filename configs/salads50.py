"""50Salads, 1 s ahead, by the paper's recipe.

    arr --config=salads50 --all-folds

The paper's Table 4 has a top-1 of 49.2, averaged over the five folds.
docs/benchmarks.md says where this run differs from the paper's.
"""

from ml_collections import ConfigDict

import arr_jax

INSTRUCTIONS = """To get 50Salads:
  1. Download the data that https://github.com/yabufarha/ms-tcn links to, and move its 50salads
     folder, with groundTruth/, splits/ and mapping.txt, to data/50salads.
  2. Download the RGB videos into data/50salads from
     https://discovery.dundee.ac.uk/en/datasets/50-salads/.
     data.input=labels and data.input=features need none.
If they lie elsewhere, set data.annotations and data.media."""


def get_config() -> ConfigDict:
    config = arr_jax.default_config()
    config.data.update(format="framewise", annotations="data/50salads", instructions=INSTRUCTIONS)
    config.data.update(fps=30.0, background="action_start")
    return config
