"""Table 7: clips of 1 frame.

    arr --config=ablations/table7_frames1

The paper has a class-mean top-5 recall of 14.8 for actions.
"""

from ml_collections import ConfigDict

import arr_jax


def get_config() -> ConfigDict:
    config = arr_jax.load_config("ek100")
    config.data.frames_per_clip = 1
    return config
