"""Table 6: the encoder is ViViT, and all of it trains.

    arr --config=ablations/table6_vivit

The paper has class-mean top-5 recalls of 30.5 (verb), 31.4 (noun) and 15.8 (action).
Its caption says GPT-2, but its AIM row is Table 5's pre-trained one, so this pre-trains too.
"""

from ml_collections import ConfigDict

import arr_jax


def get_config() -> ConfigDict:
    config = arr_jax.load_config("ek100")
    config.model.encoder.update(kind="vivit", trains="all")
    return config
