"""The Node Attention Module's five losses. `a` is its attention, over `n` nodes."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
from einops import rearrange
from jaxtyping import Array, Float, PRNGKeyArray

from arr_jax.example import Frames
from arr_jax.models.nam import NodeAttention
from arr_jax.training.objectives import Losses

_TINY = 1e-8
_LONGEST_SHARE = 0.5  # An action has at least two sub-actions.


def exploration(a: Float[Array, "x n"], positive: Float[Array, "x n"]) -> Float[Array, ""]:
    """Pulls a frame and its positive towards one node, most strongly if it is little used."""
    usage = (a + positive).mean(axis=0) / 2
    return -jnp.log(jnp.sum(a * positive / (usage + _TINY) ** 0.75, axis=1) + _TINY).mean()


def confident_exploration(logits: Float[Array, "x n"]) -> Float[Array, ""]:
    """The article's exploration loss: each node attracts its most confident frames."""
    frames, nodes = logits.shape
    best, _ = jax.lax.top_k(logits.T, max(frames // (2 * nodes), 1))
    return jnp.mean(jax.nn.logsumexp(logits, axis=0) - jax.nn.logsumexp(best, axis=1))


def diversity(keys: Float[Array, "n w"]) -> Float[Array, ""]:
    """Pushes the nodes' keys apart: ‖KKᵀ − I‖_F / N, on keys of unit length."""
    return jnp.sqrt(jnp.sum((keys @ keys.T - jnp.eye(len(keys))) ** 2) + _TINY) / len(keys)


def background_suppression(a: Float[Array, "x n"]) -> Float[Array, ""]:
    """Keeps background frames from choosing any node: KL(uniform ‖ A)."""
    return -jnp.log(a * a.shape[-1] + _TINY).mean()


def length(a: Float[Array, "instances f n"]) -> Float[Array, ""]:
    """Penalises any node that takes more than half of an instance's frames."""
    return jax.nn.relu(a.mean(axis=1) - _LONGEST_SHARE).sum(axis=1).mean()


def foreground_entropy(a: Float[Array, "x n"]) -> Float[Array, ""]:
    return -jnp.sum(a * jnp.log(a + _TINY), axis=1).mean()


def nam_loss(
    model: NodeAttention,
    frames: Frames,
    key: PRNGKeyArray,
    weights: Mapping[str, float],
    noise: float,
    confident: bool,
) -> Losses:
    """The weighted sum of the five losses. Inputs get Gaussian noise of about the norm `noise`."""
    pairs = jnp.stack([frames.anchors, frames.positives])
    pairs += noise * jax.random.normal(key, pairs.shape) / pairs.shape[-1] ** 0.5
    logits = rearrange(model.logits(pairs), "two i f n -> two (i f) n")
    a, positive = jax.nn.softmax(logits)
    terms = {
        "exploration": confident_exploration(logits[0]) if confident else exploration(a, positive),
        "diversity": diversity(model.keys()),
        "length": length(rearrange(a, "(i f) n -> i f n", i=len(frames.anchors))),
        "entropy": foreground_entropy(a),
    }
    if len(frames.background):
        terms["background"] = background_suppression(model(frames.background))
    sums = {f"{name}_loss": term * frames.real for name, term in terms.items()}
    sums["loss"] = jnp.sum(jnp.array([weights[name] * sums[f"{name}_loss"] for name in terms]))
    return Losses(sums, jnp.sum(frames.real))
