"""The Node Attention Module, which gives each frame a distribution over a bank of sub-actions.

Axes: `d` the features' width, `n` nodes, `w` the width at which frames and nodes are compared.
"""

import warnings

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax.typing import ArrayLike
from jaxtyping import Array, Float
from scipy.cluster import vq

from arr_jax.models.params import Statistic

_RESTARTS, _ITERATIONS, _FRAMES_CLUSTERED = 4, 20, 4000


def unit(x: Float[Array, "*b w"]) -> Float[Array, "*b w"]:
    return x * jax.lax.rsqrt(jnp.sum(x * x, axis=-1, keepdims=True) + 1e-8)


class Projection(nnx.Module):
    """The article's fc(relu(bn(x))), given `x` with the norm's statistics already applied."""

    def __init__(self, features: int, width: int, *, rngs: nnx.Rngs) -> None:
        self.scale, self.shift = nnx.Param(jnp.ones(features)), nnx.Param(jnp.zeros(features))
        self.fc = nnx.Linear(features, width, rngs=rngs)

    def __call__(self, x: Float[Array, "*b d"]) -> Float[Array, "*b w"]:
        return unit(self.fc(nnx.relu(x * self.scale[...] + self.shift[...])))


class NodeAttention(nnx.Module):
    """Maps features [batch, time, d] to attention [batch, time, nodes], each frame on its own."""

    def __init__(
        self,
        features: int,
        nodes: int,
        width: int = 32,
        temperature: float = 0.3,
        *,
        rngs: nnx.Rngs,
    ) -> None:
        self.temperature = temperature
        self.mean, self.spread = Statistic(jnp.zeros(features)), Statistic(jnp.ones(features))
        self.nodes = nnx.Param(jax.random.normal(rngs.params(), (nodes, features)))
        self.query, self.key = (Projection(features, width, rngs=rngs) for _ in range(2))

    def __call__(self, x: Float[ArrayLike, "*b d"]) -> Float[Array, "*b n"]:
        return nnx.softmax(self.logits(x))

    def logits(self, x: Float[ArrayLike, "*b d"]) -> Float[Array, "*b n"]:
        queries = self.query((x - self.mean[...]) / self.spread[...])
        return queries @ self.keys().T / self.temperature

    def keys(self) -> Float[Array, "n w"]:
        return self.key(self.nodes[...])

    def start_from(self, frames: Float[np.ndarray, "x d"], seed: int = 0) -> None:
        """Initialises the nodes by k-means, and both projections by principal components."""
        mean, spread = frames.mean(axis=0), frames.std(axis=0) + 1e-6
        hidden = np.maximum((frames - mean) / spread, 0)
        components = np.linalg.eigh(np.atleast_2d(np.cov(hidden.T)))[1][:, ::-1]
        kernel = np.zeros(self.query.fc.kernel.shape, np.float32)
        kernel[:, : len(components)] = components[:, : kernel.shape[1]]
        self.mean[...], self.spread[...] = jnp.asarray(mean), jnp.asarray(spread)
        self.nodes[...] = jnp.asarray((kmeans(frames, len(self.nodes), seed) - mean) / spread)
        for path in (self.query, self.key):
            assert path.fc.bias is not None
            path.fc.kernel[...] = jnp.array(kernel)
            path.fc.bias[...] = jnp.array(-hidden.mean(axis=0) @ kernel)


def kmeans(frames: Float[np.ndarray, "x d"], count: int, seed: int) -> Float[np.ndarray, "n d"]:
    """The centroids of the best of a few runs of k-means++, on a sample of the frames."""
    rng = np.random.default_rng(seed)
    x = frames[rng.permutation(len(frames))[:_FRAMES_CLUSTERED]]
    runs = (vq.kmeans2(x, count, _ITERATIONS, minit="++", rng=rng)[0] for _ in range(_RESTARTS))
    with warnings.catch_warnings(action="ignore"):  # An empty cluster just keeps its centroid.
        return min(runs, key=lambda centroids: np.square(vq.vq(x, centroids)[1]).sum())


def nearest(x: Float[np.ndarray, "x d"], points: Float[np.ndarray, "n d"]) -> np.ndarray:
    return np.argmax(x @ points.T - np.square(points).sum(axis=1) / 2, axis=1)
