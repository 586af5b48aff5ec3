"""Table 1: how well EK100's next action follows from the true past labels alone, with no video.

    arr --config=ablations/labels_only --config.data.unlabeled=unknown --config.data.num_clips=8

The paper has a class-mean top-5 recall of 19.09 for this cell. Its others take `random` or
`previous`, and 4, 6, 10 or 12 clips. The decoder is far smaller than the paper's, to suit a CPU.
"""

from ml_collections import ConfigDict

import arr_jax


def get_config() -> ConfigDict:
    config = arr_jax.load_config("ek100")
    config.data.input = "labels"
    config.model.dtype = "float32"
    config.model.decoder.update(width=256, depth=1, heads=4, max_positions=16)
    config.train.update(epochs=8, batch_size=128, learning_rate=2e-3, warmup=0.1)
    return config
