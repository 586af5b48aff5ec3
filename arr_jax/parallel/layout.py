"""How weights and batches are spread over the devices."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from arr_jax.parallel import devices, hosts

_USABLE_MEMORY = 0.85  # The rest is for the next batch, and for gaps between buffers.


@dataclasses.dataclass(frozen=True)
class Layout:
    """Every device takes its share of each micro-batch, and holds all weights or a share."""

    mesh: Mesh
    micro_batch_size: int  # Examples at once, over all devices.
    shards_weights: bool

    @classmethod
    def single(cls) -> "Layout":
        return cls(Mesh(jax.local_devices()[:1], ("data",), axis_types=(AxisType.Auto,)), 1, False)

    @property
    def replicated(self) -> NamedSharding:
        return NamedSharding(self.mesh, PartitionSpec())

    @property
    def micro_batches(self) -> NamedSharding:
        return NamedSharding(self.mesh, PartitionSpec(None, "data"))

    @property
    def per_device(self) -> int:
        return self.micro_batch_size // self.mesh.size

    def idle_devices(self, batch_size: int) -> int:
        """How many devices compute nothing but padding."""
        return max(self.mesh.size - math.ceil(batch_size / self.per_device), 0)

    def summed[Sums](self, function: Callable[[Any, Any], Sums]) -> Callable[[Any, Any], Sums]:
        """Has each device take `function(weights, batch)` of its own examples, and adds them up.

        The devices then exchange their sums once, however many micro-batches there are. Sharded
        weights are left to the compiler, since whole gradients would undo what they save.
        """
        if self.mesh.size == 1 or self.shards_weights:
            return function
        return jax.shard_map(
            lambda weights, batch: jax.lax.psum(function(weights, batch), "data"),
            mesh=self.mesh,
            in_specs=(self.replicated.spec, self.micro_batches.spec),
            out_specs=self.replicated.spec,
            check_vma=False,  # With it, each micro-batch's gradient would be summed over devices.
        )

    def shardings(self, weights: Any) -> Any:
        """Each array's sharding: replicated, or split along the first axis that divides evenly."""

        def of(x: Any) -> NamedSharding:
            axes = [i for i, size in enumerate(x.shape) if size % self.mesh.size == 0]
            spec = [*[None] * axes[0], "data"] if self.shards_weights and axes else []
            return NamedSharding(self.mesh, PartitionSpec(*spec))

        return jax.tree.map(of, weights)

    def put_params[Tree](self, weights: Tree) -> Tree:
        """Sends weights, of which every host has a copy, to the devices."""
        return jax.device_put(weights, self.shardings(weights))

    def gather[Tree](self, weights: Tree) -> Tree:
        """Brings whole weights back to every host, one array at a time."""
        if self.shards_weights:
            return jax.tree.map(lambda x: np.asarray(jax.device_put(x, self.replicated)), weights)
        return jax.device_get(weights)

    def slots(self, batch_size: int) -> list[int]:
        """The positions in a batch that this host reads. Any from `batch_size` on are padding."""
        is_local = [device.process_index == jax.process_index() for device in self.mesh.devices]
        mine = np.repeat(is_local, self.per_device)
        return np.flatnonzero(np.tile(mine, math.ceil(batch_size / len(mine)))).tolist()

    def put_batch[Tree](self, batch: Tree) -> Tree:
        """Sends this host's slots to the devices as [micro-batch, example, ...], padding them."""
        size = self.per_device * len(self.mesh.local_devices)

        def fold(x: np.ndarray) -> Any:
            if missing := -len(x) % size:
                x = np.concatenate([x, np.zeros((missing, *x.shape[1:]), x.dtype)])
            x = x.reshape(len(x) // size, size, *x.shape[1:])
            if size == self.micro_batch_size:
                return x
            return jax.make_array_from_process_local_data(self.micro_batches, x)

        return jax.device_put(jax.tree.map(fold, batch), self.micro_batches)

    def abstract_batch(self, example: Any, size: int) -> Any:
        """The shapes that `put_batch` gives a batch of `size` such examples."""
        folded = math.ceil(size / self.micro_batch_size), self.micro_batch_size

        def of(x: np.ndarray) -> jax.ShapeDtypeStruct:
            dtype = jax.dtypes.canonicalize_dtype(x.dtype)
            return jax.ShapeDtypeStruct((*folded, *x.shape), dtype, sharding=self.micro_batches)

        return jax.tree.map(of, jax.tree.map(np.asarray, example))


@dataclasses.dataclass(frozen=True)
class Batching:
    """What a config asks of a layout, before any device is known."""

    size: int  # Examples a step, over all devices.
    most_per_device: int | None
    shards_weights: bool

    def layout(self, usual_per_device: int | None = None, local: bool = False) -> Layout:
        """Spreads a batch over the devices of all hosts, or only over the `local` ones."""
        chosen = jax.local_devices() if local else jax.devices()
        by_host = np.array(sorted(chosen, key=lambda device: device.process_index))
        mesh = Mesh(by_host, ("data",), axis_types=(AxisType.Auto,))
        return self._on(mesh, self.most_per_device or usual_per_device or self.size)

    def fitted(self, layout: Layout, lower: Callable[[Layout], jax.stages.Lowered]) -> Layout:
        """On accelerators, the layout with the largest micro-batch whose program fits in memory.

        It depends on the devices' size, and not on what is free, so a resumed run gets the same.
        """
        if not (limit := devices.memory_limit()):
            return layout
        if self.most_per_device:
            return self._on(layout.mesh, self.most_per_device)
        layout = self._on(layout.mesh, self.size)
        while layout.per_device > 1:
            try:
                load = devices.memory_needed(lower(layout).compile()) / (_USABLE_MEMORY * limit)
            except jax.errors.JaxRuntimeError as error:  # A TPU's compiler refuses it outright.
                if not devices.is_out_of_memory(error):
                    raise
                load = 2
            load = hosts.greatest(load) if layout.mesh.is_multi_process else load
            if load <= 1:
                break
            layout = self._on(layout.mesh, max(int(layout.per_device / load), 1))
        return layout

    def _on(self, mesh: Mesh, most: int) -> Layout:
        share = math.ceil(self.size / mesh.size)
        per_device = math.ceil(share / math.ceil(share / most))  # This needs the least padding.
        return Layout(mesh, mesh.size * per_device, self.shards_weights)
