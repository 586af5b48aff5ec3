"""Table 1's experiment on 50Salads: true past labels, and no video.

arr --config=ablations/labels_only_salads50 --all-folds
"""

from ml_collections import ConfigDict

import arr_jax


def get_config() -> ConfigDict:
    config = arr_jax.load_config("ablations/labels_only")
    config.data = arr_jax.load_config("salads50").data
    config.data.input = "labels"
    config.evaluation.headline = "top1"
    config.train.batch_size = 8  # There are far fewer targets than EK100's.
    return config
