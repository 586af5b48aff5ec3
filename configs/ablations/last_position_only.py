"""The prediction loss of equation 2 supervises only the last position: the target itself.

    arr --config=ablations/last_position_only

The paper has no figure for this. With every position, its class-mean top-5 recall is 16.3.
"""

from ml_collections import ConfigDict

import arr_jax


def get_config() -> ConfigDict:
    config = arr_jax.load_config("ek100")
    config.loss.positions = "last"
    return config
