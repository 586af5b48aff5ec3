"""The paper's losses, each for one example."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import optax
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from arr_jax.example import NO_LABEL, Example
from arr_jax.models.arr import ARR


class Losses(NamedTuple):
    """Sums over an example's windows. The step divides by the whole batch's `windows`."""

    sums: dict[str, Float[Array, ""]]  # "loss" is minimised, and the others are logged.
    windows: Int[Array, ""]


Objective = Callable[[Any, Any, PRNGKeyArray], Losses]
"""A pure function of a model, one example and a key."""


def joint_loss(model: ARR, example: Example, key: PRNGKeyArray) -> Losses:
    """Equations 1 to 3."""
    logits = model(example, key)
    counted = example.observed & example.real[:, None]
    sums = {"prediction_loss": _cross_entropy(logits.next, example.next_labels, counted)}  # Eq. 2.
    if logits.current is not None:
        sums["recognition_loss"] = _cross_entropy(logits.current, example.labels, counted)  # Eq. 1.
    sums["loss"] = sums["prediction_loss"] + sums.get("recognition_loss", 0)  # Eq. 3.
    return Losses(sums, jnp.sum(example.real))


def _cross_entropy(
    logits: Float[Array, "m t a"], labels: Int[ArrayLike, "m t"], counted: Bool[ArrayLike, "m t"]
) -> Float[Array, ""]:
    losses = optax.softmax_cross_entropy_with_integer_labels(logits, jnp.maximum(labels, 0))
    return jnp.sum(losses, where=jnp.not_equal(labels, NO_LABEL) & counted)
