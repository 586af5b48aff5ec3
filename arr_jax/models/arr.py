"""ARR (figure 4): recognise each clip, then reason about the action that follows it.

Axes: `k` clips, `m` windows, `t` positions, `d` width, and `a` classes, the last being *unknown*.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float, PRNGKeyArray, Shaped

from arr_jax.example import Example
from arr_jax.models.aim import AIM
from arr_jax.models.backbone import BackboneConfig, encode_clips
from arr_jax.models.decoder import CausalDecoder, DecoderConfig
from arr_jax.models.layers import linear, split_key
from arr_jax.models.recurrent import CELLS, RecurrentDecoder
from arr_jax.models.timesformer import TimeSformer
from arr_jax.models.tubelets import VideoMAE, ViViT
from arr_jax.models.vectors import (
    LabelEmbedding,
    LabelEmbeddingConfig,
    StoredFeatures,
    StoredFeaturesConfig,
)

EncoderConfig = BackboneConfig | StoredFeaturesConfig | LabelEmbeddingConfig
Kinds = dict[str, Callable[..., Any]]

BACKBONES: Kinds = {"aim": AIM, "timesformer": TimeSformer, "vivit": ViViT, "videomae": VideoMAE}
DECODERS: Kinds = {"transformer": CausalDecoder, **dict.fromkeys(CELLS, RecurrentDecoder)}
_ENCODERS: Kinds = {**BACKBONES, "features": StoredFeatures, "labels": LabelEmbedding}


@dataclasses.dataclass(frozen=True)
class ARRConfig:
    encoder: EncoderConfig
    decoder: DecoderConfig
    num_actions: int
    recognises: bool
    dtype: str


class Logits(NamedTuple):
    current: Float[Array, "m t a"] | None  # r̂_t, before the softmax, if the model recognises.
    next: Float[Array, "m t a"]  # ŷ_t, before the softmax.


class Reasoner(nnx.Module):
    """The decoder and the way into it: what pre-training hands on to ARR."""

    def __init__(self, config: ARRConfig, *, rngs: nnx.Rngs) -> None:
        self.config = config
        dtype, encoded, decoded = config.dtype, config.encoder.width, config.decoder.width
        self.feature_mean = nnx.Param(jnp.zeros(encoded))  # Pre-training measures it.
        self.projection = (
            None if encoded == decoded else linear(encoded, decoded, dtype=dtype, rngs=rngs)
        )
        self.decoder = DECODERS[config.decoder.kind](config.decoder, dtype=dtype, rngs=rngs)

    def reason(
        self,
        features: Float[Array, "m t d"],
        observed: Bool[Array, "m t"],
        key: PRNGKeyArray | None,
    ) -> Float[Array, "m t width"]:
        x = features - self.feature_mean[...]
        return self.decoder(x if self.projection is None else self.projection(x), observed, key)


class ARR(Reasoner):
    def __init__(self, config: ARRConfig, *, rngs: nnx.Rngs) -> None:
        self.encoder = _ENCODERS[config.encoder.kind](config.encoder, dtype=config.dtype, rngs=rngs)
        super().__init__(config, rngs=rngs)

        def head(width: int) -> nnx.Linear:
            return linear(width, config.num_actions + 1, dtype=jnp.float32, rngs=rngs)

        self.recognition_head = head(config.encoder.width) if config.recognises else None
        self.next_action_head = head(config.decoder.width)

    def __call__(self, example: Example, key: PRNGKeyArray | None = None) -> Logits:
        """Encodes each clip once and decodes each window. A `key` means training."""
        encoder_key, decoder_key = split_key(key, 2)
        features = self.encode(jnp.asarray(example.clips), encoder_key)
        return self.decode(features[example.windows], jnp.asarray(example.observed), decoder_key)

    def encode(
        self, clips: Shaped[Array, "k ..."], key: PRNGKeyArray | None = None
    ) -> Float[Array, "k d"]:
        if isinstance(self.config.encoder, BackboneConfig):
            return encode_clips(self.encoder, clips, self.config.encoder, key)
        return self.encoder(clips)

    def decode(
        self,
        features: Float[Array, "m t d"],
        observed: Bool[Array, "m t"],
        key: PRNGKeyArray | None = None,
    ) -> Logits:
        return Logits(
            current=self.recognition_head(features) if self.recognition_head else None,
            next=self.next_action_head(self.reason(features, observed, key)),
        )
