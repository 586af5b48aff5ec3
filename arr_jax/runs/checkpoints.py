"""Orbax checkpoints: the frozen weights once, and what trains at intervals.

They hold whole arrays, whatever the devices, and come back as NumPy arrays.
"""

import functools
import json
import logging
import os
import re
import shutil
import zlib
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp

from arr_jax.errors import UserError
from arr_jax.files import read_json
from arr_jax.models import Params
from arr_jax.parallel import hosts
from arr_jax.runs.storage import COMMIT_FILE, Folder
from arr_jax.runs.weights import Weights

logger = logging.getLogger(__name__)

_KEPT = 2
_PARTS = ("params", "optimizer")


class Checkpoints:
    def __init__(self, home: Folder, stage: str = "") -> None:
        self.root, self._home = home.path / stage, home
        self._folder, self._frozen = self.root / "checkpoints", self.root / "frozen"
        self._writing: Future[None] | None = None

    def exist(self) -> bool:
        return bool(self._steps())

    @property
    def latest_step(self) -> int:
        return max(self._steps(), default=0)

    @property
    def kept_step(self) -> int | None:
        """The step whose weights a finished run kept, if it validated."""
        if not self.exist():
            return None
        return read_json(self._latest / COMMIT_FILE)["custom_metadata"]["totals"].get("kept_step")

    def has_finished(self, steps: int) -> bool:
        """Whether the run has made all its `steps`, or has stopped early."""
        return self.latest_step >= steps or self.kept_step is not None

    def save_frozen(self, frozen: Params) -> None:
        self._home.write(lambda: self._save(self._frozen, {"params": frozen}, {}))

    def save(self, step: int, params: Params, optimizer: Any, totals: dict[str, Any]) -> None:
        """Writes a checkpoint, which all hosts then see."""
        self.wait()
        self._home.write(lambda: self._add(step, params, optimizer, totals))

    def save_in_background(
        self, step: int, params: Params, optimizer: Any, totals: dict[str, Any]
    ) -> None:
        """Has the main host write a checkpoint in a thread. Other hosts do not fetch it."""
        self.wait()
        if hosts.is_main():
            writer = ThreadPoolExecutor(1, "checkpoint")
            add = functools.partial(self._add, step, params, optimizer, totals)
            self._writing = writer.submit(self._home.write_alone, add)
            writer.shutdown(wait=False)

    def wait(self) -> None:
        """Waits for any save in the background, and raises its failure."""
        writing, self._writing = self._writing, None
        if writing:
            writing.result()

    def restore(self) -> Weights:
        """The frozen weights and the last checkpoint's. All stored weights come back this way."""
        frozen, trained = (_load(path, "params")[0] for path in (self._frozen, self._latest))
        return Weights(frozen | trained)

    def optimizer_state(self, like: Any) -> tuple[Any, dict[str, Any]]:
        """The last checkpoint's optimiser state, and the totals that were saved with it."""
        return _load(self._latest, "optimizer", like)

    def set_aside_if_damaged(self) -> None:
        """Renames the newest checkpoint if it is damaged and the one before it is not."""

        def check() -> None:
            *_, older, newest = (self._folder / str(step) for step in self._steps())
            try:
                for part in _PARTS:
                    _load(newest, part)
            except UserError:
                for part in _PARTS:
                    _load(older, part)
                aside = newest.with_name(f"damaged-{newest.name}")
                shutil.rmtree(aside, ignore_errors=True)
                newest.rename(aside)
                logger.warning("Checkpoint %s is damaged, and is now %s.", newest.name, aside)

        if len(self._steps()) > 1:
            self._home.write(check)

    @property
    def _latest(self) -> Path:
        return self._folder / str(self.latest_step)

    def _steps(self) -> list[int]:
        whole = (path.parent.name for path in self._folder.glob(f"*/{COMMIT_FILE}"))
        return sorted(int(name) for name in whole if name.isdecimal())

    def _add(self, step: int, params: Params, optimizer: Any, totals: dict[str, Any]) -> None:
        """Writes a checkpoint, and drops older ones only once it is whole on disk."""
        self._save(self._folder / str(step), {"params": params, "optimizer": optimizer}, totals)
        kept = set(map(str, self._steps()[-_KEPT:]))
        for path in self._folder.glob("[0-9]*"):  # This includes any that a kill cut short.
            if path.name not in kept:
                (path / COMMIT_FILE).unlink(missing_ok=True)
                shutil.rmtree(path)

    def _save(self, path: Path, parts: dict[str, Any], totals: dict[str, Any]) -> None:
        parts = jax.device_get(parts)
        notes = {"totals": totals, "checksums": {k: _checksum(v) for k, v in parts.items()}}
        try:
            items: dict[str, Any] = {name: ocp.args.StandardSave(x) for name, x in parts.items()}
            with _checkpointer() as orbax:
                orbax.save(path, ocp.args.Composite(**items), force=True, custom_metadata=notes)
        except Exception as error:  # Orbax and TensorStore raise many kinds.
            for unfinished in path.parent.glob(f"{path.name}.orbax*"):
                shutil.rmtree(unfinished, ignore_errors=True)
            safe = f" Checkpoint {self.latest_step} is unharmed." if self.exist() else ""
            raise UserError(
                f"cannot save {path}: {_reason(error)}.{safe} Make room, and run this again."
            ) from error


def _load(path: Path, part: str, like: Any = None) -> tuple[Any, dict[str, Any]]:
    """One part of a checkpoint, verified against its checksum, and the checkpoint's totals."""
    try:
        notes = json.loads((path / COMMIT_FILE).read_bytes())["custom_metadata"]
        empty = jax.tree.map(lambda x: np.empty(x.shape, x.dtype), like)
        items: dict[str, Any] = {part: ocp.args.StandardRestore(empty)}
        with _checkpointer() as orbax:
            values = orbax.restore(path, ocp.args.Composite(**items))[part]
        if _checksum(values) != notes["checksums"][part]:
            raise ValueError("its values are not those that were saved")
    except Exception as error:
        raise UserError(
            f"cannot load {path}: {_reason(error)}. Restore it from a copy or, if there is an "
            "earlier checkpoint, run train again to go on from that."
        ) from error
    return values, notes["totals"]


def _checksum(tree: Any) -> int:
    arrays = map(np.ascontiguousarray, jax.tree.leaves(tree))
    return sum(zlib.crc32(array.view(np.uint8).data) for array in arrays)


def _reason(error: Exception) -> str:
    reason = str(error.__cause__ or error).strip().partition("\n")[0]
    code = re.search(r"os_error_code='(\d+)'", reason)
    return os.strerror(int(code[1])) if code else reason[:200].rstrip(".")


def _checkpointer() -> ocp.Checkpointer:
    """A checkpointer for this host alone. Orbax's `v1` saves always wait for all hosts."""
    host = ocp.multihost.process_index()
    alone = ocp.options.MultiprocessingOptions(primary_host=host, active_processes={host})
    parts = {name: ocp.StandardCheckpointHandler(multiprocessing_options=alone) for name in _PARTS}
    registry = ocp.handlers.create_default_handler_registry(**parts)
    options = ocp.CompositeOptions(multiprocessing_options=alone)
    handler = ocp.CompositeCheckpointHandler(handler_registry=registry, composite_options=options)
    return ocp.Checkpointer(handler, multiprocessing_options=alone)
