"""ARR (figure 4): recognise each clip, then reason about the action that follows it.

Axes: `k` clips, `m` windows, `t` positions, `d` width.
"""

import dataclasses
from typing import Any

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float, Shaped

from arr_jax.example import Example
from arr_jax.models.decoder import CausalDecoder, DecoderConfig, Features, Observed
from arr_jax.models.encoders.registry import build_encoder
from arr_jax.models.encoders.vectors import EncoderConfig, LabelEmbedding
from arr_jax.models.heads import CURRENT, Head
from arr_jax.models.layers import ALL, LAST, Key, linear, split_key
from arr_jax.models.memory import MemoryDecoder
from arr_jax.models.params import Statistic
from arr_jax.models.recurrent import CELLS, RecurrentDecoder
from arr_jax.parallel.devices import compute_dtype
from arr_jax.vocabulary import Vocabulary

DECODERS: dict[str, Any] = {"transformer": CausalDecoder, **dict.fromkeys(CELLS, RecurrentDecoder)}

type Outputs = dict[str, Float[Array, "m positions ..."]]
"""Logits or probabilities, under the name of each head."""


@dataclasses.dataclass(frozen=True)
class ARRConfig:
    """What does not depend on the data. The input gives the encoder, and the labels the classes."""

    decoder: DecoderConfig
    heads: tuple[Head, ...]
    dtype: str
    ties_actions: bool  # Whether a class has one embedding, for the heads and any label input.
    is_timeline: bool = False  # Whether it is a `TimelineARR`, which answers at every moment.
    feature_noise: float = 0.0


class Reasoner(nnx.Module):
    """The decoder and the way into it: what pre-training hands on to ARR."""

    def __init__(self, config: ARRConfig, width: int, *, rngs: nnx.Rngs) -> None:
        """`width` is that of the encoder's features."""
        self.config = config
        self.dtype = dtype = compute_dtype(config.dtype)
        self.feature_mean = Statistic(jnp.zeros(width))  # Pre-training measures it.
        decoded = config.decoder.width
        self.projection = (
            None if width == decoded else linear(width, decoded, dtype=dtype, rngs=rngs)
        )
        kind = MemoryDecoder if config.is_timeline else DECODERS[config.decoder.kind]
        self.decoder = kind(config.decoder, dtype=dtype, rngs=rngs)

    def reason(
        self, features: Features, observed: Observed, key: Key, positions: slice = ALL
    ) -> Float[Array, "m positions width"]:
        """The decoder's summary of the past at each of these positions."""
        x = features - self.feature_mean[...]
        x = self.projection(x) if self.projection else x
        return self.decoder(x, observed, key, positions)


class ARR(Reasoner):
    def __init__(
        self, config: ARRConfig, encoder: EncoderConfig, vocabulary: Vocabulary, *, rngs: nnx.Rngs
    ) -> None:
        is_tied = config.ties_actions and encoder.kind == "labels"  # Then `actions` encodes.
        given = encoder, config.dtype, vocabulary
        self.encoder = None if is_tied else build_encoder(*given, rngs=rngs)
        super().__init__(config, encoder.width, rngs=rngs)
        classes, decoded = vocabulary.unknown + 1, config.decoder.width
        sizes = decoded, classes, vocabulary.parts
        self.actions = LabelEmbedding(*sizes, rngs=rngs) if config.ties_actions else None
        for head in config.heads:
            width = decoded if head.reads_decoder else encoder.width
            setattr(self, head.layer_name, head.build(width, classes, self.actions, rngs))

    def __call__(self, example: Example, key: Key = None, positions: slice = ALL) -> Outputs:
        """Encodes each clip once, and decodes each window to logits. A `key` means training."""
        encoder_key, decoder_key = split_key(key, 2)
        features = self.encode(jnp.asarray(example.clips), encoder_key)[example.windows]
        return self.decode(features, jnp.asarray(example.observed), decoder_key, positions)

    def encode(self, clips: Shaped[Array, "k ..."], key: Key = None) -> Float[Array, "k d"]:
        encoder: Any = self.encoder or self.actions
        return encoder.encode(clips, key)

    def decode(
        self, features: Features, observed: Observed, key: Key = None, positions: slice = ALL
    ) -> Outputs:
        """Each head's logits. Heads that read the decoder give them only at these `positions`."""
        decoded = self.reason(features, observed, key, positions)
        return {
            head.name: self.logits(head, decoded if head.reads_decoder else features)
            for head in self.config.heads
        }

    def predict(
        self, features: Float[Array, "m t d"], observed: Bool[Array, "m t"], positions: slice = LAST
    ) -> Outputs:
        """Each head's probabilities, for evaluation, `predict`, streams and exports alike."""
        logits = self.decode(features, observed, positions=positions)
        return {head.name: head.probabilities(logits[head.name]) for head in self.config.heads}

    def recognise(self, features: Float[Array, "*x d"]) -> Float[Array, "*x a"]:
        """The logits of each clip's action, from that clip alone."""
        return self.logits(CURRENT, features)

    def logits(self, head: Head, x: Float[Array, "*x d"]) -> Float[Array, "*x a"]:
        return head.logits(getattr(self, head.layer_name), x, self.actions)
