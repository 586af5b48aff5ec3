"""Transformer layers that the encoders and the decoder share.

Weights are float32. Matrix products run in `dtype`; norms, softmaxes and residual sums in float32.
"""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
from einops import rearrange
from flax import nnx
from jax.typing import ArrayLike, DTypeLike
from jaxtyping import Array, Bool, Float, PRNGKeyArray


def init_std(width: int) -> float:
    """GPT-2's and AIM's 0.02 at their width of 768. Narrower models need more to learn at all."""
    return 0.02 * (768 / width) ** 0.5


def linear(
    inputs: int,
    outputs: int,
    *,
    dtype: DTypeLike,
    rngs: nnx.Rngs,
    std: float | None = None,
    use_bias: bool = True,
) -> nnx.Linear:
    init = nnx.initializers.normal(init_std(inputs) if std is None else std)
    return nnx.Linear(inputs, outputs, use_bias=use_bias, kernel_init=init, dtype=dtype, rngs=rngs)


def layer_norm(width: int, epsilon: float = 1e-5, *, rngs: nnx.Rngs) -> nnx.LayerNorm:
    return nnx.LayerNorm(width, epsilon=epsilon, rngs=rngs)


def exact_gelu(x: Float[Array, "..."]) -> Float[Array, "..."]:
    return jax.nn.gelu(x, approximate=False)


def embedding(*shape: int, rngs: nnx.Rngs, std: float) -> nnx.Param:
    return nnx.Param(std * jax.random.normal(rngs.params(), shape))


def split_key(key: PRNGKeyArray | None, count: int) -> Sequence[PRNGKeyArray | None]:
    """Splits a training key. `None` means evaluation, and is passed on."""
    return [None] * count if key is None else list(jax.random.split(key, count))


def drop(
    x: Float[Array, "..."],
    rate: Float[ArrayLike, ""],
    key: PRNGKeyArray | None,
    shared: Sequence[int] = (),
) -> Float[Array, "..."]:
    """Dropout, with one draw for everything along the `shared` axes."""
    if key is None or (isinstance(rate, float) and rate == 0):
        return x
    shape = [1 if axis in shared else size for axis, size in enumerate(x.shape)]
    return jnp.where(jax.random.bernoulli(key, 1 - rate, shape), x / (1 - rate), 0)


class SelfAttention(nnx.Module):
    def __init__(
        self,
        width: int,
        heads: int,
        *,
        dtype: DTypeLike,
        rngs: nnx.Rngs,
        out_std: float | None = None,
    ) -> None:
        self.heads = heads
        self.qkv = linear(width, 3 * width, dtype=dtype, rngs=rngs)
        self.out = linear(width, width, std=out_std, dtype=dtype, rngs=rngs)

    def __call__(
        self, x: Float[Array, "b s d"], mask: Bool[Array, "b 1 s s"] | None = None
    ) -> Float[Array, "b s d"]:
        q, k, v = (
            rearrange(part, "b s (head e) -> b s head e", head=self.heads)
            for part in jnp.split(self.qkv(x), 3, axis=-1)
        )
        attended = jax.nn.dot_product_attention(q, k, v, mask=mask)
        return self.out(rearrange(attended, "b s head e -> b s (head e)"))


class MLP(nnx.Module):
    def __init__(
        self,
        width: int,
        hidden: int,
        activation: Callable[[Array], Array],
        *,
        dtype: DTypeLike,
        rngs: nnx.Rngs,
        out_std: float | None = None,
    ) -> None:
        self.activation = activation
        self.hidden = linear(width, hidden, dtype=dtype, rngs=rngs)
        self.out = linear(hidden, width, std=out_std, dtype=dtype, rngs=rngs)

    def __call__(self, x: Float[Array, "*b d"]) -> Float[Array, "*b d"]:
        return self.out(self.activation(self.hidden(x)))


class Block(nnx.Module):
    """Attention and then an MLP, each on a normalised residual branch, as in figure 5b."""

    def __init__(
        self,
        width: int,
        heads: int,
        activation: Callable[[Array], Array],
        epsilon: float = 1e-5,
        *,
        dtype: DTypeLike,
        rngs: nnx.Rngs,
        out_std: float | None = None,
        drops_whole: bool = False,  # Stochastic depth, in place of dropout.
    ) -> None:
        self.shared = (1, 2) if drops_whole else ()
        self.attention_norm = layer_norm(width, epsilon, rngs=rngs)
        self.attention = SelfAttention(width, heads, out_std=out_std, dtype=dtype, rngs=rngs)
        self.mlp_norm = layer_norm(width, epsilon, rngs=rngs)
        self.mlp = MLP(width, 4 * width, activation, out_std=out_std, dtype=dtype, rngs=rngs)

    def __call__(
        self,
        x: Float[Array, "b s d"],
        rate: Float[ArrayLike, ""],
        key: PRNGKeyArray | None,
        mask: Bool[Array, "b 1 s s"] | None = None,
    ) -> Float[Array, "b s d"]:
        attention_key, mlp_key = split_key(key, 2)
        x = x + drop(self.attention(self.attention_norm(x), mask), rate, attention_key, self.shared)
        return x + drop(self.mlp(self.mlp_norm(x)), rate, mlp_key, self.shared)
