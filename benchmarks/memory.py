"""The memory that a full-size training step needs on each device, by the compiler's own analysis.

python -m benchmarks.memory
"""

import dataclasses
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

import arr_jax
from arr_jax.config.parsing import with_values
from arr_jax.config.resolve import resolve
from arr_jax.example import Example
from arr_jax.models.arr import ARR
from arr_jax.models.freezing import compress
from arr_jax.models.params import abstract, get_params
from arr_jax.parallel.devices import memory_needed
from arr_jax.runs.weights import Weights
from arr_jax.training.objectives import joint_loss
from arr_jax.training.optimizer import adam, warmup_cosine
from arr_jax.training.step import TrainState, make_step
from arr_jax.vocabulary import Vocabulary

EK100_ACTIONS = 3806


def abstract_step(config: ConfigDict) -> tuple[jax.stages.Wrapped, tuple[Any, ...]]:
    """An accelerator's training step and its arguments. The weights are only shapes."""
    experiment = resolve(config)
    plan, input = experiment.fit.plan, experiment.input
    encoder = dataclasses.replace(input.encoder, cpu_tokens=None)
    vocabulary = Vocabulary(tuple(map(str, range(EK100_ACTIONS))))
    model = abstract(ARR, experiment.model, encoder, vocabulary)
    layout = plan.batching.layout(input.examples_at_once)
    optimizer = adam(warmup_cosine(plan.learning_rate, 1000, plan.warmup), plan.weight_decay)
    trained, frozen = Weights(get_params(model)).split(model)
    state = jax.eval_shape(lambda params: TrainState.create(params, optimizer), trained)
    frozen = jax.eval_shape(lambda params: compress(model, params), frozen)

    b, t, size = config.train.batch_size, config.data.num_clips, config.data.crop_size
    shared = config.train.shared_clips
    k, m = (shared, shared // 2) if shared else (t, 1)
    clips = np.zeros((b, k, config.data.frames_per_clip, size, size, 3), np.uint8)
    numbers, flags = np.zeros((b, m, t), np.int32), np.zeros((b, m, t), bool)
    labels = {head.name: numbers for head in model.config.heads}
    batch = layout.put_batch(Example(clips, numbers, flags, labels, flags[..., 0]))
    step = make_step(model, joint_loss, optimizer, layout)
    return step, (state, frozen, batch, np.uint32(0))


def gigabytes(lowered: jax.stages.Lowered) -> float:
    """Weights, optimiser state, the batch and temporaries. Donated buffers count once."""
    return memory_needed(lowered.compile()) / 1e9


def main() -> None:
    print(f"jax {jax.__version__} on {jax.device_count()} × {jax.devices()[0].device_kind}")
    for name, changes in [
        ("ek100", {}),
        ("ek100", {"train.batch_size": 32}),
        ("ek100", {"train.remat": True}),
        ("ek100_fast", {}),
    ]:
        config = with_values(arr_jax.load_config(name), changes | {"model.dtype": "bfloat16"})
        step, arguments = abstract_step(config)
        print(f"{gigabytes(step.lower(*arguments)):5.1f} GB  {name} {changes or ''}", flush=True)


if __name__ == "__main__":
    main()
