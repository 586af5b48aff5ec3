"""The memory that the paper's training step needs on each device, by the compiler's own analysis.

python benchmarks/memory.py
"""

from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

import arr_jax
from arr_jax import build, weights
from arr_jax.config import with_values
from arr_jax.data.segments import Vocabulary
from arr_jax.example import Example
from arr_jax.models.params import get_params
from arr_jax.training.step import TrainState, make_step

EK100_ACTIONS = 3806


def abstract_step(config: ConfigDict) -> tuple[jax.stages.Wrapped, tuple[Any, ...]]:
    """The training step and its arguments. The weights are shapes, and the batch is zeros."""
    model = build.model(config, Vocabulary(tuple(map(str, range(EK100_ACTIONS)))))
    layout = build.layout(config)
    optimizer = build.plan(config, "train", lambda epoch: 1000).optimizer
    trained, frozen = weights.split_frozen(config, get_params(model))
    state = jax.eval_shape(lambda params: TrainState.create(params, optimizer), trained)
    frozen = jax.eval_shape(lambda params: weights.place_frozen(config, params, layout), frozen)

    b, t, size = config.train.batch_size, config.data.num_clips, config.data.crop_size
    clips = np.zeros((b, t, config.data.frames_per_clip, size, size, 3), np.uint8)
    numbers, flags = np.zeros((b, 1, t), np.int32), np.zeros((b, 1, t), bool)
    batch = layout.place(Example(clips, numbers, flags, numbers, numbers, flags[..., 0]))
    return make_step(model, build.objective(config), optimizer, layout), (
        state,
        frozen,
        batch,
        np.uint32(0),
    )


def gigabytes(lowered: jax.stages.Lowered) -> float:
    """Weights, optimiser state, the batch and temporaries. Donated buffers count once."""
    memory = lowered.compile().memory_analysis()
    held = memory.argument_size_in_bytes + memory.output_size_in_bytes - memory.alias_size_in_bytes
    return (held + memory.temp_size_in_bytes) / 1e9


def main() -> None:
    print(f"jax {jax.__version__} on {jax.device_count()} × {jax.devices()[0].device_kind}")
    print("dtype     micro_batch_size  remat     GB")
    for dtype, micro_batch_size, remat in [
        ("bfloat16", 1, False),
        ("bfloat16", 1, True),
        ("bfloat16", 4, True),
        ("float32", 1, False),
    ]:
        changes = {"train.micro_batch_size": micro_batch_size, "train.remat": remat}
        config = with_values(arr_jax.default_config(), changes | {"model.dtype": dtype})
        step, arguments = abstract_step(config)
        size = gigabytes(step.lower(*arguments))
        print(f"{dtype:10}{micro_batch_size:16}  {remat!s:6}{size:6.1f}", flush=True)


if __name__ == "__main__":
    main()
