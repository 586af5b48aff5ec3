"""Table 5: the decoder starts at random.

    arr --config=ablations/table5_random

The paper has class-mean top-5 recalls of 27.9 (verb), 29.6 (noun) and 14.1 (action).
"""

from ml_collections import ConfigDict

import arr_jax


def get_config() -> ConfigDict:
    config = arr_jax.load_config("ek100")
    config.pretrain.steps = 0
    return config
