"""The demo by the paper's recipe, which pre-trains and then learns only before each action.

    arr --config=demo_paper

docs/results.md has the scores to expect.
"""

from ml_collections import ConfigDict

import arr_jax


def get_config() -> ConfigDict:
    config = arr_jax.default_config()
    config.data.update(demo_videos=100, num_clips=6, short_side=32, crop_size=32, eval_crops=1)
    config.prepare.enabled = False  # Videos this small read as fast as prepared frames.
    config.model.dtype = "float32"
    config.model.encoder.update(weights="", trains="all", width=64, depth=2, heads=2, drop_path=0.0)
    config.model.decoder.update(width=64, depth=2, heads=4, max_positions=32, dropout=0.0)
    config.train.update(
        epochs=16, batch_size=16, micro_batch_size=16, learning_rate=2e-3, warmup=0.1
    )
    return config
