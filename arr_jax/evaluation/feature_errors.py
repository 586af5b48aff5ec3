"""How well the next feature is predicted, beside two predictions that need no training."""

import itertools
from collections.abc import Iterator

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from arr_jax.models import Params, with_params
from arr_jax.models.next_feature import NextFeature
from arr_jax.parallel import devices
from arr_jax.parallel.layout import Layout

_NAMES = ("mse", "copy_last_mse", "window_mean_mse")


def feature_errors(
    model: NextFeature, params: Params, windows: Iterator[Float[np.ndarray, "t d"]], layout: Layout
) -> dict[str, float | None]:
    """The mean squared error of the model and of each baseline. None if there is no window."""

    @devices.jit
    def errors(params: Params, batch: Float[Array, "1 m t d"]) -> Float[Array, "m 3"]:
        past, following = batch[0, :, :-1], batch[0, :, 1:]
        mean_so_far = jnp.cumsum(past, axis=1) / jnp.arange(1, past.shape[1] + 1)[:, None]
        predictions = jnp.stack([with_params(model, params)(past), past, mean_so_far], axis=-1)
        return jnp.mean((predictions - following[..., None]) ** 2, axis=(1, 2))

    each: list[np.ndarray] = []
    while batch := list(itertools.islice(windows, layout.micro_batch_size)):
        each.extend(np.asarray(errors(params, layout.put_batch(np.array(batch))))[: len(batch)])
    if not each:
        return dict.fromkeys(_NAMES)
    return dict(zip(_NAMES, np.array(each, np.float64).mean(axis=0).tolist(), strict=True))
