"""Transformer layers that the encoders and the decoder share.

Weights are float32. Matrix products run in `dtype`; norms, softmaxes and residual sums in float32.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from einops import rearrange
from flax import nnx
from jax.ad_checkpoint import checkpoint_name
from jax.typing import ArrayLike, DTypeLike
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from arr_jax.models import int8

ALL, FIRST, LAST = slice(None), slice(1), slice(-1, None)
"""The tokens whose outputs a block computes."""

type Key = PRNGKeyArray | None
"""The randomness of a training step. None means evaluation, with no dropout."""

PRODUCT = "product"
"""Tags the matrix products that rematerialisation saves, as they are costly to recompute."""
_MIN_SAVED_WIDTH = 256  # An adapter's second product has fewer inputs.


def init_std(width: int) -> float:
    """The standard deviation of initial weights: GPT-2's 0.02 at width 768, more if narrower."""
    return 0.02 * (768 / width) ** 0.5


class Linear(nnx.Linear):
    """A linear layer whose kernel may be `Quantized`."""

    def __call__(self, inputs: Float[Array, "*b i"], out_sharding: None = None) -> Array:
        x = inputs.reshape(-1, self.in_features).astype(self.dtype)
        kernel = self.kernel.get_value()
        is_int8 = isinstance(kernel, int8.Quantized)
        y = int8.product(x, kernel) if is_int8 else x @ kernel.astype(x.dtype)
        if self.in_features >= _MIN_SAVED_WIDTH:
            y = checkpoint_name(y, PRODUCT)
        if self.bias is not None:
            y = y + self.bias[...].astype(y.dtype)
        return y.reshape(*inputs.shape[:-1], -1)


def linear(
    inputs: int,
    outputs: int,
    *,
    dtype: DTypeLike,
    rngs: nnx.Rngs,
    std: float | None = None,
    use_bias: bool = True,
) -> Linear:
    init = nnx.initializers.normal(init_std(inputs) if std is None else std)
    return Linear(inputs, outputs, use_bias=use_bias, kernel_init=init, dtype=dtype, rngs=rngs)


def layer_norm(width: int, epsilon: float = 1e-5, *, rngs: nnx.Rngs) -> nnx.LayerNorm:
    return nnx.LayerNorm(width, epsilon=epsilon, rngs=rngs)


def exact_gelu(x: Float[Array, "..."]) -> Float[Array, "..."]:
    return jax.nn.gelu(x, approximate=False)


def embedding(*shape: int, rngs: nnx.Rngs, std: float) -> nnx.Param:
    return nnx.Param(std * jax.random.normal(rngs.params(), shape))


def by_class(*weights: Any, axis: int, level: int = 0) -> None:
    """Marks weights with a slice for each class along `axis`, which fine-tuning matches by name.

    The classes are actions at `level` 0, and then the vocabulary's parts. *Unknown* comes last.
    """
    for weight in weights:
        weight.set_metadata(class_axis=(level, axis))


def split_key(key: Key, count: int) -> Sequence[Key]:
    """Splits a training key. `None` means evaluation, and is passed on."""
    return [None] * count if key is None else list(jax.random.split(key, count))


def drop(
    x: Float[Array, "..."],
    rate: Float[ArrayLike, ""],
    key: Key,
    shared: Sequence[int] = (),
) -> Float[Array, "..."]:
    """Dropout, with one draw for everything along the `shared` axes."""
    if key is None or (isinstance(rate, float) and rate == 0):
        return x
    shape = [1 if axis in shared else size for axis, size in enumerate(x.shape)]
    return jnp.where(jax.random.bernoulli(key, 1 - rate, shape), x / (1 - rate), 0)


@jax.jit
def call_block(block: Any, *arguments: Any, **options: Any) -> Any:
    """Calls a block under `jit`, so that a stack of identical blocks is traced only once."""
    return block(*arguments, **options)


class Rotary(NamedTuple):
    """Rotary position embeddings, which rotate each pair of a query's or a key's channels."""

    cos: Float[ArrayLike, "s 1 e"]
    sin: Float[ArrayLike, "s 1 e"]

    def rotate(self, x: Float[Array, "b s head e"]) -> Float[Array, "b s head e"]:
        across = rearrange([-x[..., 1::2], x[..., ::2]], "two b s head e -> b s head (e two)")
        return (x * self.cos + across * self.sin).astype(x.dtype)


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

    def __call__(self, x: Float[Array, "b s d"], **options: Any) -> Float[Array, "b queries d"]:
        return self.out(self.mix(x, **options))

    def mix(
        self,
        x: Float[Array, "b s d"],
        mask: Bool[Array, "b 1 s s"] | None = None,
        queries: slice = ALL,
        rotary: Rotary | None = None,
    ) -> Float[Array, "b queries d"]:
        """The heads' outputs before their projection, for the tokens in `queries`."""
        q, k, v = self._heads(x)
        if rotary:
            q, k = rotary.rotate(q), rotary.rotate(k)
        mask = None if mask is None else mask[:, :, queries]
        attended = jax.nn.dot_product_attention(q[:, queries], k, v, mask=mask)
        return rearrange(attended, "b s head e -> b s (head e)")

    def first_token_weights(self, x: Float[Array, "b s d"]) -> Float[Array, "b s"]:
        """The first token's attention weights, averaged over the heads."""
        q, k, _ = self._heads(x)
        scores = jnp.einsum("bhe,bshe->bhs", q[:, 0], k).astype(jnp.float32) / q.shape[-1] ** 0.5
        return jax.nn.softmax(scores).mean(axis=1)

    def _heads(self, x: Float[Array, "b s d"]) -> list[Float[Array, "b s head e"]]:
        parts = jnp.split(self.qkv(x), 3, axis=-1)
        return [rearrange(part, "b s (head e) -> b s head e", head=self.heads) for part in parts]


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


class Adapter(MLP):
    """AIM's bottleneck. Its output starts at zero, so that AIM starts as CLIP."""

    def __init__(self, width: int, ratio: float, *, dtype: DTypeLike, rngs: nnx.Rngs) -> None:
        super().__init__(width, int(width * ratio), exact_gelu, out_std=0, dtype=dtype, rngs=rngs)

    def after(self, first: Linear, x: Float[Array, "*b d"]) -> Float[Array, "*b d"]:
        """`self(first(x))`, with the two matrices multiplied before they meet the tokens."""
        assert first.bias is not None
        kernel = first.kernel.get_value().astype(x.dtype) @ self.hidden.kernel[...].astype(x.dtype)
        hidden = checkpoint_name(x @ kernel, PRODUCT) + self.hidden(first.bias[...])
        return self.out(self.activation(hidden))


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
        key: Key,
        queries: slice = ALL,
        **options: Any,  # Passed on to `SelfAttention.mix`.
    ) -> Float[Array, "b queries d"]:
        attention_key, mlp_key = split_key(key, 2)
        attended = self.attention(self.attention_norm(x), queries=queries, **options)
        x = x[:, queries] + drop(attended, rate, attention_key, self.shared)
        return x + drop(self.mlp(self.mlp_norm(x)), rate, mlp_key, self.shared)
