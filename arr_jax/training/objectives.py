"""The losses of each stage, each for one example."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from arr_jax.example import Example, Steps, Stretch
from arr_jax.models import ARR
from arr_jax.models.layers import ALL, LAST, Key, split_key
from arr_jax.models.next_feature import NextFeature


class Losses(NamedTuple):
    """Sums over an example's `windows`, or moments. The step divides by the batch's count."""

    sums: dict[str, Float[Array, ""]]  # "loss" is minimised, and the others are logged.
    windows: Int[Array, ""]


type Objective = Callable[[Any, Any, PRNGKeyArray], Losses]
"""A pure function of a model, one example and a key."""


def joint_loss(model: ARR, example: Example, key: PRNGKeyArray, last_only: bool = False) -> Losses:
    """Equation 3: the sum of the heads' losses. `last_only` decodes the last position alone.

    Clips that are not observed add no loss, but a window without any still learns its target.
    """
    positions = LAST if last_only else ALL
    logits = model(example, key, positions)
    answered = jnp.asarray(example.observed).at[:, LAST].set(True)
    sums = {}
    for head in model.config.heads:
        kept = positions if head.reads_decoder else ALL
        labels = example.labels[head.name][:, kept]
        counted = (answered if head.reads_decoder else example.observed) & example.real[:, None]
        sums[head.loss_name] = head.loss(logits[head.name], labels, counted[:, kept])
    return Losses(sums | {"loss": sum(sums.values(), jnp.zeros(()))}, jnp.sum(example.real))


def timeline_loss(model: ARR, stretch: Stretch, key: Key) -> Losses:
    """The sum of the heads' losses at each answered moment. Without a `key`, nothing is random."""
    encoder_key, decoder_key = split_key(key, 2)
    features = model.encode(jnp.asarray(stretch.clips), encoder_key)
    logits = model.decode(features[None], jnp.asarray(stretch.observed)[None], decoder_key)
    sums = {
        head.loss_name: head.loss(
            logits[head.name], stretch.labels[head.name][None], stretch.answered[None]
        )
        for head in model.config.heads
    }
    return Losses(sums | {"loss": sum(sums.values(), jnp.zeros(()))}, jnp.sum(stretch.answered))


def next_feature_loss(model: NextFeature, steps: Steps, key: PRNGKeyArray) -> Losses:
    """Line 4 of Algorithm 1: the mean squared error of each predicted feature, summed."""
    features = jnp.asarray(steps.features)[None]
    errors = optax.squared_error(model(features[:, :-1], key), features[:, 1:])
    return Losses({"loss": jnp.sum(errors.mean(axis=-1)) * steps.real}, jnp.sum(steps.real))
