"""Encoders for inputs that are not pixels: stored features, and true labels."""

import dataclasses
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Int

from arr_jax.example import NO_LABEL
from arr_jax.models.layers import Key, by_class, embedding, init_std
from arr_jax.vocabulary import part_indices

_OWN_SHARE = 0.08  # An action's own vector learns this much slower than its verb's and its noun's.


@dataclasses.dataclass(frozen=True)
class EncoderConfig:
    kind: str  # "features", "labels", or a backbone in the registry.
    width: int
    trains: str = dataclasses.field(default="all", kw_only=True)  # Or "adapters", or "none".


class StoredFeatures(nnx.Module):
    """Stands in for an encoder that has already run."""

    def encode(self, features: Float[Array, "k d"], key: Key) -> Float[Array, "k d"]:
        return features


class LabelEmbedding(nnx.Module):
    """A vector for each class. As Table 1's encoder, it gives zeros for a held-out label."""

    def __init__(
        self, width: int, classes: int, parts: Sequence[tuple[str, ...]] = (), *, rngs: nnx.Rngs
    ) -> None:
        """`parts` names each action's verb and each one's noun, to embed those too."""
        # *Unknown* has a verb and a noun of its own, which come last.
        self.indices = tuple((*part_indices(names).tolist(), len(set(names))) for names in parts)
        std = init_std(width) / (1 + len(parts)) ** 0.5
        self.table = embedding(classes, width, std=std, rngs=rngs)
        tables = [embedding(rows[-1] + 1, width, std=std, rngs=rngs) for rows in self.indices]
        self.parts = nnx.List(tables)
        for level, table in enumerate([self.table, *self.parts]):
            by_class(table, axis=0, level=level)

    def encode(self, labels: Int[Array, " k"], key: Key) -> Float[Array, "k d"]:
        return jnp.where(labels[:, None] == NO_LABEL, 0, self.vectors()[labels])

    def vectors(self) -> Float[Array, "classes d"]:
        """Each class's vector: the sum of its own and of any for its verb and its noun."""
        own = self.table[...] * (_OWN_SHARE if self.indices else 1)
        pairs = zip(self.parts, self.indices, strict=True)
        return sum((table[np.array(rows)] for table, rows in pairs), own)
