"""Table 5: the decoder is pre-trained on EK100's training videos. This is `ek100` itself.

    arr --config=ablations/table5_pretrained

The paper has class-mean top-5 recalls of 31.3 (verb), 32.0 (noun) and 16.3 (action).
"""

from ml_collections import ConfigDict

import arr_jax


def get_config() -> ConfigDict:
    return arr_jax.load_config("ek100")
