"""Finds and reads files of pretrained weights. No code in them is ever run."""

import pickle
from pathlib import Path

import huggingface_hub
import numpy as np
import safetensors
import safetensors.numpy

from arr_jax.errors import UserError

_TORCH_SUFFIXES = (".pth", ".pt", ".bin")

# Training frameworks store scores beside the weights as NumPy floats, under either NumPy's name.
_make_scalar = np.float64().__reduce__()[0]
_NUMPY_SCALARS = [
    _make_scalar,
    (_make_scalar, "numpy.core.multiarray.scalar"),
    np.dtype,
    np.dtypes.Float32DType,
    np.dtypes.Float64DType,
]


def read_tensors(source: str, filename: str) -> dict[str, np.ndarray]:
    """Reads a file, or `filename` in a folder or in a Hugging Face repository."""
    path = _locate(source, filename)
    if path.suffix in _TORCH_SUFFIXES:
        return _read_torch(path)
    try:
        return safetensors.numpy.load_file(path)
    except safetensors.SafetensorError as error:
        raise UserError(f"{path} is not a safetensors file ({error}). Download it again.") from None


def _locate(source: str, filename: str) -> Path:
    path = Path(source).expanduser()
    if path.is_dir():
        path = path / filename
    if path.is_file():
        return path
    is_file_name = path.suffix in (".safetensors", *_TORCH_SUFFIXES)
    if is_file_name or source.count("/") != 1 or source.startswith((".", "/", "~")):
        raise UserError(
            f"there are no weights at {path}. Give a file, a folder that holds {filename}, "
            "or a Hugging Face name such as owner/model."
        )
    try:
        return Path(huggingface_hub.hf_hub_download(source, filename))
    except Exception as error:  # The client's errors share no base class.
        raise UserError(
            f"{source} is not a local path, and its {filename} did not download from Hugging Face "
            f"({type(error).__name__}). Check the name and the network, or give a folder that "
            "holds the file."
        ) from error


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
