"""A run's folder. docs/training.md describes its files."""

import contextlib
import dataclasses
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import filelock
from ml_collections import ConfigDict

from arr_jax.config import default_config, flatten, with_values
from arr_jax.data.footage import Footage
from arr_jax.data.segments import Vocabulary
from arr_jax.errors import UserError
from arr_jax.files import read_json, write_json
from arr_jax.training.checkpoints import Checkpoints

FORMAT_VERSION = 1


@dataclasses.dataclass(frozen=True)
class Provenance:
    """What a run started from, and what it learned from."""

    started_from: dict[str, str]  # For "encoder" and "decoder".
    data_digest: str  # Of the vocabulary and the training segments.
    videos: list[str]  # Those that it trains on.
    inherited_videos: list[str]  # Those behind its starting weights or its features.


class Pretraining:
    """The files of a run's pre-training."""

    def __init__(self, path: Path) -> None:
        self.checkpoints = Checkpoints(path)
        self.results = path / "results.json"  # It is written last.
        self.skipped = path / "skipped.json"
        self._seen = path / "videos.json"

    def figures(self) -> dict[str, Any] | None:
        """None until it has finished."""
        return read_json(self.results) if self.results.exists() else None

    def seen(self) -> list[Footage]:
        return [Footage(*video) for video in read_json(self._seen)["videos"]]

    def record(self, videos: Sequence[Footage]) -> None:
        """Stores what it trains on, which may not change once it has a checkpoint."""
        if self.checkpoints.exist():
            changed = {video.name for video in videos} ^ {video.name for video in self.seen()}
            if changed:
                raise UserError(
                    f"{self.checkpoints.root} began on other videos: {min(changed)} has come or "
                    "gone. Undo that, or use another --workdir."
                )
        write_json(self._seen, {"videos": videos})


class Workdir:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        if "://" in str(path):
            raise UserError(f"the workdir must be a local folder, not {path}.")
        self.path = Path(path).expanduser().absolute()
        self.checkpoints = Checkpoints(self.path)
        self.pretraining = Pretraining(self.path / "pretrain")
        self.results = self.path / "results.json"
        self._manifest = self.path / "run.json"

    def has_run(self) -> bool:
        """Whether it holds work to keep. A run that saved nothing can start again differently."""
        saved = self.checkpoints.exist() or self.pretraining.checkpoints.exist()
        return self._manifest.exists() and (self.results.exists() or saved)

    def require_ours(self) -> None:
        """Refuses a folder in which a run would overwrite files that no run wrote."""
        ours = {"config.json", "vocabulary.json", "checkpoints", "frozen", "tensorboard", "scores"}
        ours |= {"pretrain", "metrics.jsonl", self.results.name}
        if self._manifest.exists():
            self.provenance()  # Refuses another program's file, or a newer format.
        elif taken := sorted(name for name in ours if (self.path / name).exists()):
            raise UserError(
                f"{self.path} is not a run's folder, but has its own {taken[0]}. "
                "Choose another --workdir."
            )

    def require_checkpoint(self) -> None:
        if not (self._manifest.exists() and self.checkpoints.exist()):
            remedy = (
                "To start from its pre-trained decoder, give it as model.decoder.weights."
                if self.pretraining.results.exists()
                else "Train there first, or name a trained run's folder."
            )
            raise UserError(f"{self.path} has no checkpoint. {remedy}")

    @contextlib.contextmanager
    def lock(self) -> Iterator[None]:
        """Keeps other runs out. The system releases the lock if this process is killed."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            held = filelock.FileLock(self.path / ".lock").acquire(blocking=False)
        except filelock.Timeout:
            raise UserError(
                f"another run is using {self.path}. Choose another --workdir."
            ) from None
        except OSError as error:
            raise UserError(f"cannot write to the workdir {self.path}: {error.strerror}.") from None
        with held:
            yield

    def create(self, config: ConfigDict, vocabulary: Vocabulary, provenance: Provenance) -> None:
        manifest = {"format_version": FORMAT_VERSION} | dataclasses.asdict(provenance)
        write_json(self._manifest, manifest)
        write_json(self.path / "vocabulary.json", dataclasses.asdict(vocabulary))
        self.write_config(config)

    def write_config(self, config: ConfigDict) -> None:
        """Stores the config, with paths that hold from any current folder."""
        paths = {key: config[key] for key in ("data.annotations", "data.media", "data.cache")}
        absolute = {key: Path(path).expanduser().absolute() for key, path in paths.items() if path}
        write_json(self.path / "config.json", with_values(config, absolute).to_dict())

    def write_results(self, results: dict[str, Any]) -> None:
        """Stores the latest results, and a copy that evaluating another split leaves alone."""
        write_json(self.scores(results["split"]).with_suffix(".json"), results)
        write_json(self.results, results)

    def scores(self, split: str) -> Path:
        return self.path / "scores" / f"{split}.npz"

    def provenance(self) -> Provenance:
        manifest = read_json(self._manifest)
        version = manifest.pop("format_version", None)
        if version is None:
            raise UserError(f"{self._manifest} is not arr_jax's. Choose another --workdir.")
        if version > FORMAT_VERSION:
            raise UserError(
                f"{self.path} has format version {version}, and this arr_jax reads up to "
                f"{FORMAT_VERSION}. Upgrade arr_jax."
            )
        return Provenance(**manifest)

    def config(self) -> ConfigDict:
        self.provenance()  # A newer format's keys would be reported as unknown.
        return with_values(default_config(), flatten(read_json(self.path / "config.json")))

    def vocabulary(self) -> Vocabulary:
        stored = read_json(self.path / "vocabulary.json")
        return Vocabulary(**{field: tuple(names) for field, names in stored.items()})
