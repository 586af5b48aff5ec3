"""Table 7: clips of 8 frames.

    arr --config=ablations/table7_frames8

The paper has a class-mean top-5 recall of 16.8 for actions.
"""

from ml_collections import ConfigDict

import arr_jax


def get_config() -> ConfigDict:
    config = arr_jax.load_config("ek100")
    config.data.frames_per_clip = 8
    config.train.remat = True  # To keep within the memory that 4 frames take.
    return config
