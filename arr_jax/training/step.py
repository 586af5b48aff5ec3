"""The training step: one compiled function over all devices."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import nnx
from jaxtyping import Array, Float, Int, PRNGKeyArray

from arr_jax.models import Params, with_params
from arr_jax.parallel import devices
from arr_jax.parallel.layout import Layout
from arr_jax.training.objectives import Losses, Objective


class TrainState(NamedTuple):
    """Everything that a step changes. Frozen weights are passed separately."""

    step: Int[Array, ""]
    params: Params
    optimizer: optax.OptState

    @classmethod
    def create(cls, params: Params, optimizer: optax.GradientTransformation) -> "TrainState":
        return cls(jnp.zeros((), jnp.int32), params, optimizer.init(params))


def make_step(
    model: nnx.Module,
    objective: Objective,
    optimizer: optax.GradientTransformation,
    layout: Layout,
) -> jax.stages.Wrapped:
    """Builds `state, metrics = step(state, frozen, batch, seed)`, for a batch on the devices.

    An example's randomness follows from the seed, the step and its place in the batch, so the
    result does not depend on the devices, on the micro-batches or on a restart.
    """

    def micro_batch_loss(
        params: Params, frozen: Params, examples: Any, keys: PRNGKeyArray
    ) -> tuple[Float[Array, ""], Losses]:
        bound = with_params(model, params | frozen)
        each = jax.vmap(lambda example, key: objective(bound, example, key))(examples, keys)
        losses = jax.tree.map(jnp.sum, each)
        return losses.sums["loss"], losses

    @layout.summed
    def gradient(weights: tuple[Params, Params], batch: Any) -> tuple[Params, Losses]:
        def accumulate(total: Params, inputs: tuple[Any, PRNGKeyArray]) -> tuple[Params, Losses]:
            grads, losses = jax.grad(micro_batch_loss, has_aux=True)(*weights, *inputs)
            return optax.tree.add(total, grads), losses

        grads, losses = jax.lax.scan(accumulate, optax.tree.zeros_like(weights[0]), batch)
        return grads, jax.tree.map(jnp.sum, losses)

    def step(
        state: TrainState, frozen: Params, batch: Any, seed: Int[Array, ""]
    ) -> tuple[TrainState, dict[str, Array]]:
        step_key = jax.random.fold_in(jax.random.key(seed), state.step)
        keys = _example_keys(step_key, jax.tree.leaves(batch)[0].shape[:2])
        grads, (sums, count) = gradient((state.params, frozen), (batch, keys))
        grads, means = optax.tree.scale(1 / jnp.maximum(count, 1), (grads, sums))

        updates, optimizer_state = optimizer.update(grads, state.optimizer, state.params)
        params = optax.apply_updates(state.params, updates)
        metrics = means | {"gradient_norm": optax.tree.norm(grads), "targets": count}
        state = TrainState(state.step + 1, params, optimizer_state)
        shardings = layout.shardings(state), layout.replicated
        return jax.lax.with_sharding_constraint((state, metrics), shardings)

    return devices.jit(step, donate_argnames="state")


def _example_keys(key: PRNGKeyArray, shape: tuple[int, ...]) -> PRNGKeyArray:
    places = jnp.arange(math.prod(shape))
    return jax.vmap(jax.random.fold_in, (None, 0))(key, places).reshape(shape)
