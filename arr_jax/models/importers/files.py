"""Finds and reads files of pretrained weights. No code in them is ever run."""

import pickle
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import huggingface_hub
import numpy as np
import safetensors
import safetensors.numpy

from arr_jax.errors import UserError
from arr_jax.files import read_json

_TORCH_SUFFIXES = (".pth", ".pt", ".bin")

# Training frameworks store scores beside the weights as NumPy floats, under either NumPy's name.
_make_scalar = np.float64().__reduce__()[0]
_NUMPY_SCALARS = [_make_scalar, (_make_scalar, "numpy.core.multiarray.scalar")]
_NUMPY_SCALARS += [np.dtype, np.dtypes.Float32DType, np.dtypes.Float64DType]


def read_settings(source: str) -> dict[str, Any]:
    """The `config.json` of a folder or of a Hugging Face repository."""
    if Path(source).expanduser().is_file():
        raise UserError(f"{source} is a file. Give the folder that holds it and its config.json.")
    return read_json(_locate(source, ["config.json"]))


def read_tensors(source: str, *filenames: str) -> dict[str, np.ndarray]:
    """Reads a file, or the first of `filenames` in a folder or in a Hugging Face repository."""
    path = _locate(source, filenames)
    if path.suffix in _TORCH_SUFFIXES:
        return _read_torch(path)
    try:
        return safetensors.numpy.load_file(path)
    except safetensors.SafetensorError as error:
        raise UserError(f"{path} is not a safetensors file ({error}). Download it again.") from None


def _locate(source: str, filenames: Sequence[str]) -> Path:
    path, wanted = Path(source).expanduser(), " or ".join(filenames)
    for candidate in (path, *(path / name for name in filenames)):
        if candidate.is_file():
            return candidate
    is_local = path.exists() or path.suffix in (".safetensors", *_TORCH_SUFFIXES)
    if is_local or source.count("/") != 1 or source.startswith((".", "/", "~")):
        raise UserError(
            f"there are no weights at {path}. Give a folder that holds {wanted}, "
            "or a Hugging Face name such as owner/model."
        )
    for name in filenames:
        try:
            return Path(huggingface_hub.hf_hub_download(source, name))
        except Exception as error:  # The client's errors share no base class.
            failure = error
    raise UserError(
        f"{source} is not a local path, and its {wanted} did not download from Hugging Face "
        f"({type(failure).__name__}). Check the name and the network, or give a folder that "
        "holds the file."
    ) from failure


def _read_torch(path: Path) -> dict[str, np.ndarray]:
    try:
        import torch
    except ImportError:
        raise UserError(f"reading {path} needs PyTorch. Run: pip install torch") from None
    try:
        with torch.serialization.safe_globals(_NUMPY_SCALARS):
            saved = torch.load(path, map_location="cpu", weights_only=True)
        tensors = saved.get("state_dict", saved)
        return {name: tensor.detach().float().numpy() for name, tensor in tensors.items()}
    except (pickle.UnpicklingError, RuntimeError, EOFError, OSError, AttributeError) as error:
        raise UserError(
            f"{path} is damaged, or holds more than plain tensors and so is not safe to load. "
            "Download it again, or save its state_dict with safetensors."
        ) from error
