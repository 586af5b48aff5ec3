"""Finds the phases that are planted in the demo's actions, from its stored features.

    arr subactions --config=subactions_demo

docs/subactions.md has the scores to expect.
"""

from ml_collections import ConfigDict

import arr_jax


def get_config() -> ConfigDict:
    config = arr_jax.load_config("subactions")
    config.data.update(demo_videos=20, input="features", fps=8.0)
    return config
