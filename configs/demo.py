"""A small model that learns every moment of rendered videos, from scratch. It needs no download.

    arr --config=demo

docs/timeline.md has the scores to expect.
"""

from ml_collections import ConfigDict

import arr_jax


def get_config() -> ConfigDict:
    config, own_videos = arr_jax.load_config("demo_paper"), arr_jax.load_config("custom")
    config.data.update(horizons=own_videos.data.horizons, num_clips=4, frames_per_clip=2)
    config.model.decoder.update(own_videos.model.decoder)
    config.model.encoder.adapter_ratio = 1.0  # Narrower adapters may never learn motion.
    config.adapt.update(epochs=28, batch_size=16, learning_rate=2e-3)
    config.timeline.validation = 0.2
    config.train.epochs = 60
    for key in ("moments", "batch_size", "learning_rate", "warmup"):
        config.train[key] = own_videos.train[key]
    return config
