"""Table 5: the decoder is pre-trained on EK100's training videos and on Kinetics-400.

    arr --config=ablations/table5_kinetics

The paper has class-mean top-5 recalls of 31.6 (verb), 32.3 (noun) and 16.5 (action).
Put Kinetics' clips in data/kinetics400, in any subfolders, or set pretrain.videos.
"""

from ml_collections import ConfigDict

import arr_jax


def get_config() -> ConfigDict:
    config = arr_jax.load_config("ek100")
    config.pretrain.videos = ("data/kinetics400",)
    return config
