"""Imports OpenAI's CLIP, or a checkpoint of AIM's, into the encoder."""

import re

import numpy as np
from einops import rearrange
from jaxtyping import Float

from arr_jax.errors import UserError
from arr_jax.models.aim import AIM
from arr_jax.models.params import Params, get_params
from arr_jax.models.weight_files import read_tensors

CLIP_FILE = "open_clip_model.safetensors"

# Our names become PyTorch's through these substitutions, in order.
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

# AIM's Kinetics classifier, and CLIP's text tower and shared space.
_NOT_NEEDED = re.compile(
    r"cls_head\.|transformer\.|ln_final\.|token_embedding\."
    r"|(visual\.proj|positional_embedding|text_projection|logit_scale)$"
)
_NOT_IN_CLIP = re.compile(r"_adapter\.|^temporal_embedding$")


def torch_name(name: str) -> str:
    for ours, theirs in _RENAMES:
        name = re.sub(ours, theirs, name)
    return name


def import_weights(encoder: AIM, source: str) -> tuple[str, Params]:
    """Returns what `source` holds, "CLIP" or "AIM", and its weights under the encoder's names.

    Every tensor on either side is accounted for, or the import fails naming it.
    """
    tensors = read_tensors(source, CLIP_FILE)
    if "backbone.conv1.weight" in tensors:
        kind, prefix = "AIM", "backbone."
    elif "visual.conv1.weight" in tensors:
        kind, prefix = "CLIP", "visual."
    else:
        raise UserError(f"{source} is neither CLIP in OpenCLIP's layout nor an AIM checkpoint.")

    wanted = {
        prefix + torch_name(name): (name, value.shape)
        for name, value in get_params(encoder).items()
        if kind == "AIM" or not _NOT_IN_CLIP.search(name)
    }
    problems = [f"{name} is missing." for name in wanted if name not in tensors]
    params = {}
    for their_name, tensor in tensors.items():
        if their_name in wanted:
            name, shape = wanted[their_name]
            params[name] = from_torch(name, tensor, encoder.config.num_frames)
            if params[name].shape != shape:
                problems.append(f"{their_name} gives {params[name].shape}, not {shape}.")
        elif not _NOT_NEEDED.match(their_name):
            problems.append(f"{their_name} has no place in the encoder.")
    if problems:
        more = f" There are {len(problems) - 3} more." if len(problems) > 3 else ""
        raise UserError(
            f"the weights in {source} do not fit the encoder: {' '.join(problems[:3])}{more} "
            'Make the sizes under model.encoder match them, or set model.encoder.weights to "".'
        )
    return kind, params


def from_torch(name: str, tensor: np.ndarray, num_frames: int) -> np.ndarray:
    """Lays out one of PyTorch's tensors as the encoder's weight `name`."""
    tensor = tensor.astype(np.float32, copy=False)
    if name == "patch_embedding.kernel":
        return rearrange(tensor, "d c i j -> (i j c) d")
    if name == "temporal_embedding":
        return resample_frames(rearrange(tensor, "1 n d -> n d"), num_frames)
    return tensor.T if name.endswith("kernel") else tensor


def resample_frames(table: Float[np.ndarray, "old d"], n: int) -> Float[np.ndarray, "n d"]:
    """Interpolates a temporal embedding linearly, at the centres of n equal parts of the clip."""
    old = len(table)
    centres = (np.arange(n) + 0.5) * old / n - 0.5
    columns = [np.interp(centres, np.arange(old), column) for column in np.asarray(table).T]
    return np.stack(columns, axis=1).astype(np.float32)
