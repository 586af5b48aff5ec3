"""Your own videos on a CPU: CLIP encodes each clip once, and only a small decoder trains.

    arr --config=custom_frozen --config.data.annotations=segments.csv

docs/data.md describes the table.
"""

from ml_collections import ConfigDict

import arr_jax


def get_config() -> ConfigDict:
    config = arr_jax.load_config("custom")
    config.data.num_clips = 4
    config.data.eval_crops = 1  # The centre, which is all that training sees.
    config.pretrain.steps = 0
    config.model.encoder.trains = "none"
    config.model.decoder.update(width=128, depth=2, heads=4, max_positions=16)
    config.train.update(epochs=10, batch_size=8, learning_rate=1e-3, warmup=0.1)
    return config
