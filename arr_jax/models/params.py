"""A module's weights as a flat dictionary: the form that is imported, trained and stored."""

from collections.abc import Callable, Iterable
from typing import Any

from flax import nnx

type Params = dict[str, Any]
"""Arrays, or their shapes, under names like `encoder.blocks.0.mlp.out.kernel`."""


class Statistic(nnx.Variable):
    """A weight that is measured on the data, and not trained."""


def abstract[Module: nnx.Module](build: Callable[..., Module], *arguments: Any) -> Module:
    """A module with its structure and shapes, but no weights allocated."""
    return nnx.eval_shape(lambda: build(*arguments, rngs=nnx.Rngs(0)))


def variables(module: nnx.Module) -> dict[str, nnx.Variable]:
    nodes = nnx.iter_graph(module)
    return {_name(path): node for path, node in nodes if isinstance(node, nnx.Variable)}


def get_params(module: nnx.Module) -> Params:
    return {name: variable.get_value() for name, variable in variables(module).items()}


def with_params[Module: nnx.Module](module: Module, params: Params) -> Module:
    """A copy of `module`, which may be abstract, that holds these weights."""
    graph, state = nnx.split(module)
    return nnx.merge(graph, nnx.map_state(lambda path, v: v.replace(params[_name(path)]), state))


def find(root: Any, kind: Any) -> list[Any]:
    """The submodules or variables of this type, at any depth of `root`."""
    return [node for _, node in nnx.iter_graph(root) if isinstance(node, kind)]


def names_within(module: nnx.Module, parts: Iterable[Any]) -> set[str]:
    """The names of the module's weights that lie in these submodules, or are these variables."""
    inside = set(map(id, find(list(parts), nnx.Variable)))
    return {name for name, variable in variables(module).items() if id(variable) in inside}


def _name(path: tuple[Any, ...]) -> str:
    return ".".join(map(str, path))
