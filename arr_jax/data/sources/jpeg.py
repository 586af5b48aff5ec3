"""JPEG files to RGB arrays and back. Pillow works outside the GIL."""

import io
from collections.abc import Callable
from pathlib import Path

import numpy as np
from jaxtyping import Int, UInt8
from PIL import Image, ImageOps

from arr_jax.errors import UserError


def encode(frame: UInt8[np.ndarray, "h w c"], quality: int) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(frame).save(buffer, "JPEG", quality=quality)
    return buffer.getvalue()


def decode(
    source: bytes | Path, shape: tuple[int, int] | None = None
) -> UInt8[np.ndarray, "h w c"]:
    """The picture, upright, and scaled to the height and width in `shape`."""
    try:
        with Image.open(io.BytesIO(source) if isinstance(source, bytes) else source) as stored:
            ImageOps.exif_transpose(stored, in_place=True)
            image = stored if stored.mode == "RGB" else stored.convert("RGB")
            if shape and image.size != shape[::-1]:
                image = image.resize(shape[::-1], Image.Resampling.BILINEAR)
            return np.asarray(image)
    except OSError as error:
        raise UserError(f"cannot read the frame {source!s:.300}: {error}. Replace it.") from None


def decode_each(
    indices: Int[np.ndarray, " x"], fetch: Callable[[int], bytes | Path], shape: tuple[int, int]
) -> UInt8[np.ndarray, "x h w c"]:
    """Decodes the frames at these indices. A repeated frame is decoded only once."""
    pixels = np.empty((len(indices), *shape, 3), np.uint8)
    for index in np.unique(indices).tolist():
        pixels[indices == index] = decode(fetch(index), shape)
    return pixels
