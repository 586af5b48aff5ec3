"""Table 7: clips of 4 frames. This is `ek100` itself.

    arr --config=ablations/table7_frames4

The paper has a class-mean top-5 recall of 16.3 for actions.
"""

from ml_collections import ConfigDict

import arr_jax


def get_config() -> ConfigDict:
    return arr_jax.load_config("ek100")
