"""TimeSformer with divided attention (Table 6): across frames, and then within each.

Axes: `k` clips, `n` frames, `p` patches of a frame, `d` width.
"""

import jax.numpy as jnp
from einops import rearrange, reduce, repeat
from flax import nnx
from jax.typing import ArrayLike, DTypeLike
from jaxtyping import Array, Float

from arr_jax.models import layers
from arr_jax.models.encoders.backbone import Backbone, BackboneConfig, Clips, patches, run_blocks
from arr_jax.models.layers import MLP, Key, SelfAttention

MEAN, STD = 0.45, 0.225
EPSILON = 1e-6

type Tokens = Float[Array, "k n 1+p d"]  # Each frame opens with a copy of the clip's class token.


class DividedBlock(nnx.Module):
    def __init__(self, config: BackboneConfig, *, dtype: DTypeLike, rngs: nnx.Rngs) -> None:
        width = config.width
        self.temporal_norm = layers.layer_norm(width, EPSILON, rngs=rngs)
        self.temporal_attention = SelfAttention(width, config.heads, dtype=dtype, rngs=rngs)
        self.temporal_projection = layers.linear(width, width, dtype=dtype, rngs=rngs)
        self.attention_norm = layers.layer_norm(width, EPSILON, rngs=rngs)
        self.attention = SelfAttention(width, config.heads, dtype=dtype, rngs=rngs)
        self.mlp_norm = layers.layer_norm(width, EPSILON, rngs=rngs)
        self.mlp = MLP(width, 4 * width, layers.exact_gelu, dtype=dtype, rngs=rngs)

    def __call__(self, x: Tokens, drop_path: Float[ArrayLike, ""], key: Key) -> Tokens:
        k = len(x)
        temporal_key, spatial_key, mlp_key = layers.split_key(key, 3)

        y = rearrange(self.temporal_norm(x[:, :, 1:]), "k n p d -> (k p) n d")
        y = layers.drop(self.temporal_attention(y), drop_path, temporal_key, shared=(1, 2))
        x = x.at[:, :, 1:].add(rearrange(self.temporal_projection(y), "(k p) n d -> k n p d", k=k))

        y = rearrange(self.attention_norm(x), "k n p d -> (k n) p d")
        y = layers.drop(self.attention(y), drop_path, spatial_key, shared=(1, 2))
        x = x + rearrange(y, "(k n) p d -> k n p d", k=k)
        x = x.at[:, :, 0].set(reduce(x[:, :, 0], "k n d -> k 1 d", "mean"))

        return x + layers.drop(self.mlp(self.mlp_norm(x)), drop_path, mlp_key, shared=(1, 2, 3))


class TimeSformer(Backbone):
    """Divided space-time attention. A clip's feature is its class token."""

    epsilon = EPSILON

    def __init__(self, config: BackboneConfig, *, dtype: DTypeLike, rngs: nnx.Rngs) -> None:
        self.config = config
        width, std = config.width, layers.init_std(config.width)
        self.patch_embedding = layers.linear(
            3 * config.patch_size**2, width, dtype=dtype, rngs=rngs
        )
        self.class_embedding = layers.embedding(width, std=std, rngs=rngs)
        self.position_embedding = layers.embedding(
            1 + config.num_patches, width, std=std, rngs=rngs
        )
        self.temporal_embedding = layers.embedding(config.num_frames, width, std=0, rngs=rngs)
        blocks = [DividedBlock(config, dtype=dtype, rngs=rngs) for _ in range(config.depth)]
        self.blocks = nnx.List(blocks)
        self.final_norm = layers.layer_norm(width, EPSILON, rngs=rngs)

    def __call__(self, clips: Clips, key: Key = None) -> Float[Array, "k d"]:
        x = self.patch_embedding(patches(clips, self.config, MEAN, STD))
        x = x + rearrange(self.temporal_embedding[...], "n d -> n 1 d")
        class_token = repeat(self.class_embedding[...], "d -> k n 1 d", k=len(x), n=x.shape[1])
        x = jnp.concatenate([class_token, x], axis=2) + self.position_embedding[...]
        return self.final_norm(run_blocks(self.blocks, x, self.config, key)[:, 0, 0])
