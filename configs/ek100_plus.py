"""EPIC-KITCHENS-100 by a recipe for rare actions and long memory, on a frozen encoder.

    arr --config=ek100_plus                                        # On CLIP.
    arr --config=ek100_plus --config.model.encoder.weights=runs/ek100  # On a finished run's.

It has not been run on EK100's videos. docs/plus.md has what its label-only twin scores.
"""

from ml_collections import ConfigDict

import arr_jax


def get_config() -> ConfigDict:
    config = arr_jax.load_config("ek100")
    config.data.update(num_clips=32, history_seconds=90.0, eval_crops=1)
    config.model.encoder.trains = "none"
    config.model.tied_actions = True
    config.model.decoder.update(width=256, depth=1, heads=4, max_positions=64)
    config.pretrain.steps = 0
    config.loss.positions = "last"
    config.train.update(epochs=4, batch_size=256, learning_rate=2e-3, warmup=0.1)
    config.evaluation.prior_adjustment = 0.75
    return config
