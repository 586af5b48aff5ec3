"""What a run reports as it goes: `metrics.jsonl` and TensorBoard events."""

import json
import time
from pathlib import Path

import numpy as np
from jaxtyping import Float
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.event_file_writer import EventFileWriter

from arr_jax.training.loop import Progress
from arr_jax.training.validation import CRITERION


class TrainingLog:
    """A hook that logs `every` so many steps, each validation, and the last step."""

    def __init__(
        self, folder: Path, rates: Float[np.ndarray, " steps"], every: int, resumed_at: int
    ) -> None:
        """Opens the logs, and drops any steps after `resumed_at` that an earlier attempt wrote."""
        self._rates, self._every = rates, every
        self._file = (folder / "metrics.jsonl").open("a+b")
        self._file.seek(0)
        whole = [line for line in self._file if line.endswith(b"\n")]
        self._file.truncate(sum(len(x) for x in whole if json.loads(x)["step"] <= resumed_at))
        self._events = EventFileWriter(str(folder / "tensorboard"), flush_secs=10)
        self._add_event(resumed_at + 1, session_log=SessionLog(status=SessionLog.START))

    def __call__(self, progress: Progress) -> None:
        step = progress.step
        if step % self._every and not (progress.is_last or CRITERION in progress.metrics):
            return
        values = progress.metrics | {"learning_rate": float(self._rates[step - 1])}
        line = {"step": step, **values, **progress.totals._asdict()}
        self._file.write(json.dumps(line).encode() + b"\n")
        self._file.flush()
        scalars = [Summary.Value(tag=_tag(k), simple_value=v) for k, v in values.items()]
        self._add_event(step, summary=Summary(value=scalars))

    def _add_event(self, step: int, **content: object) -> None:
        self._events.add_event(Event(wall_time=time.time(), step=step, **content))

    def close(self) -> None:
        self._file.close()
        self._events.close()


def _tag(metric: str) -> str:
    is_validation = metric.startswith("validation_")
    return metric.replace("_", "/", 1) if is_validation else f"train/{metric}"
