"""Table 6: the encoder is VideoMAE, and all of it trains.

    arr --config=ablations/table6_videomae

The paper has class-mean top-5 recalls of 31.0 (verb), 32.0 (noun) and 16.1 (action).
Its caption says GPT-2, but its AIM row is Table 5's pre-trained one, so this pre-trains too.
"""

from ml_collections import ConfigDict

import arr_jax


def get_config() -> ConfigDict:
    config = arr_jax.load_config("ek100")
    config.model.encoder.update(kind="videomae", trains="all")
    return config
