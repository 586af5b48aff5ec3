"""Which of a model's weights are frozen, and the smaller form that they take on a device."""

from flax import nnx

from arr_jax.models.encoders.backbone import Backbone
from arr_jax.models.int8 import Quantized
from arr_jax.models.params import Params, Statistic, find, names_within, variables


def frozen_names(model: nnx.Module) -> set[str]:
    """The weights that do not train: statistics, and whatever the encoder's config freezes."""
    encoders = find(model, Backbone)
    trained = names_within(model, (part for x in encoders for part in x.trained_parts()))
    return names_within(model, [*encoders, *find(model, Statistic)]) - trained


def compress(model: nnx.Module, params: Params) -> Params:
    """Rounds each matrix among `params` to the precision that its layer multiplies in.

    That is done once, for weights that will not change: frozen ones, or all in inference.
    """
    dtypes = {id(layer.kernel): layer.dtype for layer in find(model, nnx.Linear)}
    layers = (layer for encoder in find(model, Backbone) for layer in encoder.int8_layers())
    quantized = names_within(model, (layer.kernel for layer in layers))
    compressed = dict(params)
    for name, variable in variables(model).items():
        if name in params and name in quantized:
            compressed[name] = Quantized.of(params[name])
        elif name in params and (dtype := dtypes.get(id(variable))):
            compressed[name] = params[name].astype(dtype)
    return compressed
