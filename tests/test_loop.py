"""The training loop's order of events, and reading in worker processes."""

import itertools
import signal
import subprocess
import sys
import threading

import jax
import numpy as np
import pytest

import arr_jax
from arr_jax import UserError
from arr_jax.data import background, pipeline
from arr_jax.data.packing import PackedWindows
from arr_jax.parallel import devices
from arr_jax.runs.checkpoints import Checkpoints
from arr_jax.runs.workdir import Workdir
from arr_jax.training import loop
from arr_jax.training.step import TrainState
from tests.helpers import assert_same_log, results, tiny_config, windows_of


class Recorder:
    """A step, a hook and a keeper that is due every third step. All note what they are asked."""

    def __init__(self, diverges_at=None):
        self.events, self._diverges_at = [], diverges_at

    def run(self, steps=5):
        def step(state, batch):
            number = state.step + 1
            self.events.append(f"send {number}")
            loss = np.nan if number == self._diverges_at else 1
            return state._replace(step=number), {"loss": loss, "targets": 2}

        self._steps, hooks = steps, [lambda now: self.events.append(f"hook {now.step}")]
        state, batches = TrainState(0, {}, ()), itertools.repeat(None)
        loop.run(step, state, batches, "train", steps, loop.Totals(), hooks, self)

    def is_due(self, step):
        return step % 3 == 0 or self.is_last(step)

    def validate(self, step, state):
        return {}

    def is_last(self, step):
        return step == self._steps

    def keep(self, progress, state, is_stopping):
        self.events.append(f"keep {state.step} of {progress.totals.targets}")


def test_a_step_is_sent_before_the_last_is_read_unless_its_weights_are_wanted():
    (recorder := Recorder()).run()

    assert ", ".join(recorder.events) == (
        "send 1, send 2, hook 1, send 3, hook 2, hook 3, keep 3 of 6, "
        "send 4, send 5, hook 4, hook 5, keep 5 of 10"
    )


@pytest.mark.parametrize("step", [2, 3])
def test_a_step_that_is_not_finite_is_never_kept(step):
    recorder = Recorder(diverges_at=step)
    with pytest.raises(UserError, match=f"not finite at step {step}"):
        recorder.run()
    assert not any(event.startswith("keep") for event in recorder.events)


def test_training_goes_on_during_a_save_which_holds_its_own_step(
    monkeypatch, trained, config, tmp_path
):
    went_on, save = threading.Event(), Checkpoints._add

    def late(self, step, *rest):
        assert went_on.wait(60)
        save(self, step, *rest)

    def hook(now):
        if now.step == 7:
            went_on.set()
            raise KeyboardInterrupt

    monkeypatch.setattr(Checkpoints, "_add", late)
    with pytest.raises(KeyboardInterrupt):
        arr_jax.train(config, tmp_path, hooks=[hook])

    assert Workdir(tmp_path).checkpoints.latest_step == 4
    assert arr_jax.train(config, tmp_path) == results(trained)
    assert_same_log(tmp_path, trained)


def test_worker_processes_give_the_batches_that_threads_give(monkeypatch, cache):
    windows = windows_of(tiny_config(cache, {"prepare.enabled": True}), training=True)

    def batches():
        return list(pipeline.training_batches(PackedWindows(windows, 8, 0), 4, range(2, 9), 0, 2))

    in_threads = batches()
    monkeypatch.setattr(background, "worker_count", lambda *_: 2)

    jax.tree.map(np.testing.assert_array_equal, batches(), in_threads)


@pytest.mark.parametrize(
    ("threads", "items", "size", "workers"),
    [(32, 10**5, 100, 8), (8, 10**5, 100, 0), (32, 10, 100, 0), (32, 10**5, 10**15, 0)],
)
def test_workers_serve_only_where_they_pay_and_have_room(
    monkeypatch, threads, items, size, workers
):
    monkeypatch.setattr(devices, "on_cpu", lambda: False)
    assert background.worker_count(threads, items, size, ahead=16) == workers


SCRIPT = """
import os, signal
from arr_jax.data.background import in_workers
from arr_jax.errors import UserError

def work(number):
    if number == 50:
        raise UserError("a bad video")
    return os.getpid()

print("began", flush=True)
results = in_workers(work, range(99), 1, 2)
os.kill(worker := next(results), signal.SIGTERM)
try:
    print(set(results))
except UserError as error:
    print(str(error).partition(chr(10))[0], flush=True)
next(alive := in_workers(work, range(40), 1, 2))
os.kill(os.getpid(), signal.SIGKILL)
"""


def test_workers_skip_the_script_outlive_signals_pass_errors_on_and_die_with_the_run(tmp_path):
    (script := tmp_path / "unguarded.py").write_text(SCRIPT)

    # This returns only once no worker holds the pipe.
    ended = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=200)

    assert ended.stdout == "began\na bad video\n", ended.stderr
    assert ended.returncode == -signal.SIGKILL
