"""What accelerators need, as far as a CPU can show it."""

import os
import re
import subprocess
import sys
import zipfile

import jax
import numpy as np
import pytest

import arr_jax
from arr_jax.evaluation.evaluator import score_example
from arr_jax.models import with_params
from arr_jax.models.params import get_params
from arr_jax.parallel import devices
from arr_jax.parallel.layout import Batching, Layout
from arr_jax.parallel.mapping import Mapped
from benchmarks import memory
from tests.helpers import (
    abstract_model,
    assert_same_log,
    finish,
    launch,
    random_example,
    results,
    tiny_config,
    tiny_flags,
)


def assert_full_precision(program):
    products = re.findall(r"stablehlo\.dot_general.*", program)
    assert products and [x for x in products if "[HIGHEST, HIGHEST]" not in x] == []


@pytest.fixture
def default_precision():
    with jax.default_matmul_precision(None):
        yield


def test_float32_is_float32_in_training_and_evaluation(default_precision):
    config = tiny_config(changes={"model.dtype": "float32"})
    step, arguments = memory.abstract_step(config)
    model, example = abstract_model(config), random_example(config, np.random.default_rng(0))
    score = devices.jit(lambda params: score_example(with_params(model, params), example))

    for lowered in (step.lower(*arguments), score.lower(get_params(model))):
        # JAX's attention names its own algorithm, which is float32 for float32.
        assert_full_precision(re.sub(r".*lhs_precision_type = f32.*", "", lowered.as_text()))


def test_float32_is_float32_in_an_export(default_precision, trained, tmp_path):
    arr_jax.export(trained, tmp_path / "model.zip")

    for name in ("encode.jax", "decode.jax"):
        stored = zipfile.Path(tmp_path / "model.zip", name).read_bytes()
        program = jax.export.deserialize(bytearray(stored)).mlir_module()
        assert_full_precision(re.sub(r".*lhs_precision_type = f32.*", "", program))


def test_devices_exchange_gradients_once_a_step():
    program = """
import jax
jax.config.update("jax_num_cpu_devices", 2)
jax.config.update("jax_disable_most_optimizations", True)
from benchmarks import memory
from tests.helpers import finish, launch, tiny_flags, tiny_config
step, arguments = memory.abstract_step(tiny_config(changes={"train.micro_batch_size": 1}))
assert arguments[2].real.shape[:2] == (3, 2)  # Three micro-batches.
print(step.lower(*arguments).compile().as_text())
"""
    environment = os.environ | {"JAX_PLATFORMS": "cpu"}
    compiled = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)

    called, _, entry = compiled.partition("\nENTRY ")
    assert " while(" in entry and " all-reduce(" in entry
    assert not re.search(r" (all-reduce|all-gather|reduce-scatter|all-to-all)\(", called)


def needing_a_megabyte_an_example(layout):
    return jax.jit(jax.numpy.sum).lower(jax.ShapeDtypeStruct((layout.per_device, 10**6), "uint8"))


@pytest.mark.parametrize(
    ("megabytes", "most", "chosen"),
    [(None, None, 1), (1000, None, 12), (5.5, None, 4), (0.1, None, 1), (1000, 2, 2)],
)
def test_the_micro_batch_is_the_largest_that_fits(monkeypatch, megabytes, most, chosen):
    monkeypatch.setattr(devices, "memory_limit", lambda: megabytes and megabytes * 10**6)
    monkeypatch.setattr(
        devices, "memory_needed", lambda x: x.memory_analysis().argument_size_in_bytes
    )
    batching = Batching(12 * jax.device_count(), most, shards_weights=False)

    layout = batching.fitted(batching.layout(1), needing_a_megabyte_an_example)

    assert layout.per_device == chosen


def test_a_run_that_chooses_its_micro_batches_learns_and_scores_the_same(
    monkeypatch, trained, config, tmp_path
):
    monkeypatch.setattr(devices, "memory_limit", lambda: 10**10)
    sizes, put_batch = set(), Layout.put_batch
    monkeypatch.setattr(
        Layout, "put_batch", lambda self, x: sizes.add(self.micro_batch_size) or put_batch(self, x)
    )

    assert arr_jax.train(config, tmp_path) == results(trained)

    assert_same_log(tmp_path, trained, 1e-4)
    assert sizes == {6, 16}  # The whole batch, and evaluation's own.


def test_the_next_micro_batch_is_sent_before_the_last_is_read():
    mapped, taken = Mapped(lambda w, x: w * x, Batching(1, None, False), 1), []
    layout = mapped.layout(2.0, lambda: np.float32(0), 3)
    batches = (taken.append(i) or np.float32([i]) for i in range(3))

    assert [(x[0], len(taken)) for x in mapped(2.0, batches, layout)] == [(0, 2), (2, 3), (4, 3)]


@pytest.mark.parametrize(("batch", "idle"), [(8, 0), (16, 0), (4, 4), (9, 3)])
def test_devices_that_compute_only_padding_are_counted(batch, idle):
    mesh = jax.sharding.AbstractMesh((8,), ("data",))
    assert Batching(batch, None, False)._on(mesh, batch).idle_devices(batch) == idle


def test_a_failure_between_hosts_keeps_its_text(monkeypatch):
    error = RuntimeError("NCCL operation failed: unhandled system error")
    assert devices.explain(error) is None
    monkeypatch.setattr(jax.distributed, "is_initialized", lambda: True)
    assert str(error) in devices.explain(error)


def test_without_array_record_videos_are_read_directly(trained, cache, tmp_path):
    flags = *tiny_flags(cache), "--config.prepare.enabled=true", f"--workdir={tmp_path}"
    windows = """
import platform, sys
sys.modules["array_record"] = None
system, platform.system = platform.system, lambda: "Windows"
import grain
platform.system = system
"""
    status, output = finish(launch(*flags, prelude=windows))

    assert status == 0 and "Preparing" not in output, output
    assert_same_log(tmp_path, trained, 1e-4)
