"""Matches a checkpoint's tensors to a module's weights, and accounts for every one of both."""

import dataclasses
import re
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from einops import rearrange
from jax.typing import ArrayLike
from jaxtyping import Float

from arr_jax.errors import UserError
from arr_jax.models.params import Params

type Shape = tuple[int, ...]
_NOTHING = "(?!)"


def resample_frames(table: Float[ArrayLike, "old ..."], n: int) -> Float[np.ndarray, "n ..."]:
    """Interpolates a temporal embedding linearly, at the centres of n equal parts of the clip."""
    table = np.asarray(table)
    old = len(table)
    centres = (np.arange(n) + 0.5) * old / n - 0.5
    shares = np.array([np.interp(centres, np.arange(old), row) for row in np.eye(old)])
    return np.tensordot(shares, table, (0, 0)).astype(np.float32)


def from_torch(name: str, tensors: Sequence[np.ndarray], shape: Shape) -> np.ndarray:
    """Converts PyTorch's tensor to our weight `name`. A query, key and value are concatenated."""
    tensor = np.concatenate(tensors) if len(tensors) > 1 else tensors[0]
    if name == "patch_embedding.kernel":
        return rearrange(tensor, "d c ... -> (... c) d")
    if name.endswith("_embedding"):  # PyTorch's have leading axes of one.
        tensor = tensor.reshape(tensor.shape[-len(shape) :])
    if name == "temporal_embedding":
        return resample_frames(tensor, shape[0])
    return tensor.T if name.endswith("kernel") else tensor


@dataclasses.dataclass(frozen=True)
class Naming:
    """How one kind of checkpoint holds a module's weights."""

    renames: Sequence[tuple[str, str]]  # From our names to theirs, in order. "{a,b}" makes two.
    unused: str = _NOTHING  # Matches their tensors that we pass over.
    unset: str = _NOTHING  # Matches our weights that they may lack, which keep their random start.
    convert: Callable[[str, Sequence[np.ndarray], Shape], np.ndarray] = from_torch

    def their_names(self, name: str) -> list[str]:
        for ours, theirs in self.renames:
            name = re.sub(ours, theirs, name)
        if choices := re.fullmatch(r"(.*)\{(.*)\}(.*)", name):
            return [choices[1] + choice + choices[3] for choice in choices[2].split(",")]
        return [name]

    def match(
        self, tensors: Mapping[str, np.ndarray], wanted: Params, source: str, part: str
    ) -> Params:
        """The values of the `wanted` weights of a `part`, or an error that names the misfits."""
        params, problems, used = {}, [], set()
        for name, like in wanted.items():
            names = self.their_names(name)
            used.update(names)
            if missing := [n for n in names if n not in tensors]:
                if not re.search(self.unset, name):
                    problems += [f"{n} is missing." for n in missing]
                continue
            given = [tensors[n].astype(np.float32, copy=False) for n in names]
            try:
                params[name] = self.convert(name, given, like.shape)
                shape = params[name].shape
            except (IndexError, RuntimeError, ValueError):  # NumPy's and einops', for a shape.
                shape = given[0].shape
            if name not in params or shape != like.shape:
                problems.append(f"{' with '.join(names)} gives {shape}, not {like.shape}.")
        spare = [n for n in tensors if n not in used and not re.search(self.unused, n)]
        problems += [f"{n} has no place in the {part}." for n in spare]
        if problems:
            more = f" There are {len(problems) - 3} more." if len(problems) > 3 else ""
            raise UserError(
                f"the weights in {source} do not fit the {part}: {' '.join(problems[:3])}{more} "
                f'Make the sizes under model.{part} match them, or set model.{part}.weights to "".'
            )
        return params
