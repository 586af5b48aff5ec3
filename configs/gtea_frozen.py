"""GTEA with CLIP frozen, so that each clip is encoded once and only a small decoder trains.

    arr --config=gtea_frozen --all-folds --config.data.annotations=GTEA

docs/plus.md has the scores to expect.
"""

from ml_collections import ConfigDict

import arr_jax


def get_config() -> ConfigDict:
    config = arr_jax.load_config("custom_frozen")
    config.data.update(format="framewise", fps=15.0, instructions="")
    config.prepare.fps = 15.0
    return config
