"""EPIC-KITCHENS-100 by a recipe that does less arithmetic for each target.

    arr --config=ek100_fast

docs/speed.md has what each change saves, and what was measured of its accuracy.
"""

from ml_collections import ConfigDict

import arr_jax


def get_config() -> ConfigDict:
    config = arr_jax.load_config("ek100")
    config.train.update(shared_clips=32, batch_size=4, learning_rate=5e-4, remat=True)
    config.model.encoder.int8 = True
    return config
