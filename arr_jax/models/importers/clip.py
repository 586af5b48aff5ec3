"""Imports OpenAI's CLIP, or a checkpoint of AIM's, into the encoder."""

from flax import nnx

from arr_jax.errors import UserError
from arr_jax.models.importers.files import read_tensors
from arr_jax.models.importers.naming import Naming
from arr_jax.models.params import Params, get_params

CLIP_FILE = "open_clip_model.safetensors"

_RENAMES = (
    (r"^patch_embedding\.", "conv1."),
    (r"^position_embedding", "positional_embedding"),
    (r"^input_norm\.", "ln_pre."),
    (r"^final_norm\.", "ln_post."),
    (r"^blocks\.", "transformer.resblocks."),
    (r"\.attention_norm\.", ".ln_1."),
    (r"\.mlp_norm\.", ".ln_2."),
    (r"\.attention\.qkv\.", ".attn.in_proj_"),
    (r"\.attention\.out\.", ".attn.out_proj."),
    (r"\.mlp\.hidden\.", ".mlp.c_fc."),
    (r"\.mlp\.out\.", ".mlp.c_proj."),
    (r"_adapter\.hidden\.", "_Adapter.D_fc1."),
    (r"_adapter\.out\.", "_Adapter.D_fc2."),
    (r"\.temporal_Adapter", ".T_Adapter"),
    (r"\.spatial_Adapter", ".S_Adapter"),
    (r"\.mlp_Adapter", ".MLP_Adapter"),
    (r"(kernel|scale)$", "weight"),
)

AIM_NAMING = Naming((*_RENAMES, (r"^", "backbone.")), unused=r"^cls_head\.")
CLIP_NAMING = Naming(
    (*_RENAMES, (r"^", "visual.")),
    # Its text tower, and the space that it shares with images.
    unused=r"^(transformer|ln_final|token_embedding)\."
    r"|^(visual\.proj|positional_embedding|text_projection|logit_scale)$",
    unset=r"_adapter\.|^temporal_embedding$",
)


def import_weights(encoder: nnx.Module, source: str) -> tuple[str, Params]:
    """Returns what `source` holds, "CLIP" or "AIM", and its weights under the encoder's names."""
    tensors = read_tensors(source, CLIP_FILE)
    if "backbone.conv1.weight" in tensors:
        kind, naming = "AIM", AIM_NAMING
    elif "visual.conv1.weight" in tensors:
        kind, naming = "CLIP", CLIP_NAMING
    else:
        raise UserError(f"{source} is neither CLIP in OpenCLIP's layout nor an AIM checkpoint.")
    return kind, naming.match(tensors, get_params(encoder), source, "encoder")
