"""A model's weights, with a record of where they came from."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from flax import nnx

from arr_jax.data.recordings import Recording
from arr_jax.errors import UserError
from arr_jax.models import Params, compress, frozen_names, get_params
from arr_jax.models.importers.naming import resample_frames


@dataclasses.dataclass(frozen=True)
class Weights:
    params: Params
    origin: Mapping[str, str] = dataclasses.field(default_factory=dict)  # By part, in words.
    seen_videos: frozenset[Recording] = frozenset()  # The videos that they have learned from.

    def part(self, part: str) -> Params:
        """The weights of the `encoder` or the `decoder`, under that module's own names."""
        own = (name for name in self.params if name.startswith(f"{part}."))
        return {name.removeprefix(f"{part}."): self.params[name] for name in own}

    def with_part(
        self, part: str, params: Params, origin: str, seen: frozenset[Recording] = frozenset()
    ) -> "Weights":
        params = self.params | {f"{part}.{name}": value for name, value in params.items()}
        return Weights(params, {**self.origin, part: origin}, self.seen_videos | seen)

    def of(self, model: nnx.Module) -> Params:
        """The weights that `model` has. All must be here, in their shapes."""
        like = get_params(model)
        for name, x in like.items():
            if name not in self.params or self.params[name].shape != x.shape:
                raise UserError(
                    f"the weights {name} do not fit the config's model. Check its sizes."
                )
        return {name: self.params[name] for name in like}

    def split(self, model: nnx.Module) -> tuple[Params, Params]:
        """The weights of `model` that train, and those that are frozen."""
        trained = self.of(model)
        frozen = {name: trained.pop(name) for name in frozen_names(model)}
        return trained, frozen

    def for_inference(self, model: nnx.Module) -> Params:
        """The weights of `model`, each in the precision that its layer multiplies in."""
        return compress(model, self.of(model))


def fit_frames(params: Params, encoder: Any) -> Params:
    """Resamples the temporal embedding among an encoder's `params` to this `encoder`'s clips."""
    name = "temporal_embedding"
    if name not in params:
        return params
    return params | {name: resample_frames(params[name], get_params(encoder)[name].shape[0])}
