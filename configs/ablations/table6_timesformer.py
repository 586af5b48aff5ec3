"""Table 6: the encoder is TimeSformer, and all of it trains.

    arr --config=ablations/table6_timesformer

The paper has class-mean top-5 recalls of 30.8 (verb), 31.9 (noun) and 16.0 (action).
Its caption says GPT-2, but its AIM row is Table 5's pre-trained one, so this pre-trains too.
"""

from ml_collections import ConfigDict

import arr_jax


def get_config() -> ConfigDict:
    config = arr_jax.load_config("ek100")
    config.model.encoder.update(kind="timesformer", trains="all")
    return config
