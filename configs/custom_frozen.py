"""Your own videos on a CPU: CLIP encodes each clip once, and a small model learns every moment.

    arr --config=custom_frozen --config.data.annotations=segments.csv

docs/data.md describes the table, and docs/timeline.md the recipe.
"""

from ml_collections import ConfigDict

import arr_jax


def get_config() -> ConfigDict:
    config = arr_jax.load_config("custom")
    config.model.encoder.trains = "none"
    return config
