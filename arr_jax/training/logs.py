"""What a run reports as it goes: `metrics.jsonl` and TensorBoard events."""

import json
from pathlib import Path

import optax
from tensorboardX import SummaryWriter

from arr_jax.training.checkpoints import Totals


class TrainingLog:
    def __init__(self, folder: Path, schedule: optax.Schedule, resumed_at: int) -> None:
        """Drops what an earlier attempt logged after the step that this one resumes at."""
        self._schedule = schedule
        self._file = (folder / "metrics.jsonl").open("a+b")
        self._file.seek(0)
        whole = [line for line in self._file if line.endswith(b"\n")]
        self._file.truncate(sum(len(x) for x in whole if json.loads(x)["step"] <= resumed_at))
        self._events = SummaryWriter(
            str(folder / "tensorboard"), purge_step=resumed_at + 1, flush_secs=10
        )

    def write(self, step: int, metrics: dict[str, float], totals: Totals) -> None:
        values = metrics | {"learning_rate": float(self._schedule(step - 1))}
        line = {"step": step, **values, "seconds": totals.seconds, "targets": totals.targets}
        self._file.write(json.dumps(line).encode() + b"\n")
        self._file.flush()
        for name, value in values.items():
            self._events.add_scalar(f"train/{name}", value, step)

    def close(self) -> None:
        self._file.close()
        self._events.close()
