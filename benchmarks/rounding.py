"""How far eight-bit products move the encoder's features and gradients, on CLIP's real weights.

python -m benchmarks.rounding VIDEO...
"""

import dataclasses
import sys
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax import nnx
from jax.flatten_util import ravel_pytree

import arr_jax
from arr_jax.config.parsing import with_values
from arr_jax.config.resolve import resolve
from arr_jax.data.sources.video import Video
from arr_jax.models.encoders.registry import BACKBONES, build_encoder
from arr_jax.models.freezing import compress, frozen_names
from arr_jax.models.params import Params, abstract, get_params, with_params


def cosine(a: np.ndarray, b: np.ndarray) -> float:
    a, b = np.float64(a), np.float64(b)
    return float(a @ b / np.linalg.norm(a) / np.linalg.norm(b))


def cosines(videos: list[Path], clips: int) -> tuple[list[float], list[float]]:
    """Against float32, for each clip: of its feature, and of the gradient of all that trains."""
    rng, exact = np.random.default_rng(0), arr_jax.default_config()
    exact.model.dtype = "float32"
    rounded = with_values(exact, {"model.dtype": "bfloat16", "model.encoder.int8": True})
    reader = dataclasses.replace(resolve(exact).input, videos=dict(enumerate(map(Video, videos))))
    pixels = np.concatenate(
        [reader.centre(i, rng.uniform(1, v.duration, clips)) for i, v in reader.videos.items()]
    )
    encoder = build_encoder(reader.encoder, "float32", rngs=nnx.Rngs(0))
    clip = BACKBONES["aim"]
    params = get_params(encoder) | clip.import_weights(encoder, clip.checkpoint)[1]
    # At their start of zero, the adapters would pass no gradient on.
    params |= {
        k: rng.normal(0, 0.002, v.shape).astype("f")
        for k, v in params.items()
        if "_adapter.out." in k
    }
    frozen = {name: params.pop(name) for name in frozen_names(encoder)}
    direction = rng.standard_normal((1, exact.model.encoder.width), np.float32)

    outputs = []
    for config in (exact, rounded):
        model = abstract(build_encoder, resolve(config).input.encoder, config.model.dtype)

        @jax.jit
        def run(trained: Params, frozen: Params, clip: np.ndarray, model: Any = model) -> tuple:
            feature, pull = jax.vjp(lambda p: with_params(model, p | frozen).encode(clip), trained)
            return feature[0], ravel_pytree(pull(direction))[0]

        compressed = jax.device_put(compress(model, frozen))
        outputs.append([run(params, compressed, clip[None]) for clip in pixels])
    features, gradients = (
        [cosine(a[i], b[i]) for a, b in zip(*outputs, strict=True)] for i in (0, 1)
    )
    return features, gradients


if __name__ == "__main__":
    found = cosines(list(map(Path, sys.argv[1:])), clips=2)
    for name, values in zip(("features", "gradients"), found, strict=True):
        print(f"{name}: least cosine {min(values):.4f}, median {np.median(values):.4f}")
