"""Your own videos, at every moment: CLIP's adapters train first, and then the timeline.

    arr --config=custom --config.data.annotations=segments.csv --config.data.media=videos

It needs a GPU or a TPU. docs/data.md describes the table, and docs/timeline.md the recipe.
"""

from ml_collections import ConfigDict

import arr_jax


def get_config() -> ConfigDict:
    config = arr_jax.load_config("custom_paper")
    config.data.horizons = (1, 2, 5, 10)
    config.model.decoder.update(width=64, depth=2)
    config.train.update(moments="all", epochs=120, batch_size=4, learning_rate=2e-3, warmup=0.1)
    return config
