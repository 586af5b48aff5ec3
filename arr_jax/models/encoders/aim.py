"""The AIM encoder φ (section 3.2): CLIP's image transformer, adapted to clips.

Axes: `k` clips, `n` frames, `p` tokens of a frame (the class token, then the patches), `d` width.
"""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from einops import rearrange, reduce, repeat
from flax import nnx
from jax.typing import ArrayLike, DTypeLike
from jaxtyping import Array, Float

from arr_jax.models import layers
from arr_jax.models.encoders.backbone import Backbone, BackboneConfig, Clips, patches, run_blocks
from arr_jax.models.layers import ALL, FIRST, MLP, Adapter, Key, SelfAttention
from arr_jax.models.params import find, get_params

CLIP_MEAN = np.array([0.48145466, 0.4578275, 0.40821073], np.float32)
CLIP_STD = np.array([0.26862954, 0.26130258, 0.27577711], np.float32)

type Tokens = Float[Array, "k n p d"]


def quick_gelu(x: Float[Array, "..."]) -> Float[Array, "..."]:
    """The activation that OpenAI's CLIP was trained with."""
    return x * jax.nn.sigmoid(1.702 * x)


def stochastic_depth(branch: Tokens, rate: Float[ArrayLike, ""], key: Key) -> Tokens:
    """Drops a branch by token position, in all of a clip's frames, as AIM's own code does."""
    return layers.drop(branch, rate, key, shared=(1, 3))


class AIMBlock(nnx.Module):
    """Figure 5a: one attention layer, used across frames and then within them, and an MLP."""

    def __init__(self, config: BackboneConfig, *, dtype: DTypeLike, rngs: nnx.Rngs) -> None:
        self.adapter_scale = config.adapter_scale
        self.attention_norm = layers.layer_norm(config.width, rngs=rngs)
        self.attention = SelfAttention(config.width, config.heads, dtype=dtype, rngs=rngs)
        self.mlp_norm = layers.layer_norm(config.width, rngs=rngs)
        self.mlp = MLP(config.width, 4 * config.width, quick_gelu, dtype=dtype, rngs=rngs)
        self.is_adapted = config.adapter_ratio > 0
        if self.is_adapted:
            sizes = config.width, config.adapter_ratio
            adapters = [Adapter(*sizes, dtype=dtype, rngs=rngs) for _ in range(3)]
            self.temporal_adapter, self.spatial_adapter, self.mlp_adapter = adapters

    def __call__(
        self, x: Tokens, drop_path: Float[ArrayLike, ""], key: Key, queries: slice = ALL
    ) -> Float[Array, "k n queries d"]:
        temporal_key, mlp_key = layers.split_key(key, 2)
        x = self._across_frames(x, drop_path, temporal_key)

        y = rearrange(self.attention_norm(x), "k n p d -> (k n) p d")
        y = self.attention(y, queries=queries)
        y = rearrange(y, "(k n) p d -> k n p d", k=len(x))
        x = x[:, :, queries] + y
        if not self.is_adapted:
            return x + self.mlp(self.mlp_norm(x))
        x = x + self.spatial_adapter(y)

        y = self.mlp_norm(x)
        adapted = self.adapter_scale * self.mlp_adapter(y)
        return x + self.mlp(y) + stochastic_depth(adapted, drop_path, mlp_key)

    def class_attention(self, x: Tokens) -> Float[Array, "k n p"]:
        """Where each frame's class token looks, within its frame."""
        x = self._across_frames(x, 0.0, None)
        return jax.vmap(self.attention.first_token_weights)(self.attention_norm(x))

    def _across_frames(self, x: Tokens, drop_path: Float[ArrayLike, ""], key: Key) -> Tokens:
        if not self.is_adapted:
            return x
        y = self.attention.mix(rearrange(self.attention_norm(x), "k n p d -> (k p) n d"))
        y = self.temporal_adapter.after(self.attention.out, y)
        return x + stochastic_depth(rearrange(y, "(k p) n d -> k n p d", k=len(x)), drop_path, key)


class AIM(Backbone):
    """Turns each clip into one feature, z_t = φ(C_t)."""

    has_adapters = True

    def __init__(self, config: BackboneConfig, *, dtype: DTypeLike, rngs: nnx.Rngs) -> None:
        self.config = config
        width, tokens = config.width, 1 + config.num_patches
        values = 3 * config.patch_size**2
        self.patch_embedding = layers.linear(values, width, use_bias=False, dtype=dtype, rngs=rngs)
        self.class_embedding = layers.embedding(width, std=width**-0.5, rngs=rngs)
        self.position_embedding = layers.embedding(tokens, width, std=width**-0.5, rngs=rngs)
        self.temporal_embedding = layers.embedding(config.num_frames, width, std=0, rngs=rngs)
        self.input_norm = layers.layer_norm(width, rngs=rngs)
        blocks = [AIMBlock(config, dtype=dtype, rngs=rngs) for _ in range(config.depth)]
        self.blocks = nnx.List(blocks)
        self.final_norm = layers.layer_norm(width, rngs=rngs)

    def __call__(self, clips: Clips, key: Key = None) -> Float[Array, "k d"]:
        """Encodes RGB pixels from 0 to 255. A `key` means training."""
        x = run_blocks(self.blocks, self._embed(clips), self.config, key, last={"queries": FIRST})
        return reduce(self.final_norm(x[:, :, 0]), "k n d -> k d", "mean")

    def last_attention(self, clips: Clips) -> Float[Array, "k n rows columns"]:
        """Figure 7: the class token's attention to the patches, in the last block."""
        x = self._embed(clips)
        *blocks, last = self.blocks
        for block in blocks:
            x = layers.call_block(block, x, 0.0, None)
        side = self.config.image_size // self.config.patch_size
        return rearrange(last.class_attention(x)[..., 1:], "k n (i j) -> k n i j", i=side)

    def trained_parts(self) -> list[Any]:
        if self.config.trains == "adapters":
            return [*find(self, Adapter), self.temporal_embedding, self.final_norm]
        return super().trained_parts()

    def frozen_config(self) -> BackboneConfig:
        """Leaves out the adapters while they all give zero, as they do before training."""
        outputs = (x for adapter in find(self, Adapter) for x in get_params(adapter.out).values())
        ratio = self.config.adapter_ratio if any(map(np.any, outputs)) else 0
        return dataclasses.replace(super().frozen_config(), adapter_ratio=ratio)

    def _embed(self, clips: Clips) -> Tokens:
        x = self.patch_embedding(patches(clips, self.config, CLIP_MEAN, CLIP_STD))
        class_token = repeat(self.class_embedding[...], "d -> k n 1 d", k=len(x), n=x.shape[1])
        x = jnp.concatenate([class_token, x], axis=2)
        x = x + self.position_embedding[...]
        x = x + rearrange(self.temporal_embedding[...], "n d -> n 1 d")
        return self.input_norm(x)
