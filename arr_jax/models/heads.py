"""The model's outputs. A head defines one output's layer, its loss and its probabilities.

Axes: `m` windows, `t` positions, `d` width, and `a` classes, the last being *unknown*.
"""

import dataclasses
from typing import Any

import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float, Int

from arr_jax.example import NO_LABEL
from arr_jax.models.encoders.vectors import LabelEmbedding
from arr_jax.models.layers import by_class, linear


class Head:
    """A classifier over the actions and *unknown*. Other kinds of output override its methods."""

    name: str  # The key of its labels, its logits and its predictions.
    layer_name: str  # The model's attribute for its layer, and so its name in checkpoints.
    loss_name: str
    reads_decoder: bool  # Otherwise it reads the encoder's feature of each clip.

    def build(self, width: int, classes: int, tied: LabelEmbedding | None, rngs: nnx.Rngs) -> Any:
        """Creates the head's layer, which always computes in float32."""
        if tied:
            return TiedClassifier(None if self.reads_decoder else width, tied, rngs=rngs)
        layer = linear(width, classes, dtype=jnp.float32, rngs=rngs)
        by_class(layer.kernel, layer.bias, axis=-1)
        return layer

    def logits(
        self, layer: Any, x: Float[Array, "*x d"], tied: LabelEmbedding | None
    ) -> Float[Array, "*x a"]:
        return layer(x, tied.vectors()) if tied else layer(x)

    def loss(
        self,
        logits: Float[Array, "m t a"],
        labels: Int[ArrayLike, "m t"],
        counted: Bool[ArrayLike, "m t"],
    ) -> Float[Array, ""]:
        """The cross-entropy, summed over the `counted` positions that have a label."""
        losses = optax.softmax_cross_entropy_with_integer_labels(logits, jnp.maximum(labels, 0))
        return jnp.sum(losses, where=jnp.not_equal(labels, NO_LABEL) & counted)

    def probabilities(self, logits: Float[Array, "*x a"]) -> Float[Array, "*x classes"]:
        return nnx.softmax(logits)


class RecognitionHead(Head):
    """The action in each clip, r̂_t. Its loss is equation 1."""

    name, layer_name, loss_name = "current", "recognition_head", "recognition_loss"
    reads_decoder = False


class NextActionHead(Head):
    """The action after each clip, ŷ_t. Its loss is equation 2."""

    name, layer_name, loss_name = "next", "next_action_head", "prediction_loss"
    reads_decoder = True

    def probabilities(self, logits: Float[Array, "*x a"]) -> Float[Array, "*x classes"]:
        """A softmax over the actions alone, since a target is never *unknown*."""
        return nnx.softmax(logits[..., :-1])


class WeightedNextHead(NextActionHead):
    """The next action after any moment. Its labels are pairs of an action and a weight."""

    def loss(
        self,
        logits: Float[Array, "m t a"],
        labels: Float[ArrayLike, "m t 2"],
        counted: Bool[ArrayLike, "m t"],
    ) -> Float[Array, ""]:
        actions, weights = jnp.unstack(jnp.asarray(labels), axis=-1)
        losses = optax.softmax_cross_entropy_with_integer_labels(logits, actions.astype(int))
        return jnp.sum(weights * losses, where=jnp.asarray(counted))


class ClipHead(RecognitionHead):
    """The action in each clip alone, where `current` has the history too. It is no output."""

    name = "clip"


class HistoryHead(Head):
    """The action at each moment, given all that came before."""

    name, layer_name, loss_name = "current", "current_head", "current_loss"
    reads_decoder = True


@dataclasses.dataclass(frozen=True)
class SoonHead(Head):
    """Whether each action starts within each horizon, as a survival model in discrete time.

    A logit is the hazard of an action between one horizon and the next: the chance that it starts
    there if it has not yet. Its labels are those of `Timeline.waits`.
    """

    horizons: tuple[float, ...]
    name, layer_name, loss_name = "soon", "soon_head", "soon_loss"
    reads_decoder = True

    def build(self, width: int, classes: int, tied: LabelEmbedding | None, rngs: nnx.Rngs) -> Any:
        zeros, rare = nnx.initializers.zeros, nnx.initializers.constant(-2)
        shape = len(self.horizons), classes
        layer = nnx.LinearGeneral(width, shape, kernel_init=zeros, bias_init=rare, rngs=rngs)
        by_class(layer.kernel, layer.bias, axis=-1)
        return layer

    def logits(
        self, layer: Any, x: Float[Array, "*x d"], tied: LabelEmbedding | None
    ) -> Float[Array, "*x horizons a"]:
        return layer(x)

    def loss(
        self,
        logits: Float[Array, "m t horizons a"],
        labels: Float[ArrayLike, "m t a"],
        counted: Bool[ArrayLike, "m t"],
    ) -> Float[Array, ""]:
        """The negative log-likelihood. An interval that the video's end cuts counts in part."""
        upper = np.array(self.horizons, np.float32)[:, None]
        lower = np.vstack([np.float32(0), upper[:-1]])
        seconds = jnp.asarray(labels)[..., None, :]
        waits, watched = seconds[..., :-1], seconds[..., -1:]
        starts = (lower < waits) & (waits <= upper)
        survives = (upper < waits) * jnp.clip((watched - lower) / (upper - lower), 0, 1)
        hazards = logits[..., :-1]
        losses = nnx.softplus(hazards) * (starts + survives) - hazards * starts
        return jnp.sum(losses.sum(axis=(-2, -1)), where=jnp.asarray(counted))

    def probabilities(self, logits: Float[Array, "*x horizons a"]) -> Float[Array, "*x h actions"]:
        return -jnp.expm1(-jnp.cumsum(nnx.softplus(logits[..., :-1]), axis=-2))


CURRENT, NEXT = RecognitionHead(), NextActionHead()
CLIP, HISTORY, WEIGHTED_NEXT = ClipHead(), HistoryHead(), WeightedNextHead()


class TiedClassifier(nnx.Module):
    """Scores each class by its embedding, which the other heads and any label input share."""

    def __init__(self, width: int | None, tied: LabelEmbedding, *, rngs: nnx.Rngs) -> None:
        """With a `width`, the input is first projected from that to the embeddings' width."""
        classes, tied_width = tied.table.shape
        self.into = linear(width, tied_width, dtype=jnp.float32, rngs=rngs) if width else None
        self.bias = nnx.Param(jnp.zeros(classes))
        by_class(self.bias, axis=-1)

    def __call__(
        self, x: Float[Array, "*x d"], vectors: Float[Array, "a e"]
    ) -> Float[Array, "*x a"]:
        return (self.into(x) if self.into else x) @ vectors.T + self.bias[...]
