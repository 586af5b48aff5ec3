"""Encoders for inputs that are not pixels. Like AIM, each turns a clip into one vector."""

import dataclasses

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Int

from arr_jax.example import NO_LABEL
from arr_jax.models.layers import embedding, init_std

_OWN_SHARE = 0.08  # An action's own vector learns this much slower than its verb's and its noun's.


@dataclasses.dataclass(frozen=True)
class StoredFeaturesConfig:
    width: int
    kind = "features"


class StoredFeatures(nnx.Module):
    """Stands in for an encoder that has already run."""

    def __init__(self, config: StoredFeaturesConfig, *, dtype: DTypeLike, rngs: nnx.Rngs) -> None:
        self.config = config

    def __call__(self, features: Float[Array, "k d"]) -> Float[Array, "k d"]:
        return features


@dataclasses.dataclass(frozen=True)
class LabelEmbeddingConfig:
    width: int
    classes: int
    parts: tuple[tuple[int, ...], ...] = ()  # Each class's verb and its noun, to embed those too.
    kind = "labels"


class LabelEmbedding(nnx.Module):
    """Table 1: a clip is its true label. One whose label is held out is all zeros."""

    def __init__(self, config: LabelEmbeddingConfig, *, dtype: DTypeLike, rngs: nnx.Rngs) -> None:
        self.config, std = config, init_std(config.width) / (1 + len(config.parts)) ** 0.5
        self.table = embedding(config.classes, config.width, std=std, rngs=rngs)
        self.parts = nnx.List(
            [embedding(max(part) + 1, config.width, std=std, rngs=rngs) for part in config.parts]
        )

    def __call__(self, labels: Int[Array, " k"]) -> Float[Array, "k d"]:
        return jnp.where(labels[:, None] == NO_LABEL, 0, self.vectors()[labels])

    def vectors(self) -> Float[Array, "a d"]:
        """A rare action shares most of its vector with those that have its verb or its noun."""
        pairs = zip(self.parts, self.config.parts, strict=True)
        own = self.table[...] * (_OWN_SHARE if self.config.parts else 1)
        return sum((table[np.array(part)] for table, part in pairs), own)
