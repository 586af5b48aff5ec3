"""Table 5: the decoder starts from GPT-2's weights.

    arr --config=ablations/table5_gpt2

The paper has class-mean top-5 recalls of 30.8 (verb), 32.1 (noun) and 16.0 (action).
"""

from ml_collections import ConfigDict

import arr_jax


def get_config() -> ConfigDict:
    config = arr_jax.load_config("ek100")
    config.model.decoder.weights = "openai-community/gpt2"
    return config
