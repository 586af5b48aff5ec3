"""Table 7: clips of 2 frames.

    arr --config=ablations/table7_frames2

The paper has a class-mean top-5 recall of 15.2 for actions.
"""

from ml_collections import ConfigDict

import arr_jax


def get_config() -> ConfigDict:
    config = arr_jax.load_config("ek100")
    config.data.frames_per_clip = 2
    return config
