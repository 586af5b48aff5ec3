"""ViViT, VideoMAE (Table 6) and V-JEPA 2: joint space-time attention over two-frame tubelets.

Axes: `k` clips, `n` pairs of frames, `p` patches of a pair, `s` all of a clip's tokens, `d` width.
"""

import functools
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from einops import rearrange, reduce, repeat
from flax import nnx
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from arr_jax.models import layers
from arr_jax.models.encoders.backbone import Backbone, BackboneConfig, Clips, patches, run_blocks
from arr_jax.models.layers import FIRST, Block, Key, Rotary

TUBELET_FRAMES = 2
IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
IMAGENET_STD = np.array([0.229, 0.224, 0.225], np.float32)


class TubeletTransformer(Backbone):
    epsilon: float
    activation: Callable[[Array], Array]

    def __init__(self, config: BackboneConfig, *, dtype: DTypeLike, rngs: nnx.Rngs) -> None:
        self.config = config
        width, values = config.width, 3 * TUBELET_FRAMES * config.patch_size**2
        sizes = width, config.heads, self.activation, self.epsilon
        self.patch_embedding = layers.linear(values, width, dtype=dtype, rngs=rngs)
        block = functools.partial(Block, *sizes, drops_whole=True, dtype=dtype, rngs=rngs)
        self.blocks = nnx.List([block() for _ in range(config.depth)])


class ViViT(TubeletTransformer):
    """Position embeddings are learned, and a clip's feature is its class token."""

    epsilon, activation = 1e-6, staticmethod(jax.nn.gelu)

    def __init__(self, config: BackboneConfig, *, dtype: DTypeLike, rngs: nnx.Rngs) -> None:
        super().__init__(config, dtype=dtype, rngs=rngs)
        width, std = config.width, layers.init_std(config.width)
        n = math.ceil(config.num_frames / TUBELET_FRAMES)
        self.class_embedding = layers.embedding(width, std=std, rngs=rngs)
        self.temporal_embedding = layers.embedding(n, config.num_patches, width, std=std, rngs=rngs)
        self.final_norm = layers.layer_norm(width, self.epsilon, rngs=rngs)

    def __call__(self, clips: Clips, key: Key = None) -> Float[Array, "k d"]:
        x = self.patch_embedding(patches(clips, self.config, 0.5, 0.5, TUBELET_FRAMES))
        x = rearrange(x + self.temporal_embedding[...], "k n p d -> k (n p) d")
        x = jnp.concatenate([repeat(self.class_embedding[...], "d -> k 1 d", k=len(x)), x], axis=1)
        x = run_blocks(self.blocks, x, self.config, key, last={"queries": FIRST})
        return self.final_norm(x[:, 0])


class VideoMAE(TubeletTransformer):
    """Position embeddings are fixed sinusoids, and a clip's feature is the mean of its tokens."""

    epsilon, activation = 1e-12, staticmethod(layers.exact_gelu)

    def __init__(self, config: BackboneConfig, *, dtype: DTypeLike, rngs: nnx.Rngs) -> None:
        super().__init__(config, dtype=dtype, rngs=rngs)
        self.final_norm = layers.layer_norm(config.width, rngs=rngs)

    def __call__(self, clips: Clips, key: Key = None) -> Float[Array, "k d"]:
        x = patches(clips, self.config, IMAGENET_MEAN, IMAGENET_STD, TUBELET_FRAMES)
        x = rearrange(self.patch_embedding(x), "k n p d -> k (n p) d")
        x = run_blocks(self.blocks, x + _sinusoids(*x.shape[1:]), self.config, key)
        return self.final_norm(reduce(x, "k s d -> k d", "mean"))


class VJEPA2(TubeletTransformer):
    """Position embeddings are rotary, and a clip's feature is the mean of its normalised tokens."""

    epsilon, activation = 1e-6, staticmethod(layers.exact_gelu)

    def __init__(self, config: BackboneConfig, *, dtype: DTypeLike, rngs: nnx.Rngs) -> None:
        super().__init__(config, dtype=dtype, rngs=rngs)
        self.final_norm = layers.layer_norm(config.width, self.epsilon, rngs=rngs)

    def __call__(self, clips: Clips, key: Key = None) -> Float[Array, "k d"]:
        config = self.config
        x = patches(clips, config, IMAGENET_MEAN, IMAGENET_STD, TUBELET_FRAMES)
        side = config.image_size // config.patch_size
        rotary = _rotary((x.shape[1], side, side), config.width // config.heads)
        x = rearrange(self.patch_embedding(x), "k n p d -> k (n p) d").astype(jnp.float32)
        x = run_blocks(self.blocks, x, config, key, rotary=rotary)
        return reduce(self.final_norm(x), "k s d -> k d", "mean")


def _rotary(grid: tuple[int, int, int], head_width: int) -> Rotary:
    """A third of a head's channels rotate with each of time, row and column."""
    pairs = head_width // 6
    # The released weights were trained with the rates side by side twice, and not one for a pair.
    rates = np.tile(10_000 ** -(np.arange(pairs) / pairs), 2)
    angles = rearrange(np.indices(grid)[..., None] * rates, "third n h w e -> (n h w) 1 (third e)")
    angles = np.pad(angles, [(0, 0), (0, 0), (0, head_width % 6)])
    return Rotary(np.cos(angles).astype(np.float32), np.sin(angles).astype(np.float32))


def _sinusoids(tokens: int, width: int) -> Float[Array, "s d"]:
    channel = np.arange(width)
    angles = np.arange(tokens)[:, None] / 10_000 ** (channel // 2 * 2 / width)
    return jnp.asarray(np.where(channel % 2, np.cos(angles), np.sin(angles)), jnp.float32)
