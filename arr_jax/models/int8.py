"""Eight-bit products with a frozen matrix, in the forward and the backward pass.

The matrix is quantized once, with a scale for each column. Each token is quantized as it comes,
with a scale of its own, and so is its gradient.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Int8


class Quantized(NamedTuple):
    """A matrix that is about `values * scale`."""

    values: Int8[Array, "i j"]
    scale: Float[Array, "#i #j"]

    @classmethod
    def of(cls, x: Float[Array, "i j"], axis: int = 0) -> "Quantized":
        x = jnp.asarray(x, jnp.float32)
        scale = jnp.maximum(jnp.abs(x).max(axis, keepdims=True), 1e-30) / 127
        return cls(jnp.rint(x * (1 / scale)).astype(jnp.int8), scale)

    def astype(self, dtype: DTypeLike) -> Float[Array, "i j"]:
        return (self.values * self.scale).astype(dtype)


@jax.custom_vjp
def product(x: Float[Array, "s i"], kernel: Quantized) -> Float[Array, "s j"]:
    return (_times(x, kernel.values) * kernel.scale).astype(x.dtype)


def _backward(kernel: Quantized, gradient: Float[Array, "s j"]) -> tuple[Float[Array, "s i"], None]:
    return _times(gradient * kernel.scale, kernel.values.T).astype(gradient.dtype), None


product.defvjp(lambda x, kernel: (product(x, kernel), kernel), _backward)


def _times(x: Float[Array, "s i"], values: Int8[Array, "i j"]) -> Float[Array, "s j"]:
    rows = Quantized.of(x, axis=1)
    return jnp.dot(rows.values, values, preferred_element_type=jnp.int32) * rows.scale
