"""The paper's losses, each for one example."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import optax
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from arr_jax.example import NO_LABEL, Example, Steps
from arr_jax.models.arr import ARR
from arr_jax.models.layers import ALL, LAST
from arr_jax.models.next_feature import NextFeature


class Losses(NamedTuple):
    """Sums over an example's windows. The step divides by the whole batch's `windows`."""

    sums: dict[str, Float[Array, ""]]  # "loss" is minimised, and the others are logged.
    windows: Int[Array, ""]


Objective = Callable[[Any, Any, PRNGKeyArray], Losses]
"""A pure function of a model, one example and a key."""


def joint_loss(model: ARR, example: Example, key: PRNGKeyArray, last_only: bool = False) -> Losses:
    """Equations 1 to 3. With `last_only`, equation 2 keeps only the target's term."""
    kept = LAST if last_only else ALL
    logits = model(example, key, kept)
    counted = example.observed & example.real[:, None]
    predictions = logits.next, example.next_labels[:, kept], counted[:, kept]
    sums = {"prediction_loss": _cross_entropy(*predictions)}  # Eq. 2.
    if logits.current is not None:
        sums["recognition_loss"] = _cross_entropy(logits.current, example.labels, counted)  # Eq. 1.
    sums["loss"] = sums["prediction_loss"] + sums.get("recognition_loss", 0)  # Eq. 3.
    return Losses(sums, jnp.sum(example.real))


def next_feature_loss(model: NextFeature, steps: Steps, key: PRNGKeyArray) -> Losses:
    """Line 4 of Algorithm 1."""
    features = jnp.asarray(steps.features)[None]
    errors = optax.squared_error(model(features[:, :-1], key), features[:, 1:])
    return Losses({"loss": jnp.sum(errors.mean(axis=-1)) * steps.real}, jnp.sum(steps.real))


def _cross_entropy(
    logits: Float[Array, "m t a"], labels: Int[ArrayLike, "m t"], counted: Bool[ArrayLike, "m t"]
) -> Float[Array, ""]:
    losses = optax.softmax_cross_entropy_with_integer_labels(logits, jnp.maximum(labels, 0))
    return jnp.sum(losses, where=jnp.not_equal(labels, NO_LABEL) & counted)
