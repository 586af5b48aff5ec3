"""How far eight-bit products move the encoder's features and gradients, on CLIP's real weights.

python -m benchmarks.rounding VIDEO...
"""

import sys
from pathlib import Path

import jax
import numpy as np
from flax import nnx
from jax.flatten_util import ravel_pytree

import arr_jax
from arr_jax import build, weights
from arr_jax.config import with_values
from arr_jax.data.clips import PixelClips
from arr_jax.data.crops import Crops
from arr_jax.data.segments import Vocabulary
from arr_jax.data.sources.video import Video
from arr_jax.models.encoders.aim import AIM
from arr_jax.models.importers import clip as aim_weights
from arr_jax.models.params import Params, get_params, with_params


def cosine(a: np.ndarray, b: np.ndarray) -> float:
    a, b = np.float64(a), np.float64(b)
    return float(a @ b / np.linalg.norm(a) / np.linalg.norm(b))


def cosines(videos: list[Path], clips: int) -> tuple[list[float], list[float]]:
    """Against float32, for each clip: of its feature, and of the gradient of all that trains."""
    rng, exact = np.random.default_rng(0), arr_jax.default_config()
    exact.model.dtype = "float32"
    rounded = with_values(exact, {"model.dtype": "bfloat16", "model.encoder.int8": True})
    reader = PixelClips(
        dict(enumerate(map(Video, videos))), build.sampling(exact), Crops(256, 224, 1), False
    )
    pixels = np.concatenate(
        [reader.pixels(i, rng.uniform(1, v.duration, clips))[0] for i, v in reader.videos.items()]
    )
    encoder = AIM(
        build.model(exact, Vocabulary(())).config.encoder, dtype="float32", rngs=nnx.Rngs(0)
    )
    params = (
        get_params(encoder)
        | aim_weights.import_weights(encoder, weights.USUAL_CHECKPOINTS["aim"])[1]
    )
    # At their start of zero, the adapters would pass no gradient on.
    params |= {
        k: rng.normal(0, 0.002, v.shape).astype("f")
        for k, v in params.items()
        if "_adapter.out." in k
    }
    trained, frozen = weights.split_frozen(exact, {f"encoder.{k}": v for k, v in params.items()})
    direction = rng.standard_normal((1, exact.model.encoder.width), np.float32)

    outputs = []
    for config in (exact, rounded):
        model = build.model(config, Vocabulary(()))

        @jax.jit
        def run(
            trained: Params, frozen: Params, clip: np.ndarray, model: nnx.Module = model
        ) -> tuple:
            def encode(params: Params) -> jax.Array:
                return with_params(model, get_params(model) | params | frozen).encode(clip[None])

            feature, pull = jax.vjp(encode, trained)
            return feature[0], ravel_pytree(pull(direction))[0]

        placed = weights.place_frozen(config, frozen, build.layout(config))
        outputs.append([run(trained, placed, clip) for clip in pixels])
    features, gradients = (
        [cosine(a[i], b[i]) for a, b in zip(*outputs, strict=True)] for i in (0, 1)
    )
    return features, gradients


if __name__ == "__main__":
    found = cosines(list(map(Path, sys.argv[1:])), clips=2)
    for name, values in zip(("features", "gradients"), found, strict=True):
        print(f"{name}: least cosine {min(values):.4f}, median {np.median(values):.4f}")
