"""The optimiser of section 4.2, and an average of the weights that it passes through."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

_AVERAGED_SHARE = 0.1  # Of a run's steps.


def warmup_cosine(peak: float, steps: int, warmup: float) -> optax.Schedule:
    """Rises linearly over the share `warmup` of the steps, then falls along a cosine to zero."""
    rising = min(round(warmup * steps), steps - 1)
    first = peak / (rising + 1)  # A first rate of zero would waste a step.
    return optax.warmup_cosine_decay_schedule(first, peak, rising, steps)


def adam(schedule: optax.Schedule, weight_decay: float) -> optax.GradientTransformation:
    """Adam with the decay added to the gradient, as in `torch.optim.Adam`. This is not AdamW."""
    return optax.chain(optax.add_decayed_weights(weight_decay), optax.adam(schedule))


class Averaged(NamedTuple):
    optimizer: optax.OptState
    weights: Any


def averaging(optimizer: optax.GradientTransformation, steps: int) -> optax.GradientTransformation:
    """The optimiser, with an exponential moving average of the weights in its state.

    A run that stops early ends at a high learning rate, where the average is the better model.
    """
    rate = min(1 / (_AVERAGED_SHARE * steps), 1)

    def init(params: Any) -> Averaged:
        return Averaged(optimizer.init(params), jax.tree.map(jnp.array, params))

    def update(gradients: Any, state: Any, params: Any = None) -> tuple[Any, Averaged]:
        updates, inner = optimizer.update(gradients, state.optimizer, params)
        latest = optax.apply_updates(params, updates)
        return updates, Averaged(inner, optax.incremental_update(latest, state.weights, rate))

    return optax.GradientTransformation(init, update)
