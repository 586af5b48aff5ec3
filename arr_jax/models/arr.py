"""ARR (figure 4): recognise each clip, then reason about the action that follows it.

Axes: `k` clips, `m` windows, `t` positions, `d` width, and `a` classes, the last being *unknown*.
"""

import dataclasses
from typing import NamedTuple

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from arr_jax.example import Example
from arr_jax.models.aim import AIM, AIMConfig
from arr_jax.models.decoder import CausalDecoder, DecoderConfig
from arr_jax.models.layers import linear, split_key
from arr_jax.models.vectors import (
    LabelEmbedding,
    LabelEmbeddingConfig,
    StoredFeatures,
    StoredFeaturesConfig,
)

EncoderConfig = AIMConfig | StoredFeaturesConfig | LabelEmbeddingConfig
_ENCODERS = {
    AIMConfig: AIM,
    StoredFeaturesConfig: StoredFeatures,
    LabelEmbeddingConfig: LabelEmbedding,
}


@dataclasses.dataclass(frozen=True)
class ARRConfig:
    encoder: EncoderConfig
    decoder: DecoderConfig
    num_actions: int
    dtype: str


class Logits(NamedTuple):
    current: Float[Array, "m t a"] | None  # r̂_t, before the softmax. Labels need no recognising.
    next: Float[Array, "m t a"]  # ŷ_t, before the softmax.


class ARR(nnx.Module):
    def __init__(self, config: ARRConfig, *, rngs: nnx.Rngs) -> None:
        self.config = config
        dtype, classes = jnp.dtype(config.dtype), config.num_actions + 1
        encoded, decoded = config.encoder.width, config.decoder.width
        self.encoder = _ENCODERS[type(config.encoder)](config.encoder, dtype=dtype, rngs=rngs)
        self.projection = (
            None if encoded == decoded else linear(encoded, decoded, dtype=dtype, rngs=rngs)
        )
        self.decoder = CausalDecoder(config.decoder, dtype=dtype, rngs=rngs)
        self.recognition_head = (
            None
            if isinstance(self.encoder, LabelEmbedding)
            else linear(encoded, classes, dtype=jnp.float32, rngs=rngs)
        )
        self.next_action_head = linear(decoded, classes, dtype=jnp.float32, rngs=rngs)

    def __call__(self, example: Example, key: PRNGKeyArray | None = None) -> Logits:
        """Encodes each clip once and decodes each window. A `key` means training."""
        encoder_key, decoder_key = split_key(key, 2)
        features = self.encoder(jnp.asarray(example.clips), encoder_key)
        return self.decode(features[example.windows], jnp.asarray(example.observed), decoder_key)

    def decode(
        self,
        features: Float[Array, "m t d"],
        observed: Bool[Array, "m t"],
        key: PRNGKeyArray | None = None,
    ) -> Logits:
        inputs = features if self.projection is None else self.projection(features)
        return Logits(
            current=self.recognition_head(features) if self.recognition_head else None,
            next=self.next_action_head(self.decoder(inputs, observed, key)),
        )
