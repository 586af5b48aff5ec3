"""What the encoders of pixels share: their sizes, their patches and their stack of blocks.

Axes: `k` clips, `n` frames, `p` tokens of a frame, `d` width.
"""

import dataclasses
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import chex
import jax
import jax.numpy as jnp
import numpy as np
from einops import rearrange
from flax import nnx
from jax.typing import ArrayLike
from jaxtyping import Array, Float, PRNGKeyArray, Real

from arr_jax.models.layers import PRODUCT, call_block, split_key

Tokens = TypeVar("Tokens")


@dataclasses.dataclass(frozen=True)
class BackboneConfig:
    kind: str
    width: int
    depth: int
    heads: int
    patch_size: int
    image_size: int
    num_frames: int
    adapter_ratio: float  # Only AIM has adapters. At 0 it has none, and is CLIP.
    adapter_scale: float
    drop_path: float  # Stochastic depth in the last block; it rises from zero in the first.
    remat: bool  # Recompute each block in the backward pass, to save memory.
    clips_at_once: int | None  # None means all of an example's.

    @property
    def num_patches(self) -> int:
        return (self.image_size // self.patch_size) ** 2


def patches(
    clips: Real[Array, "k n h w c"],
    config: BackboneConfig,
    mean: ArrayLike,
    std: ArrayLike,
    frames: int = 1,
) -> Float[Array, "k steps p values"]:
    """Normalises RGB pixels from 0 to 255, and cuts them into patches that span `frames` each.

    A clip that does not divide into those repeats its first frame.
    """
    size, side, n = config.image_size, config.patch_size, config.num_frames
    chex.assert_shape(clips, (None, n, size, size, 3))
    if missing := -n % frames:
        clips = clips[:, np.maximum(np.arange(-missing, n), 0)]
    pixels = (clips / 255 - mean) / std
    return rearrange(
        pixels, "k (n f) (h i) (w j) c -> k n (h w) (f i j c)", f=frames, i=side, j=side
    )


def encode_clips(
    encoder: Callable[..., Float[Array, "k d"]],
    clips: Real[Array, "k n h w c"],
    config: BackboneConfig,
    key: PRNGKeyArray | None,
) -> Float[Array, "k d"]:
    """Runs the encoder on `config.clips_at_once` at a time, which changes only the rounding."""

    def one(inputs: tuple[Real[Array, "n h w c"], PRNGKeyArray | None]) -> Float[Array, " d"]:
        return encoder(inputs[0][None], inputs[1])[0]

    inputs = clips, None if key is None else jax.random.split(key, len(clips))
    if (config.clips_at_once or len(clips)) >= len(clips):
        return jax.vmap(one)(inputs)
    # Keeping only the matrix products takes a third of the memory, and no more time.
    kept = jax.checkpoint_policies.save_only_these_names(*[] if config.remat else [PRODUCT])
    lean = jax.checkpoint(one, policy=kept, prevent_cse=False)
    return jax.lax.map(lean, inputs, batch_size=config.clips_at_once)


def run_blocks(
    blocks: Sequence[nnx.Module],
    x: Tokens,
    config: BackboneConfig,
    key: PRNGKeyArray | None,
    last: Mapping[str, Any] | None = None,
    **options: Any,
) -> Tokens:
    """Calls each `block(x, drop_path, key, **options)` in turn, the `last` with further options."""
    key = key if config.drop_path else None
    rates = np.linspace(0, config.drop_path, config.depth).tolist()
    *layers, final = zip(blocks, rates, split_key(key, len(rates)), strict=True)
    if config.remat and layers and config.clips_at_once is None:
        # In a loop, the compiler cannot recompute all blocks ahead of time and keep them.
        apply = jax.checkpoint(lambda x, layer: (layer[0](x, *layer[1:], **options), None))
        for _, alike in itertools.groupby(layers, jax.tree.structure):  # Some may be in eight bits.
            x, _ = jax.lax.scan(apply, x, jax.tree.map(lambda *leaves: jnp.stack(leaves), *alike))
    else:
        for block, rate, block_key in layers:
            x = call_block(block, x, rate, block_key, **options)
    return final[0](x, *final[1:], **options, **last or {})


def resample_frames(table: Float[ArrayLike, "old ..."], n: int) -> Float[np.ndarray, "n ..."]:
    """Interpolates a temporal embedding linearly, at the centres of n equal parts of the clip."""
    table = np.asarray(table)
    old = len(table)
    centres = (np.arange(n) + 0.5) * old / n - 0.5
    shares = np.array([np.interp(centres, np.arange(old), row) for row in np.eye(old)])
    return np.tensordot(shares, table, (0, 0)).astype(np.float32)
