"""Orbax checkpoints: the frozen weights once, and what trains at intervals."""

import contextlib
import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
from orbax.checkpoint import v1 as ocp

from arr_jax.errors import UserError
from arr_jax.models.params import Params
from arr_jax.training.step import TrainState

_KEPT = 2


@dataclasses.dataclass(frozen=True)
class Totals:
    """The work behind a checkpoint, over all of a run's restarts."""

    seconds: float = 0.0
    targets: int = 0


@dataclasses.dataclass(frozen=True)
class Checkpoints:
    root: Path

    @property
    def folder(self) -> Path:
        return self.root / "checkpoints"

    @property
    def frozen_folder(self) -> Path:
        return self.root / "frozen"

    def exist(self) -> bool:
        return bool(self._steps())

    @property
    def latest_step(self) -> int:
        return max(self._steps(), default=0)

    def save_frozen(self, frozen: Params) -> None:
        ocp.save(self.frozen_folder, frozen, overwrite=True)

    def save(self, state: TrainState, totals: Totals) -> None:
        """Returns once the checkpoint is whole on disk, and only then drops older ones."""
        parts = {"params": state.params, "optimizer": state.optimizer}
        keep = ocp.training.preservation_policies.LatestN(_KEPT)
        with ocp.training.Checkpointer(
            self.folder, preservation_policy=keep, cleanup_tmp_directories=True
        ) as checkpointer:
            checkpointer.save_checkpointables(
                int(state.step), parts, force=True, custom_metadata=dataclasses.asdict(totals)
            )

    def load_frozen(self, like: Params, sharding: jax.sharding.Sharding) -> Params:
        with _reading(self.frozen_folder):
            return ocp.load(self.frozen_folder, _placed(like, sharding))

    def load_trained(self, like: Params, sharding: jax.sharding.Sharding) -> Params:
        return self._load({"params": like}, sharding)["params"]

    def load_state(
        self, like: TrainState, sharding: jax.sharding.Sharding
    ) -> tuple[TrainState, Totals]:
        parts = self._load({"params": like.params, "optimizer": like.optimizer}, sharding)
        totals: Any = ocp.checkpointables_metadata(self._latest).custom_metadata
        step = jax.device_put(jax.numpy.int32(self.latest_step), sharding)
        return TrainState(step, **parts), Totals(**totals)

    @property
    def _latest(self) -> Path:
        return self.folder / str(self.latest_step)

    def _steps(self) -> list[int]:
        """Orbax gives a checkpoint its plain number only when it is complete."""
        return [int(path.name) for path in self.folder.glob("*") if path.name.isdecimal()]

    def _load(self, like: dict[str, Any], sharding: jax.sharding.Sharding) -> dict[str, Any]:
        with _reading(self._latest):
            return ocp.load_checkpointables(self._latest, _placed(like, sharding))


def _placed(tree: Any, sharding: jax.sharding.Sharding) -> Any:
    return jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding), tree)


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # Orbax and TensorStore raise many kinds, some with the cause inside.
        reason = str(error.__cause__ or error).strip().partition("\n")[0][:200]
        raise UserError(
            f"cannot load {path}: {reason}. Restore it from a copy or, if it is the newer of two "
            "checkpoints, move it away to go on from the older."
        ) from error
