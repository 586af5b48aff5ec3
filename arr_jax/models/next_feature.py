"""The model of Algorithm 1: the decoder, predicting each step's feature from those before it.

Axes: `m` windows, `t` positions, `d` the features' width.
"""

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from arr_jax.models.arr import ARRConfig, Reasoner
from arr_jax.models.layers import Key, linear
from arr_jax.models.params import Statistic

# An untrained decoder passes its input through at unit scale. With this gain, its first prediction
# lies halfway between the last feature and the mean. On little video, it would overfit before it
# learned that by itself.
_GAIN = 0.5


class NextFeature(Reasoner):
    def __init__(self, config: ARRConfig, width: int, *, rngs: nnx.Rngs) -> None:
        super().__init__(config, width, rngs=rngs)
        decoded = config.decoder.width
        self.feature_spread = Statistic(jnp.ones(()))  # The features' standard deviation.
        self.feature_head = (
            None if width == decoded else linear(decoded, width, std=0, dtype="float32", rngs=rngs)
        )

    def __call__(self, features: Float[Array, "m t d"], key: Key = None) -> Float[Array, "m t d"]:
        """The predicted features ẑ_2, ..., ẑ_(t+1)."""
        outputs = self.reason(features, jnp.ones(features.shape[:2], bool), key)
        if self.feature_head is not None:
            outputs = self.feature_head(outputs)
        return self.feature_mean[...] + _GAIN * self.feature_spread[...] * outputs
