"""The model of Algorithm 1: the decoder, predicting each step's feature from those before it.

Axes: `m` windows, `t` positions, `d` the features' width.
"""

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float, PRNGKeyArray

from arr_jax.models.arr import ARRConfig, Reasoner
from arr_jax.models.layers import linear

# A new decoder passes its input on, at unit scale. At this gain it starts halfway between copying
# a feature and giving the mean, which on little video it would overfit before it learned to do.
_GAIN = 0.5


class NextFeature(Reasoner):
    def __init__(self, config: ARRConfig, *, rngs: nnx.Rngs) -> None:
        super().__init__(config, rngs=rngs)
        encoded, decoded = config.encoder.width, config.decoder.width
        self.feature_spread = nnx.Param(jnp.ones(()))
        self.feature_head = (
            None
            if encoded == decoded
            else linear(decoded, encoded, std=0, dtype=jnp.float32, rngs=rngs)
        )

    def __call__(
        self, features: Float[Array, "m t d"], key: PRNGKeyArray | None = None
    ) -> Float[Array, "m t d"]:
        """ẑ_2, ..., ẑ_(t+1)."""
        outputs = self.reason(features, jnp.ones(features.shape[:2], bool), key)
        if self.feature_head is not None:
            outputs = self.feature_head(outputs)
        return self.feature_mean[...] + _GAIN * self.feature_spread[...] * outputs
