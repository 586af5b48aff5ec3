"""Table 6: the encoder is AIM. This is `ek100` itself.

    arr --config=ablations/table6_aim

The paper has class-mean top-5 recalls of 31.3 (verb), 32.0 (noun) and 16.3 (action).
Its caption says GPT-2, but its AIM row is Table 5's pre-trained one, so this pre-trains too.
"""

from ml_collections import ConfigDict

import arr_jax


def get_config() -> ConfigDict:
    return arr_jax.load_config("ek100")
