"""`ek100_plus` on V-JEPA 2's frozen ViT-L.

    arr --config=ek100_plus_vjepa2

It has not been run on EK100's videos.
"""

from ml_collections import ConfigDict

import arr_jax


def get_config() -> ConfigDict:
    config = arr_jax.load_config("ek100_plus")
    config.data.crop_size = 256
    config.model.encoder.update(kind="vjepa2", width=1024, depth=24, heads=16)
    return config
