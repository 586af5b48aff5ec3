"""A causal decoder whose memory is moving averages, so that its cost is linear in time.

It knows no absolute position, and sees exactly the last `max_positions` moments. One pass over a
long stretch therefore gives each moment what a window of its own would.

Axes: `m` windows, `t` positions, `d` width.
"""

import jax
import jax.numpy as jnp
from flax import nnx
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from arr_jax.models.decoder import DecoderConfig, Features, Observed
from arr_jax.models.layers import ALL, MLP, Key, drop, layer_norm, linear, split_key


def moving_averages(x: Float[Array, "m t d"], count: int) -> list[Float[Array, "m t d"]]:
    """The means of the last 1, 2, 4, ... positions. Those before the first count as zeros."""
    means = [x]
    for i in range(count - 1):
        means.append(_mean_with_earlier(means[-1], 2**i))
    return means


def summed_averages(x: Float[Array, "m t spans d"]) -> Float[Array, "m t d"]:
    """The sum over the spans of each one's own moving average, by Horner's rule."""
    total = x[:, :, -1]
    for i in reversed(range(x.shape[2] - 1)):
        total = x[:, :, i] + _mean_with_earlier(total, 2**i)
    return total


def _mean_with_earlier(x: Float[Array, "m t d"], reach: int) -> Float[Array, "m t d"]:
    return (x + jnp.pad(x, [(0, 0), (reach, 0), (0, 0)])[:, : x.shape[1]]) / 2


class MemoryDecoder(nnx.Module):
    """Residual MLPs on the input's moving averages."""

    def __init__(self, config: DecoderConfig, *, dtype: DTypeLike, rngs: nnx.Rngs) -> None:
        width, self.dropout = config.width, config.dropout
        self.spans = config.max_positions.bit_length()
        self.mix = linear(self.spans * width, width, dtype=dtype, rngs=rngs)
        self.norms = nnx.List(layer_norm(width, rngs=rngs) for _ in range(config.depth))
        sizes = width, 2 * width, jax.nn.gelu
        self.mlps = nnx.List(MLP(*sizes, dtype=dtype, rngs=rngs) for _ in range(config.depth))
        self.final_norm = layer_norm(width, rngs=rngs)

    def __call__(
        self, features: Features, observed: Observed, key: Key = None, positions: slice = ALL
    ) -> Float[Array, "m positions d"]:
        """No output depends on a feature that is not `observed`. A `key` turns dropout on."""
        means = moving_averages(jnp.where(observed[..., None], features, 0), self.spans)
        memory = jnp.concatenate([x[:, positions] for x in means], axis=-1)
        first_key, *keys = split_key(key, 1 + len(self.mlps))
        x = drop(self.mix(memory).astype(jnp.float32), self.dropout, first_key)
        for norm, mlp, block_key in zip(self.norms, self.mlps, keys, strict=True):
            x = x + drop(mlp(norm(x)), self.dropout, block_key)
        return self.final_norm(x)
