"""Imports checkpoints in transformers' format: GPT-2, V-JEPA 2 and Table 6's encoders."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from einops import rearrange
from flax import nnx

from arr_jax.errors import UserError
from arr_jax.models.decoder import DecoderConfig
from arr_jax.models.encoders import timesformer, tubelets
from arr_jax.models.encoders.backbone import BackboneConfig, resample_frames
from arr_jax.models.importers.files import read_settings, read_tensors
from arr_jax.models.importers.naming import Naming, Shape, from_torch
from arr_jax.models.params import Params, get_params

_FILES = ("model.safetensors", "pytorch_model.bin")


@dataclasses.dataclass(frozen=True)
class Family:
    title: str
    prefix: str  # Of the tensors of a model that was saved with a head.
    naming: Naming
    fixed: Mapping[str, Any]  # What our module assumes about its `config.json`.


_VIT = (
    (r"^patch_embedding\.", "embeddings.patch_embeddings.projection."),
    (r"^class_embedding", "embeddings.cls_token"),
    (r"^final_norm\.", "layernorm."),
    (r"^blocks\.", "encoder.layer."),
    (r"\.attention_norm\.", ".layernorm_before."),
    (r"\.mlp_norm\.", ".layernorm_after."),
    (r"attention\.qkv\.", "attention.attention.{query,key,value}."),
    (r"attention\.out\.", "attention.output.dense."),
    (r"\.mlp\.hidden\.", ".intermediate.dense."),
    (r"\.mlp\.out\.", ".output.dense."),
    (r"(kernel|scale)$", "weight"),
)

_TIMESFORMER = Naming(
    (
        *_VIT,
        (r"\{query,key,value\}", "qkv"),
        (r"^position_embedding", "embeddings.position_embeddings"),
        (r"^temporal_embedding", "embeddings.time_embeddings"),
        (r"\.temporal_norm\.", ".temporal_layernorm."),
        (r"\.temporal_projection\.", ".temporal_dense."),
    ),
    unused=r"^classifier\.",
)


def _from_vivit(name: str, tensors: Sequence[np.ndarray], shape: Shape) -> np.ndarray:
    """ViViT has one table of positions: the class token's, and then every tubelet's."""
    if name == "class_embedding":
        return tensors[0][0, 0] + tensors[1][0, 0]
    if name == "temporal_embedding":
        table = rearrange(tensors[0][:, 1:], "1 (n p) d -> n p d", p=shape[1])
        return resample_frames(table, shape[0])
    return from_torch(name, tensors, shape)


_VIVIT = Naming(
    (
        *_VIT,
        (r"cls_token", "{cls_token,position_embeddings}"),
        (r"^temporal_embedding", "embeddings.position_embeddings"),
    ),
    unused=r"^(classifier|pooler)\.",
    convert=_from_vivit,
)


def _from_videomae(name: str, tensors: Sequence[np.ndarray], shape: Shape) -> np.ndarray:
    if name.endswith("qkv.bias"):  # Its keys have none, as a softmax would cancel it.
        tensors = [tensors[0], np.zeros_like(tensors[0]), tensors[1]]
    return from_torch(name, tensors, shape)


# Before fine-tuning, VideoMAE has a decoder and a norm for each token, and no norm after pooling.
_VIDEOMAE = Naming(
    (*_VIT, (r"\{query,key,value\}\.bias", "{q_bias,v_bias}"), (r"^layernorm\.", "fc_norm.")),
    unused=r"^(classifier|decoder|encoder_to_decoder|layernorm)\.|^mask_token$",
    unset=r"^final_norm\.",
    convert=_from_videomae,
)

_VJEPA2 = Naming(
    (
        (r"^patch_embedding\.", "embeddings.patch_embeddings.proj."),
        (r"^final_norm\.", "layernorm."),
        (r"^blocks\.", "layer."),
        (r"\.attention_norm\.", ".norm1."),
        (r"\.mlp_norm\.", ".norm2."),
        (r"\.qkv\.", ".{query,key,value}."),
        (r"attention\.out\.", "attention.proj."),
        (r"\.mlp\.hidden\.", ".mlp.fc1."),
        (r"\.mlp\.out\.", ".mlp.fc2."),
        (r"(kernel|scale)$", "weight"),
        (r"^", "encoder."),
    ),
    unused=r"^(predictor|pooler|classifier)\.",
)

_GPT2 = Naming(
    (
        (r"^position_embedding", "wpe.weight"),
        (r"^final_norm\.", "ln_f."),
        (r"^blocks\.", "h."),
        (r"\.attention_norm\.", ".ln_1."),
        (r"\.mlp_norm\.", ".ln_2."),
        (r"\.attention\.qkv\.", ".attn.c_attn."),
        (r"\.attention\.out\.", ".attn.c_proj."),
        (r"\.mlp\.hidden\.", ".mlp.c_fc."),
        (r"\.mlp\.out\.", ".mlp.c_proj."),
        (r"(kernel|scale)$", "weight"),
    ),
    unused=r"^(wte|lm_head)\.|\.attn\.(masked_)?bias$",  # Its words, and its causal mask.
    convert=lambda name, tensors, shape: tensors[0],
)

FAMILIES = {
    "timesformer": Family(
        "TimeSformer",
        "timesformer.",
        _TIMESFORMER,
        {"hidden_act": "gelu", "layer_norm_eps": timesformer.EPSILON}
        | {"attention_type": "divided_space_time"},
    ),
    "vivit": Family(
        "ViViT",
        "vivit.",
        _VIVIT,
        {"hidden_act": "gelu_fast", "layer_norm_eps": tubelets.ViViT.epsilon},
    ),
    "videomae": Family(
        "VideoMAE",
        "videomae.",
        _VIDEOMAE,
        {"hidden_act": "gelu", "layer_norm_eps": tubelets.VideoMAE.epsilon},
    ),
    "vjepa2": Family(
        "V-JEPA 2",
        "vjepa2.",
        _VJEPA2,
        {"hidden_act": "gelu", "layer_norm_eps": tubelets.VJEPA2.epsilon},
    ),
    "gpt2": Family(
        "GPT-2",
        "transformer.",
        _GPT2,
        {"activation_function": "gelu_new", "layer_norm_epsilon": 1e-5, "scale_attn_weights": True}
        | {"scale_attn_by_inverse_layer_idx": False},
    ),
}


def import_encoder(encoder: nnx.Module, config: BackboneConfig, source: str) -> tuple[str, Params]:
    """Returns the model's title, and its weights under the encoder's names."""
    sizes = {
        "hidden_size": ("model.encoder.width", config.width),
        "num_hidden_layers": ("model.encoder.depth", config.depth),
        "num_attention_heads": ("model.encoder.heads", config.heads),
        "patch_size": ("model.encoder.patch_size", config.patch_size),
        "image_size": ("data.crop_size", config.image_size),
    }
    return _import(encoder, "encoder", config.kind, sizes, source)


def import_gpt2(decoder: nnx.Module, config: DecoderConfig, source: str) -> tuple[str, Params]:
    if config.kind != "transformer":
        raise UserError(f"GPT-2's weights in {source} need model.decoder.kind=transformer.")
    sizes = {
        "n_embd": ("model.decoder.width", config.width),
        "n_layer": ("model.decoder.depth", config.depth),
        "n_head": ("model.decoder.heads", config.heads),
        "n_positions": ("model.decoder.max_positions", config.max_positions),
    }
    return _import(decoder, "decoder", "gpt2", sizes, source)


def _import(
    module: nnx.Module, part: str, kind: str, sizes: Mapping[str, tuple[str, int]], source: str
) -> tuple[str, Params]:
    """Reads the settings first, since the tensors' shapes show neither heads nor activations."""
    family, theirs = FAMILIES[kind], read_settings(source)
    for setting, ours in {"model_type": kind, **family.fixed}.items():
        if theirs.get(setting, ours) != ours:
            raise UserError(
                f"{source} has the {setting} {theirs[setting]}, but our {family.title} has {ours}. "
                f"Check model.{part}.kind and model.{part}.weights."
            )
    if unlike := [f"{key}={theirs[s]}" for s, (key, x) in sizes.items() if theirs.get(s, x) != x]:
        raise UserError(f"the weights in {source} have other sizes. Set {', '.join(unlike)}.")
    tensors = {k.removeprefix(family.prefix): v for k, v in read_tensors(source, *_FILES).items()}
    return family.title, family.naming.match(tensors, get_params(module), source, part)
