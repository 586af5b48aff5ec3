"""A module's weights as a flat dictionary: the form that is imported, trained and stored."""

from typing import Any, TypeVar

from flax import nnx

Params = dict[str, Any]
"""Arrays, or their shapes, under names like `encoder.blocks.0.mlp.out.kernel`."""

Module = TypeVar("Module", bound=nnx.Module)


def get_params(module: nnx.Module) -> Params:
    flat = nnx.to_flat_state(nnx.state(module))
    return {_name(path): variable.get_value() for path, variable in flat}


def with_params(module: Module, params: Params) -> Module:
    """A copy of `module`, which may be abstract, that holds these weights."""
    graph, state = nnx.split(module)
    return nnx.merge(graph, nnx.map_state(lambda path, v: v.replace(params[_name(path)]), state))


def _name(path: tuple[Any, ...]) -> str:
    return ".".join(map(str, path))
