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
from arr_jax.models.decoder import CausalDecoder, DecoderConfig
from arr_jax.models.encoders.aim import AIM
from arr_jax.models.encoders.backbone import BackboneConfig, encode_clips
from arr_jax.models.encoders.timesformer import TimeSformer
from arr_jax.models.encoders.tubelets import VJEPA2, VideoMAE, ViViT
from arr_jax.models.encoders.vectors import (
    LabelEmbedding,
    LabelEmbeddingConfig,
    StoredFeatures,
    StoredFeaturesConfig,
)
from arr_jax.models.layers import ALL, linear, split_key
from arr_jax.models.recurrent import CELLS, RecurrentDecoder

EncoderConfig = BackboneConfig | StoredFeaturesConfig | LabelEmbeddingConfig
Kinds = dict[str, Callable[..., Any]]

BACKBONES: Kinds = {
    "aim": AIM,
    "timesformer": TimeSformer,
    "vivit": ViViT,
    "videomae": VideoMAE,
    "vjepa2": VJEPA2,
}
DECODERS: Kinds = {"transformer": CausalDecoder, **dict.fromkeys(CELLS, RecurrentDecoder)}
_ENCODERS: Kinds = {**BACKBONES, "features": StoredFeatures, "labels": LabelEmbedding}


@dataclasses.dataclass(frozen=True)
class ARRConfig:
    encoder: EncoderConfig
    decoder: DecoderConfig
    num_actions: int
    recognises: bool
    dtype: str
    tied: LabelEmbeddingConfig | None = None  # One vector for each class, wherever it appears.


class Probabilities(NamedTuple):
    current: Float[Array, "*m t a"] | None  # Of each clip, with *unknown* as the last class.
    next: Float[Array, "*m actions"]  # Of the target, which is never *unknown*.


class Logits(NamedTuple):
    current: Float[Array, "m t a"] | None  # r̂_t, before the softmax, if the model recognises.
    next: Float[Array, "m positions a"]  # ŷ_t, before the softmax.

    def probabilities(self) -> Probabilities:
        current = None if self.current is None else nnx.softmax(self.current)
        return Probabilities(current, nnx.softmax(self.next[:, -1, :-1]))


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
        positions: slice = ALL,
    ) -> Float[Array, "m positions width"]:
        x = features - self.feature_mean[...]
        return self.decoder(
            x if self.projection is None else self.projection(x), observed, key, positions
        )


class TiedHead(nnx.Module):
    """Scores each class by its own vector, which the other head and any label input share."""

    def __init__(self, actions: LabelEmbeddingConfig, width: int | None, *, rngs: nnx.Rngs) -> None:
        """With a `width`, the input is first projected from that."""
        self.into = linear(width, actions.width, dtype=jnp.float32, rngs=rngs) if width else None
        self.bias = nnx.Param(jnp.zeros(actions.classes))

    def __call__(
        self, x: Float[Array, "*x d"], vectors: Float[Array, "a e"]
    ) -> Float[Array, "*x a"]:
        return (self.into(x) if self.into else x) @ vectors.T + self.bias[...]


class ARR(Reasoner):
    def __init__(self, config: ARRConfig, *, rngs: nnx.Rngs) -> None:
        tied, encoder, dtype = config.tied, config.encoder, config.dtype
        self.encoder: Any = (
            None if encoder is tied else _ENCODERS[encoder.kind](encoder, dtype=dtype, rngs=rngs)
        )
        super().__init__(config, rngs=rngs)
        self.actions = LabelEmbedding(tied, dtype=dtype, rngs=rngs) if tied else None

        def head(width: int, projects: bool) -> nnx.Module:
            if tied:
                return TiedHead(tied, width if projects else None, rngs=rngs)
            return linear(width, config.num_actions + 1, dtype=jnp.float32, rngs=rngs)

        self.recognition_head = head(encoder.width, projects=True) if config.recognises else None
        self.next_action_head = head(config.decoder.width, projects=False)

    def __call__(
        self, example: Example, key: PRNGKeyArray | None = None, positions: slice = ALL
    ) -> Logits:
        """Encodes each clip once and decodes each window. A `key` means training."""
        encoder_key, decoder_key = split_key(key, 2)
        features = self.encode(jnp.asarray(example.clips), encoder_key)[example.windows]
        return self.decode(features, jnp.asarray(example.observed), decoder_key, positions)

    def encode(
        self, clips: Shaped[Array, "k ..."], key: PRNGKeyArray | None = None
    ) -> Float[Array, "k d"]:
        if isinstance(self.config.encoder, BackboneConfig):
            return encode_clips(self.encoder, clips, self.config.encoder, key)
        encoder: Any = self.encoder or self.actions
        return encoder(clips)

    def decode(
        self,
        features: Float[Array, "m t d"],
        observed: Bool[Array, "m t"],
        key: PRNGKeyArray | None = None,
        positions: slice = ALL,  # Those at which to predict.
    ) -> Logits:
        return Logits(
            current=self.recognise(features) if self.recognition_head else None,
            next=self._score(
                self.next_action_head, self.reason(features, observed, key, positions)
            ),
        )

    def recognise(self, features: Float[Array, "*x d"]) -> Float[Array, "*x a"]:
        return self._score(self.recognition_head, features)

    def _score(self, head: Any, x: Float[Array, "*x d"]) -> Float[Array, "*x a"]:
        return head(x, self.actions.vectors()) if self.actions else head(x)
