"""Imports checkpoints in transformers' format: GPT-2, V-JEPA 2 and Table 6's encoders."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from einops import rearrange
from flax import nnx

from arr_jax.errors import UserError
from arr_jax.models.decoder import DecoderConfig
from arr_jax.models.importers.files import read_settings, read_tensors
from arr_jax.models.importers.naming import Naming, Shape, from_torch, resample_frames
from arr_jax.models.params import Params, get_params


@dataclasses.dataclass(frozen=True)
class Family:
    """The checkpoints of one video encoder. Calling it imports one."""

    title: str
    model_type: str  # As in its `config.json`.
    naming: Naming
    fixed: Mapping[str, Any]  # What else our module assumes about its `config.json`.

    def __call__(self, encoder: Any, source: str) -> tuple[str, Params]:
        """Returns the model's title, and its weights under the encoder's names."""
        config = encoder.config
        fixed = {"model_type": self.model_type, "layer_norm_eps": encoder.epsilon, **self.fixed}
        sizes = {
            "hidden_size": ("model.encoder.width", config.width),
            "num_hidden_layers": ("model.encoder.depth", config.depth),
            "num_attention_heads": ("model.encoder.heads", config.heads),
            "patch_size": ("model.encoder.patch_size", config.patch_size),
            "image_size": ("data.crop_size", config.image_size),
        }
        _check_settings(source, "encoder", self.title, fixed, sizes)
        tensors = _read(source, f"{self.model_type}.")
        return self.title, self.naming.match(tensors, get_params(encoder), source, "encoder")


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

_DIVIDED = {"attention_type": "divided_space_time"}
TIMESFORMER = Family("TimeSformer", "timesformer", _TIMESFORMER, {"hidden_act": "gelu"} | _DIVIDED)
VIVIT = Family("ViViT", "vivit", _VIVIT, {"hidden_act": "gelu_fast"})
VIDEOMAE = Family("VideoMAE", "videomae", _VIDEOMAE, {"hidden_act": "gelu"})
VJEPA2 = Family("V-JEPA 2", "vjepa2", _VJEPA2, {"hidden_act": "gelu"})


def import_gpt2(decoder: nnx.Module, config: DecoderConfig, source: str) -> tuple[str, Params]:
    """Returns "GPT-2", and its weights under the decoder's names."""
    if config.kind != "transformer":
        raise UserError(f"GPT-2's weights in {source} need model.decoder.kind=transformer.")
    fixed = {"model_type": "gpt2", "activation_function": "gelu_new", "layer_norm_epsilon": 1e-5}
    sizes = {
        "n_embd": ("model.decoder.width", config.width),
        "n_layer": ("model.decoder.depth", config.depth),
        "n_head": ("model.decoder.heads", config.heads),
        "n_positions": ("model.decoder.max_positions", config.max_positions),
    }
    scaling = {"scale_attn_weights": True, "scale_attn_by_inverse_layer_idx": False}
    _check_settings(source, "decoder", "GPT-2", fixed | scaling, sizes)
    tensors = _read(source, "transformer.")
    return "GPT-2", _GPT2.match(tensors, get_params(decoder), source, "decoder")


def _check_settings(
    source: str, part: str, title: str, fixed: dict[str, Any], sizes: dict[str, tuple[str, int]]
) -> None:
    """Compares `config.json` with our model, as no shape shows the heads or the activation."""
    theirs = read_settings(source)
    for setting, ours in fixed.items():
        if theirs.get(setting, ours) != ours:
            raise UserError(
                f"{source} has the {setting} {theirs[setting]}, but our {title} has {ours}. "
                f"Check model.{part}.kind and model.{part}.weights."
            )
    if unlike := [f"{key}={theirs[s]}" for s, (key, x) in sizes.items() if theirs.get(s, x) != x]:
        raise UserError(f"the weights in {source} have other sizes. Set {', '.join(unlike)}.")


def _read(source: str, prefix: str) -> dict[str, np.ndarray]:
    """A checkpoint's tensors, without the `prefix` that a model saved with a head gives them."""
    tensors = read_tensors(source, "model.safetensors", "pytorch_model.bin")
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items()}
