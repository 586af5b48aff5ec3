"""The networks and their pretrained weights. Knows nothing of data or training."""

from arr_jax.models.arr import ARR, ARRConfig
from arr_jax.models.encoders.backbone import BackboneConfig
from arr_jax.models.encoders.registry import BACKBONES, build_encoder
from arr_jax.models.encoders.vectors import EncoderConfig
from arr_jax.models.freezing import compress, frozen_names
from arr_jax.models.heads import CURRENT, NEXT, Head
from arr_jax.models.params import Params, abstract, get_params, variables, with_params
from arr_jax.models.timeline import build_model
