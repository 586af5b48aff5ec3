"""Sub-actions, by the Node Attention Module on frozen CLIP, stored features or a trained run.

    arr subactions --config=subactions --config.data.annotations=segments.csv

docs/subactions.md has the scores to expect.
"""

from ml_collections import ConfigDict

import arr_jax


def get_config() -> ConfigDict:
    config = arr_jax.default_config()
    config.data.update(frames_per_clip=1, feature_interval=0.2)
    config.data.instructions = (
        "Give a table or a dataset's folder, or try --config=subactions_demo."
    )
    config.data.feature_lookahead = 0  # Nothing is anticipated, so features keep their own times.
    config.prepare.enabled = False  # Each video is read once, from start to end.
    config.model.encoder.trains = "none"
    return config
