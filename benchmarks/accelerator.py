"""Checks a machine, and then times training on it beside PyTorch. It needs no data or network.

python -m benchmarks.accelerator accelerator.json

Each part is a process of its own, so one that fails or crashes does not stop the others.
`--small` runs the checks on a tiny model, and times nothing.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import jax
import numpy as np

import arr_jax
from arr_jax.config.parsing import with_values
from arr_jax.config.resolve import resolve
from arr_jax.models import Params, abstract, build_encoder, compress, get_params, with_params
from arr_jax.parallel import devices
from benchmarks import speed
from benchmarks.memory import EK100_ACTIONS

type Findings = dict[str, Any]

_TINY_RUN = {"data.demo_videos": 3, "pretrain.steps": 0, "train.steps": 8, "train.log_every": 1}
_TINY_RUN |= {"train.checkpoint_every": 2, "model.decoder.dropout": 0.1, "model.dtype": "auto"}
_KILLED = """
import os, sys, time, arr_jax
from benchmarks.accelerator import tiny_run
def kill(now):
    if now.step == 5:
        time.sleep(2)  # The last checkpoint is written in the background.
        os._exit(9)
arr_jax.train(tiny_run(sys.argv[1]), sys.argv[2], hooks=[kill])
"""
_BATCH, _STEPS = 8, 8


def tiny_run(folder: str) -> Any:
    return with_values(arr_jax.load_config("demo_paper"), _TINY_RUN | {"data.cache": folder})


def encoded(small: bool, device: jax.Device, dtype: str, int8: bool = False) -> list[np.ndarray]:
    """A random encoder's features of two random clips, and the gradient of its adapters."""
    changes = {"model.encoder.trains": "adapters", "model.encoder.int8": int8}
    config = with_values(arr_jax.load_config("demo_paper" if small else "ek100"), changes)
    sizes, rng = resolve(config).input.encoder, np.random.default_rng(0)
    encoder = abstract(build_encoder, sizes, dtype)
    params = {
        name: name.endswith("scale") + 0.02 * rng.standard_normal(x.shape, np.float32)
        for name, x in sorted(get_params(encoder).items())
    }
    adapters = {name: params.pop(name) for name in list(params) if "adapter" in name}
    clips = rng.integers(256, size=(2, sizes.num_frames, *[sizes.image_size] * 2, 3), dtype="uint8")
    direction = rng.standard_normal(sizes.width, np.float32)

    def loss(adapters: Params, frozen: Params, clips: jax.Array) -> tuple[jax.Array, jax.Array]:
        features = with_params(encoder, adapters | frozen).encode(clips)
        return (features @ direction).sum(), features

    inputs = jax.device_put((adapters, compress(encoder, params), clips), device)
    gradient, features = devices.jit(jax.grad(loss, has_aux=True))(*inputs)
    return [np.ravel(features), np.concatenate(list(map(np.ravel, jax.tree.leaves(gradient))))]


def parity(small: bool) -> Findings:
    """Relative errors in each precision, against float32 on the CPU."""
    exact, here, errors = encoded(small, jax.devices("cpu")[0], "float32"), jax.devices()[0], {}
    limits = {"float32": 1e-4, "bfloat16": 0.05, "int8": 0.1}
    for name, limit in limits.items():
        ours = encoded(small, here, name.replace("int8", "bfloat16"), int8=name == "int8")
        pairs = zip(("features", "gradient"), ours, exact, strict=True)
        own = {k: float(np.linalg.norm(x - y) / np.linalg.norm(y)) for k, x, y in pairs}
        errors[name] = own | {"limit": limit, "passed": all(x < limit for x in own.values())}
    passed = all(x["passed"] for x in errors.values())
    return {"device": here.device_kind, "devices": jax.device_count(), **errors, "passed": passed}


def training(small: bool) -> Findings:
    """Trains a tiny model whole, and again with a kill and a resume. Then runs its export."""
    with tempfile.TemporaryDirectory() as folder:
        whole, broken, archive = (Path(folder, x) for x in ("whole", "broken", "model.zip"))
        status = subprocess.run([sys.executable, "-c", _KILLED, folder, broken]).returncode
        resumed: list[int] = []
        arr_jax.train(tiny_run(folder), broken, hooks=[lambda now: resumed.append(now.step)])
        arr_jax.train(tiny_run(folder), whole)
        logs = ((run / "metrics.jsonl").read_text().splitlines() for run in (whole, broken))
        losses, again = ([json.loads(line)["loss"] for line in log] for log in logs)

        arr_jax.export(whole, archive)
        exported = jax.export.deserialize(
            bytearray(zipfile.Path(archive, "encode.jax").read_bytes())
        )
        clip = np.random.default_rng(0).integers(
            256, size=exported.in_avals[0].shape, dtype="uint8"
        )
        ours = arr_jax.load(whole).encode(clip)
        error = float(np.linalg.norm(exported.call(clip) - ours) / np.linalg.norm(ours))
    is_exact = status == 9 and resumed[0] == 5 and losses == again
    return {"resumes_exactly": is_exact, "export_error": error, "passed": is_exact and error < 0.02}


def our_speed(small: bool) -> Findings:
    """The real `ek100` command in bfloat16, with its own micro-batch, on generated videos."""
    flags = argparse.Namespace(steps=_STEPS, batch=_BATCH, at_once=None)
    with tempfile.TemporaryDirectory() as folder:
        speed.write_dataset(Path(folder), targets=64)
        rates, scored, _ = speed.ours("ek100", Path(folder), flags)
    return {"training": statistics.median(rates), "evaluation": scored, "passed": True}


def pytorch_speed(small: bool) -> Findings:
    """Compiled PyTorch's training, and the rate at which our arithmetic would saturate it."""
    seconds, _ = speed.baseline(
        f"seconds_a_step{True, True, _BATCH, _BATCH, _STEPS, EK100_ACTIONS}"
    )
    (most, flop), _ = speed.baseline("[matrix_rate(), flop()]")
    return {"training": _BATCH / statistics.median(seconds), "limit": most / flop, "passed": True}


def run_apart(part: Callable[[bool], Findings], small: bool) -> Findings:
    call = f"from benchmarks.accelerator import *; print(json.dumps({part.__name__}({small})))"
    shares_gpu = os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    began = time.monotonic()
    ended = subprocess.run(
        [sys.executable, "-c", call], env=shares_gpu, capture_output=True, text=True
    )
    if ended.returncode:
        found = {"passed": False, "status": ended.returncode, "error": ended.stderr[-3000:]}
    else:
        found = json.loads(ended.stdout.splitlines()[-1])
    print(f"{part.__name__}: {found}", flush=True)
    return found | {"seconds": round(time.monotonic() - began)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--small", action="store_true")
    flags = parser.parse_args()
    report: Findings = {"python": sys.version.split()[0], "jax": jax.__version__}
    checks = parity, training
    with ThreadPoolExecutor() as pool:  # They mostly compile, which takes one core each.
        found = pool.map(lambda part: run_apart(part, flags.small), checks)
        parts = {part.__name__: x for part, x in zip(checks, found, strict=True)}
    for part in () if flags.small else (our_speed, pytorch_speed):
        flags.output.write_text(json.dumps(report | parts, indent=2))
        parts[part.__name__] = run_apart(part, flags.small)
    flags.output.write_text(json.dumps(report | parts, indent=2))
    sys.exit(not all(part["passed"] for part in parts.values()))


if __name__ == "__main__":
    main()
