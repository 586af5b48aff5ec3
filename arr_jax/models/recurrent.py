"""The LSTM and GRU that section 3.3 allows in place of the causal decoder ψ.

Axes: `m` windows, `t` positions, `d` width.
"""

from typing import Any

import jax
import jax.numpy as jnp
from einops import rearrange
from flax import nnx
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float

from arr_jax.models.decoder import DecoderConfig, Features, Observed
from arr_jax.models.layers import ALL, Key, drop, layer_norm, split_key

CELLS = {"lstm": nnx.OptimizedLSTMCell, "gru": nnx.GRUCell}


class RecurrentBlock(nnx.Module):
    """A cell on a normalised residual branch, so that a stack as deep as GPT-2 still trains."""

    def __init__(self, config: DecoderConfig, *, dtype: DTypeLike, rngs: nnx.Rngs) -> None:
        self.norm = layer_norm(config.width, rngs=rngs)
        self.cell = CELLS[config.kind](config.width, config.width, dtype=dtype, rngs=rngs)

    def __call__(
        self, x: Float[Array, "t m d"], observed: Bool[Array, "t m 1"]
    ) -> Float[Array, "t m d"]:
        def step(state: Any, inputs: tuple[Array, Array]) -> tuple[Any, Float[Array, "m d"]]:
            moved, output = self.cell(state, inputs[0])
            return jax.tree.map(lambda a, b: jnp.where(inputs[1], a, b), moved, state), output

        empty = self.cell.initialize_carry(x.shape[1:], nnx.Rngs(0))  # Zeros, whatever the key.
        return jax.lax.scan(step, empty, (self.norm(x), observed))[1]


class RecurrentDecoder(nnx.Module):
    def __init__(self, config: DecoderConfig, *, dtype: DTypeLike, rngs: nnx.Rngs) -> None:
        self.dropout = config.dropout
        blocks = [RecurrentBlock(config, dtype=dtype, rngs=rngs) for _ in range(config.depth)]
        self.blocks = nnx.List(blocks)
        self.final_norm = layer_norm(config.width, rngs=rngs)

    def __call__(
        self, features: Features, observed: Observed, key: Key = None, positions: slice = ALL
    ) -> Float[Array, "m positions d"]:
        """Summarises the past at each position. One that is not `observed` is skipped."""
        input_key, *block_keys = split_key(key, 1 + len(self.blocks))
        observed = rearrange(observed, "m t -> t m 1")
        x = jnp.where(observed, rearrange(features, "m t d -> t m d"), 0).astype(jnp.float32)
        x = drop(x, self.dropout, input_key)
        for block, block_key in zip(self.blocks, block_keys, strict=True):
            x = x + drop(block(x, observed), self.dropout, block_key)
        return rearrange(self.final_norm(x[positions]), "t m d -> m t d")
