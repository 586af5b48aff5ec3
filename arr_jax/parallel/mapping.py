"""Runs a function over many examples, without gradients, and keeps the devices busy."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import jax
from einops import rearrange

from arr_jax.parallel import devices
from arr_jax.parallel.layout import Batching, Layout

# Examples at once on an accelerator. More would take memory, and be no faster.
_ENOUGH_COSTLY, _ENOUGH_CHEAP = 16, 256


class Mapped:
    """A function of weights and one example, compiled for micro-batches."""

    def __init__(
        self,
        function: Callable[[Any, Any], Any],
        batching: Batching,
        usual_per_device: int | None,  # On a CPU. None means that examples are cheap.
        local: bool = False,
    ) -> None:
        def over_batch(weights: Any, batch: Any) -> Any:
            examples = jax.tree.map(lambda x: rearrange(x, "i b ... -> (i b) ..."), batch)
            return jax.vmap(functools.partial(function, weights))(examples)

        self._batching, self._usual = batching, batching.layout(usual_per_device, local)
        self._enough = _ENOUGH_COSTLY if usual_per_device else _ENOUGH_CHEAP
        self._compiled = devices.jit(over_batch, out_shardings=self._usual.replicated)
        self.put_params = self._usual.put_params

    def layout(self, weights: Any, example: Callable[[], Any], count: int) -> Layout:
        """The layout for `count` examples. On accelerators, it ignores the training batch."""

        def lower(layout: Layout) -> jax.stages.Lowered:
            batch = layout.abstract_batch(example(), layout.micro_batch_size)
            return self._compiled.lower(weights, batch)

        size = min(count, self._enough * self._usual.mesh.size)
        return dataclasses.replace(self._batching, size=size).fitted(self._usual, lower)

    def __call__(self, weights: Any, batches: Iterable[Any], layout: Layout) -> Iterator[Any]:
        """Each micro-batch's results as NumPy, padding included. The next is sent meanwhile."""
        under_way = []
        for batch in batches:
            under_way.append(self._compiled(weights, layout.put_batch(batch)))
            if len(under_way) > 1:
                yield jax.device_get(under_way.pop(0))
        yield from map(jax.device_get, under_way)
