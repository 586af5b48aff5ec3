"""Without the recognition loss of equation 1.

    arr --config=ablations/no_recognition_loss

The paper has no figure for this. With both losses, its class-mean top-5 recall for actions is 16.3.
"""

from ml_collections import ConfigDict

import arr_jax


def get_config() -> ConfigDict:
    config = arr_jax.load_config("ek100")
    config.loss.recognition = False
    return config
