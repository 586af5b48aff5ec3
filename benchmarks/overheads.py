"""What the host adds to a fast device's steps: the loop, a save, and reading on more cores.

python -m benchmarks.overheads
"""

import contextlib
import itertools
import os
import tempfile
import time
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import jax
import numpy as np
import optax

import arr_jax
from arr_jax.commands.setup import open_data
from arr_jax.config.parsing import with_values
from arr_jax.config.resolve import resolve
from arr_jax.data import pipeline
from arr_jax.data.windows import Windows
from arr_jax.parallel.layout import Layout
from arr_jax.runs import Workdir
from arr_jax.runs.keeping import Keeper
from arr_jax.stages.prepare import prepare
from arr_jax.training import loop
from arr_jax.training.logs import TrainingLog
from arr_jax.training.step import TrainState
from benchmarks import memory, speed

_STEP_SECONDS, _STEPS, _TURNS = 0.01, 500, 5


class Coming:
    """Stands in for an array that a device has yet to compute."""

    def __init__(self, work: Future[None]) -> None:
        self._work = work

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        self._work.result()
        return np.ones(())


def loop_overhead(folder: Path) -> float:
    """The share that the loop adds to steps of 10 ms, with every step logged."""
    layout, rates, busy = Layout.single(), np.zeros(_STEPS), []
    keeper = Keeper(Workdir(folder).checkpoints, layout, {}, _STEPS, every=_STEPS)
    state, totals = keeper.resume({"weight": np.zeros(1)}, optax.adam(1))

    def compute() -> None:
        began = time.perf_counter()
        time.sleep(_STEP_SECONDS)
        busy.append((began, time.perf_counter()))

    def step(state: TrainState, batch: Any) -> tuple[TrainState, Any]:
        return state, dict.fromkeys(("loss", "targets"), Coming(device.submit(compute)))

    batches = map(layout.put_batch, itertools.repeat(np.zeros((1, 8, 768), np.float32)))
    with (
        ThreadPoolExecutor(1) as device,
        contextlib.closing(TrainingLog(folder, rates, 1, 0)) as log,
    ):
        loop.run(step, state, batches, "train", _STEPS, totals, [log], keeper)
    return (busy[-1][1] - busy[0][0]) / np.diff(busy).sum() - 1


def stalls(folder: Path) -> list[tuple[float, float]]:
    """For saves of the paper's model: the seconds that each holds the loop, and takes in all."""
    _, (shapes, *_) = memory.abstract_step(arr_jax.load_config("ek100"))
    rng = np.random.default_rng(0)
    state = jax.tree.map(lambda x: rng.standard_normal(x.shape, np.float32).astype(x.dtype), shapes)
    state, checkpoints = jax.block_until_ready(jax.device_put(state)), Workdir(folder).checkpoints
    keeper, seconds = Keeper(checkpoints, Layout.single(), {}, steps=9, every=1), []
    for step in range(1, 4):
        began = time.perf_counter()
        keeper.keep(loop.Progress("train", step, False, {}, loop.Totals()), state, False)
        held = time.perf_counter() - began
        checkpoints.wait()
        seconds.append((held, time.perf_counter() - began))
    return seconds


def windows_a_second(folder: str, cores: int) -> float:
    """The paper's training windows, from prepared frames."""
    data = {"data.format": "framewise", "data.fps": 1, "data.annotations": folder}
    data |= {"data.media": folder, "data.cache": Path(folder, "cache"), "data.threads": cores}
    experiment = resolve(with_values(arr_jax.load_config("ek100"), data))
    windows = Windows(open_data(experiment), experiment.labelling, training=True)
    windows = windows.reading(prepare(windows.input))
    batches = pipeline.training_batches(windows, 8, range(60), 0, cores)
    marks = [time.perf_counter() for _ in batches]
    return 8 * (len(marks) - 11) / (marks[-1] - marks[10])


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        print(f"The loop adds {loop_overhead(Path(folder)):.1%} to steps of 10 ms.")
    with tempfile.TemporaryDirectory() as folder:
        for held, whole in stalls(Path(folder)):
            print(f"A save holds the loop for {held:.2f} s, of {whole:.2f} s.")
    with tempfile.TemporaryDirectory() as folder:
        speed.write_dataset(Path(folder), targets=1)
        allowed = sorted(os.sched_getaffinity(0))
        rates: dict[int, list[float]] = {1: [], 2: []}
        for cores in [*rates] * _TURNS:
            pin = f"import os; os.sched_setaffinity(0, {allowed[:cores]})"
            call = f"from benchmarks.overheads import *; print(windows_a_second{folder, cores})"
            rates[cores].append(float(speed.python("-c", f"{pin}; {call}")[0].splitlines()[-1]))
    for cores, each in rates.items():
        spread = f"{np.median(each):.0f} windows a second ({min(each):.0f} to {max(each):.0f})"
        print(f"Reading with {cores} of the cores: {spread}.")


if __name__ == "__main__":
    main()
