"""The causal decoder ψ (section 3.3): GPT-2 over clip features.

Axes: `m` windows, `t` positions, `d` width.
"""

import dataclasses

import jax
import jax.numpy as jnp
from einops import rearrange
from flax import nnx
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float

from arr_jax.models import layers
from arr_jax.models.layers import ALL, Block, Key

type Features = Float[Array, "m t d"]
type Observed = Bool[Array, "m t"]


@dataclasses.dataclass(frozen=True)
class DecoderConfig:
    kind: str
    width: int
    depth: int
    heads: int
    max_positions: int
    dropout: float


def causal_mask(observed: Bool[Array, "m t"]) -> Bool[Array, "m 1 t t"]:
    """Lets each position attend to itself and to the observed positions before it."""
    t = observed.shape[1]
    earlier = jnp.tri(t, dtype=bool) & rearrange(observed, "m t -> m 1 1 t")
    return earlier | jnp.eye(t, dtype=bool)


class CausalDecoder(nnx.Module):
    """Summarises the past at each position, p_t = ψ(z_1, ..., z_t)."""

    def __init__(self, config: DecoderConfig, *, dtype: DTypeLike, rngs: nnx.Rngs) -> None:
        self.dropout = config.dropout
        shape = config.max_positions, config.width
        self.position_embedding = layers.embedding(
            *shape, std=layers.init_std(config.width), rngs=rngs
        )
        sizes = config.width, config.heads, jax.nn.gelu
        std = (
            layers.init_std(config.width) / (2 * config.depth) ** 0.5
        )  # GPT-2's, for residual branches.
        blocks = [Block(*sizes, out_std=std, dtype=dtype, rngs=rngs) for _ in range(config.depth)]
        self.blocks = nnx.List(blocks)
        self.final_norm = layers.layer_norm(config.width, rngs=rngs)

    def __call__(
        self, features: Features, observed: Observed, key: Key = None, positions: slice = ALL
    ) -> Float[Array, "m positions d"]:
        """No output depends on a feature that is not `observed`. A `key` turns dropout on."""
        input_key, *block_keys = layers.split_key(
            key if self.dropout else None, 1 + len(self.blocks)
        )
        x = jnp.where(observed[..., None], features, 0)
        x = layers.drop(x + self.position_embedding[: x.shape[1]], self.dropout, input_key)
        mask = causal_mask(observed)
        *earlier, (last, last_key) = zip(self.blocks, block_keys, strict=True)
        for block, block_key in earlier:
            x = layers.call_block(block, x, self.dropout, block_key, mask=mask)
        return self.final_norm(last(x, self.dropout, last_key, positions, mask=mask))
