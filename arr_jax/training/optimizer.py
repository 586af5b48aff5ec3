"""The optimiser of section 4.2."""

import optax


def warmup_cosine(peak: float, steps: int, warmup: float) -> optax.Schedule:
    """Rises linearly over the share `warmup` of the steps, then falls along a cosine to zero."""
    rising = min(round(warmup * steps), steps - 1)
    first = peak / (rising + 1)  # A first rate of zero would waste a step.
    return optax.warmup_cosine_decay_schedule(first, peak, rising, steps)


def adam(schedule: optax.Schedule, weight_decay: float) -> optax.GradientTransformation:
    """Adam with the decay added to the gradient, as in `torch.optim.Adam`. This is not AdamW."""
    return optax.chain(optax.add_decayed_weights(weight_decay), optax.adam(schedule))
