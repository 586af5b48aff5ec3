"""The causal decoder ψ (section 3.3): GPT-2 over clip features.

Axes: `m` windows, `t` positions, `d` width.
"""

import dataclasses

import jax
import jax.numpy as jnp
from einops import rearrange
from flax import nnx
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from arr_jax.models.layers import (
    ALL,
    Block,
    call_block,
    drop,
    embedding,
    init_std,
    layer_norm,
    split_key,
)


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
        self.position_embedding = embedding(
            config.max_positions, config.width, std=init_std(config.width), rngs=rngs
        )
        sizes = config.width, config.heads, jax.nn.gelu
        std = init_std(config.width) / (2 * config.depth) ** 0.5  # GPT-2's, for residual branches.
        self.blocks = nnx.List(
            [Block(*sizes, out_std=std, dtype=dtype, rngs=rngs) for _ in range(config.depth)]
        )
        self.final_norm = layer_norm(config.width, rngs=rngs)

    def __call__(
        self,
        features: Float[Array, "m t d"],
        observed: Bool[Array, "m t"],
        key: PRNGKeyArray | None = None,
        positions: slice = ALL,
    ) -> Float[Array, "m positions d"]:
        """No output depends on a feature that is not `observed`. A `key` turns dropout on."""
        input_key, *block_keys = split_key(key if self.dropout else None, 1 + len(self.blocks))
        x = jnp.where(observed[..., None], features, 0)
        x = drop(x + self.position_embedding[: x.shape[1]], self.dropout, input_key)
        mask = causal_mask(observed)
        *layers, (last, last_key) = zip(self.blocks, block_keys, strict=True)
        for block, block_key in layers:
            x = call_block(block, x, self.dropout, block_key, mask=mask)
        return self.final_norm(last(x, self.dropout, last_key, positions, mask=mask))
