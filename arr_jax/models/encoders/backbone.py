"""What the encoders of pixels share: their sizes, their patches and their stack of blocks.

Axes: `k` clips, `n` frames, `p` tokens of a frame, `d` width.
"""

import dataclasses
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import chex
import jax
import jax.numpy as jnp
import numpy as np
from einops import rearrange
from flax import nnx
from jax.typing import ArrayLike
from jaxtyping import Array, Float, Real

from arr_jax.models import layers
from arr_jax.models.encoders.vectors import EncoderConfig
from arr_jax.models.layers import MLP, PRODUCT, Adapter, Key, Linear, SelfAttention
from arr_jax.models.params import find
from arr_jax.parallel.devices import on_cpu

type Clips = Real[Array, "k n h w c"]  # RGB pixels, from 0 to 255.


@dataclasses.dataclass(frozen=True)
class BackboneConfig(EncoderConfig):
    depth: int
    heads: int
    patch_size: int
    image_size: int
    num_frames: int
    adapter_ratio: float  # Only AIM has adapters. At 0 it has none, and is CLIP.
    adapter_scale: float
    drop_path: float  # Stochastic depth in the last block; it rises from zero in the first.
    remat: bool  # Recompute each block in the backward pass, to save memory.
    int8: bool = False  # Multiply frozen matrices in eight bits.
    cpu_tokens: int | None = 800  # A CPU is fastest on about as many tokens as its cache holds.

    @property
    def num_patches(self) -> int:
        return (self.image_size // self.patch_size) ** 2

    @property
    def clips_at_once(self) -> int | None:
        """How many of an example's clips are encoded together. None means all."""
        if not (self.cpu_tokens and on_cpu()):
            return None
        return max(self.cpu_tokens // (self.num_frames * self.num_patches), 1)


class Backbone(nnx.Module):
    """An encoder of pixels. A subclass maps clips and a training key to one feature a clip."""

    config: BackboneConfig
    blocks: Any
    __call__: Callable[..., Float[Array, "k d"]]
    has_adapters = False

    def encode(self, clips: Clips, key: Key = None) -> Float[Array, "k d"]:
        """Runs on `config.clips_at_once` at a time, which changes only the rounding."""

        def one(inputs: tuple[Real[Array, "n h w c"], Key]) -> Float[Array, " d"]:
            return self(inputs[0][None], inputs[1])[0]

        inputs = clips, None if key is None else jax.random.split(key, len(clips))
        at_once = self.config.clips_at_once
        if at_once is None or at_once >= len(clips):
            return jax.vmap(one)(inputs)
        # Keeping only the matrix products takes a third of the memory, and no more time.
        saved = [] if self.config.remat else [PRODUCT]
        kept = jax.checkpoint_policies.save_only_these_names(*saved)
        lean = jax.checkpoint(one, policy=kept, prevent_cse=False)
        return jax.lax.map(lean, inputs, batch_size=at_once)

    def trained_parts(self) -> list[Any]:
        """The submodules and variables that `config.trains` opens to training."""
        return [self] if self.config.trains == "all" else []

    def int8_layers(self) -> list[Linear]:
        """The frozen layers of attention and of the MLPs, if `config.int8` asks for them."""
        if not self.config.int8 or self.config.trains == "all":
            return []
        # Not the first block, which in CLIP would give over a quarter of the rounding error.
        parts = find(self.blocks[1:], (SelfAttention, MLP))
        return find([part for part in parts if not isinstance(part, Adapter)], Linear)

    def frozen_config(self) -> BackboneConfig:
        """The config of the cheapest frozen encoder that computes this one's features."""
        return dataclasses.replace(self.config, trains="none")


def patches(
    clips: Clips, config: BackboneConfig, mean: ArrayLike, std: ArrayLike, frames: int = 1
) -> Float[Array, "k steps p values"]:
    """Normalises RGB pixels from 0 to 255, and cuts them into patches that span `frames` each.

    A clip that does not divide into those repeats its first frame.
    """
    size, side, n = config.image_size, config.patch_size, config.num_frames
    chex.assert_shape(clips, (None, n, size, size, 3))
    if missing := -n % frames:
        clips = clips[:, np.maximum(np.arange(-missing, n), 0)]
    pixels = (clips / 255 - mean) / std
    sizes = {"f": frames, "i": side, "j": side}
    return rearrange(pixels, "k (n f) (h i) (w j) c -> k n (h w) (f i j c)", **sizes)


def run_blocks[Tokens](
    blocks: Sequence[nnx.Module],
    x: Tokens,
    config: BackboneConfig,
    key: Key,
    last: Mapping[str, Any] | None = None,
    **options: Any,
) -> Tokens:
    """Calls each `block(x, drop_path, key, **options)` in turn. The last also gets `last`."""
    key = key if config.drop_path else None
    rates = np.linspace(0, config.drop_path, config.depth).tolist()
    keys = layers.split_key(key, len(rates))
    *earlier, (final_block, final_rate, final_key) = zip(blocks, rates, keys, strict=True)
    if config.remat and earlier and config.clips_at_once is None:
        # In a loop, the compiler cannot recompute all blocks ahead of time and keep them.
        apply = jax.checkpoint(lambda x, layer: (layer[0](x, *layer[1:], **options), None))
        for _, alike in itertools.groupby(
            earlier, jax.tree.structure
        ):  # Some may be in eight bits.
            x, _ = jax.lax.scan(apply, x, jax.tree.map(lambda *leaves: jnp.stack(leaves), *alike))
    else:
        for block, rate, block_key in earlier:
            x = layers.call_block(block, x, rate, block_key, **options)
    return final_block(x, final_rate, final_key, **options, **last or {})
