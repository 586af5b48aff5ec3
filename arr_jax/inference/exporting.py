"""A model as a zip file that needs only JAX. docs/predicting.md describes it."""

import functools
import json
import zipfile
from pathlib import Path
from typing import Any

import jax
import numpy as np

from arr_jax.files import has_members, replacing
from arr_jax.inference.model import Model, decode_window, encode_clip
from arr_jax.inference.rows import UNKNOWN
from arr_jax.models import with_params
from arr_jax.parallel.devices import precise

FORMAT_VERSION = 1


def is_export(path: Path) -> bool:
    return has_members(path, ["model.json", "encode.jax", "decode.jax"])


def write(model: Model, path: Path) -> None:
    bound = with_params(model.structure, jax.device_get(model.params))
    sampling, size, t = model.sampling, model.crops.size, model.sampling.num_clips
    clip = jax.ShapeDtypeStruct((sampling.frames_per_clip, size, size, 3), np.uint8)
    features = jax.ShapeDtypeStruct((t, model.width), np.float32)

    functions: dict[str, tuple[Any, list[Any]]] = {
        "encode": (functools.partial(encode_clip, bound), [clip]),
        "decode": (
            functools.partial(decode_window, bound, calibration=model.calibration),
            [features, jax.ShapeDtypeStruct((t,), bool)],
        ),
    }
    description = {
        "format_version": FORMAT_VERSION,
        "actions": model.actions,
        "current_actions": (*model.actions, UNKNOWN),
        "anticipation_time": sampling.anticipation_time,
        "clip_ends": (-sampling.steps_back * sampling.clip_seconds).tolist(),
        "frame_offsets": sampling.frame_offsets.tolist(),
        "short_side": model.crops.short_side,
        "crop_size": size,
    }
    if calibration := model.calibration:
        alerts = {"horizon": calibration.horizon, "thresholds": calibration.thresholds}
        description |= {"horizons": model.horizons, "alerts": alerts}
    with replacing(path) as partial, zipfile.ZipFile(partial, "w") as file:
        file.writestr("model.json", json.dumps(description, indent=2))
        for name, (function, inputs) in functions.items():
            exporter = jax.export.export(
                jax.jit(precise(function)), platforms=["cpu", "cuda", "tpu"]
            )
            file.writestr(f"{name}.jax", exporter(*inputs).serialize())
