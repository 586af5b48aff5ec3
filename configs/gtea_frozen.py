"""GTEA with CLIP frozen, so that each clip is encoded once and only a small decoder trains.

    arr --config=gtea_frozen --all-folds --config.data.annotations=GTEA

docs/plus.md has the scores to expect.
"""

from ml_collections import ConfigDict

import arr_jax


def get_config() -> ConfigDict:
    config = arr_jax.load_config("custom_paper")
    config.data.update(format="framewise", fps=15.0, instructions="")
    config.data.update(num_clips=4, eval_crops=1)  # The centre is all that training sees.
    config.prepare.fps = 15.0
    config.pretrain.steps = 0
    config.model.encoder.trains = "none"
    config.model.decoder.update(width=128, depth=2, heads=4, max_positions=16)
    config.train.update(epochs=10, batch_size=8, learning_rate=1e-3, warmup=0.1)
    return config
