"""`ek100_plus` from the true past labels. Its scores do not compare with any on video.

    arr --config=ek100_plus_labels

docs/plus.md has the scores to expect.
"""

from ml_collections import ConfigDict

import arr_jax


def get_config() -> ConfigDict:
    config = arr_jax.load_config("ek100_plus")
    config.data.input = "labels"
    config.model.dtype = "float32"
    return config
