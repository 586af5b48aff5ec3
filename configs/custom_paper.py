"""Your own videos, 1 s ahead, by the paper's recipe.

    arr --config=custom_paper --config.data.annotations=segments.csv

docs/data.md describes the table.
"""

from ml_collections import ConfigDict

import arr_jax

INSTRUCTIONS = """This config needs two things:
  1. A CSV file with the columns video, start, stop and action, and a row such as
     monday.mp4,3.5,6,wash cup. Give it as --config.data.annotations=segments.csv.
  2. The videos, beside that file or in the folder given as --config.data.media=videos."""


def get_config() -> ConfigDict:
    config = arr_jax.default_config()
    config.data.instructions = INSTRUCTIONS
    return config
