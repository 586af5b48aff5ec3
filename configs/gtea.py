"""The full-size model on GTEA's kitchen videos, with a schedule short enough for a CPU.

    arr --config=gtea --config.data.annotations=GTEA --config.data.media=GTEA/videos

GTEA is a folder in the frame-wise layout. docs/results.md has the scores to expect.
"""

from ml_collections import ConfigDict

import arr_jax


def get_config() -> ConfigDict:
    config = arr_jax.default_config()
    config.data.update(format="framewise", fps=15.0)
    config.prepare.fps = 15.0
    config.pretrain.learning_rate = 3e-5  # A few minutes of video are soon overfitted.
    # About a hundred targets give the paper's batch of 8 too few steps.
    config.train.update(epochs=3, batch_size=2, log_every=1, checkpoint_every=25)
    return config
