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
from arr_jax.errors import UserError
from arr_jax.evaluation.predictions import Predictions
from arr_jax.files import read_json, write_json
from arr_jax.parallel import hosts
from arr_jax.storage import Folder
from arr_jax.training.checkpoints import Checkpoints
from arr_jax.vocabulary import Vocabulary

FORMAT_VERSION = 1


@dataclasses.dataclass(frozen=True)
class Provenance:
    """What a run started from, and what it learned from."""

    started_from: dict[str, str]  # For "encoder" and "decoder".
    data_digest: str  # Of the vocabulary and the training segments.
    videos: list[str]  # Those that it trains on.
    inherited_videos: list[str]  # Those behind its starting weights or its features.
    kind: str = "arr"  # Or "nam", for a run of `subactions`.

    @property
    def seen_videos(self) -> list[str]:
        return sorted({*self.videos, *self.inherited_videos})


class Pretraining:
    """The files of a run's pre-training."""

    def __init__(self, folder: Folder) -> None:
        self._folder, self.checkpoints = folder, Checkpoints(folder, "pretrain")
        self.results = self.checkpoints.root / "results.json"  # It is written last.
        self.skipped = self.checkpoints.root / "skipped.json"
        self._seen = self.checkpoints.root / "videos.json"

    def write(self, path: Path, value: dict[str, Any]) -> None:
        self._folder.write(lambda: write_json(path, value))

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
        self.write(self._seen, {"videos": videos})


class Workdir:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.folder = Folder(str(path))
        self.path = self.folder.path
        self.checkpoints = Checkpoints(self.folder)
        self.pretraining = Pretraining(self.folder)
        self.results = self.path / "results.json"
        self._manifest = self.path / "run.json"

    def __str__(self) -> str:
        return self.folder.name

    def has_run(self) -> bool:
        """Whether it holds work to keep. A run that saved nothing can start again differently."""
        saved = self.checkpoints.exist() or self.pretraining.checkpoints.exist()
        return self._manifest.exists() and (self.results.exists() or saved)

    def require_ours(self) -> None:
        """Refuses a folder in which a run would overwrite files that no run wrote."""
        ours = {"config.json", "vocabulary.json", "checkpoints", "frozen", "tensorboard", "scores"}
        ours |= {"pretrain", "metrics.jsonl", self.results.name}
        ours |= {"segments", "transitions.csv", "transitions.png", "timelines.png", "nodes.png"}
        if self._manifest.exists():
            self.provenance()  # Refuses another program's file, or a newer format.
        elif taken := sorted(name for name in ours if (self.path / name).exists()):
            raise UserError(
                f"{self} is not a run's folder, but has its own {taken[0]}. "
                "Choose another --workdir."
            )

    def within(self, name: str) -> "Workdir":
        return Workdir(f"{str(self).rstrip('/')}/{name}")

    def kind(self) -> str | None:
        return self.provenance().kind if self.has_run() else None

    def require_kind(self, kind: str) -> None:
        if self.kind() not in (kind, None):
            theirs = "subactions" if kind == "arr" else "train"
            raise UserError(f"{self} holds a run of {theirs}. Choose another --workdir.")

    def require_checkpoint(self, kind: str = "arr") -> None:
        self.require_kind(kind)
        if not (self._manifest.exists() and self.checkpoints.exist()):
            remedy = (
                "To start from its pre-trained decoder, give it as model.decoder.weights."
                if self.pretraining.results.exists()
                else "Train there first, or name a trained run's folder."
            )
            raise UserError(f"{self} has no checkpoint. {remedy}")

    @contextlib.contextmanager
    def lock(self) -> Iterator[None]:
        """Keeps other runs out. The system releases the lock if this process is killed."""
        if not hosts.is_main():
            hosts.barrier()
            yield
            return
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            held = filelock.FileLock(self.path / ".lock").acquire(blocking=False)
        except filelock.Timeout:
            raise UserError(f"another run is using {self}. Choose another --workdir.") from None
        except OSError as error:
            raise UserError(f"cannot write to the workdir {self}: {error.strerror}.") from None
        with held:
            self.folder.claim()
            hosts.barrier()
            yield

    def create(self, config: ConfigDict, vocabulary: Vocabulary, provenance: Provenance) -> None:
        manifest = {"format_version": FORMAT_VERSION} | dataclasses.asdict(provenance)
        self.write({"run.json": manifest, "vocabulary.json": dataclasses.asdict(vocabulary)})
        self.write_config(config)

    def write_config(self, config: ConfigDict) -> None:
        """Stores the config, with paths that hold from any folder, and without its hosts."""
        paths = {key: config[key] for key in ("data.annotations", "data.media", "data.cache")}
        absolute = {key: Path(path).expanduser().absolute() for key, path in paths.items() if path}
        folders = [Path(path).expanduser().absolute() for path in config.pretrain.videos]
        alone = flatten(default_config().distributed, "distributed.")
        stored = with_values(config, absolute | alone | {"pretrain.videos": folders})
        self.write({"config.json": stored.to_dict()})

    def write_results(self, results: dict[str, Any], predictions: Predictions) -> None:
        """Stores the latest results, and a copy that evaluating another split leaves alone."""
        self.folder.write(lambda: predictions.save(self.scores(results["split"])))
        self.write({f"scores/{results['split']}.json": results, self.results.name: results})

    def write(self, documents: dict[str, dict[str, Any]]) -> None:
        def write() -> None:
            for name, document in documents.items():
                write_json(self.path / name, document)

        self.folder.write(write)

    def scores(self, split: str) -> Path:
        return self.path / "scores" / f"{split}.npz"

    def provenance(self) -> Provenance:
        manifest = read_json(self._manifest)
        version = manifest.pop("format_version", None)
        if version is None:
            raise UserError(f"{self._manifest} is not arr_jax's. Choose another --workdir.")
        if version > FORMAT_VERSION:
            raise UserError(
                f"{self} has format version {version}, and this arr_jax reads up to "
                f"{FORMAT_VERSION}. Upgrade arr_jax."
            )
        return Provenance(**manifest)

    def config(self) -> ConfigDict:
        self.provenance()  # A newer format's keys would be reported as unknown.
        return with_values(default_config(), flatten(read_json(self.path / "config.json")))

    def vocabulary(self) -> Vocabulary:
        stored = read_json(self.path / "vocabulary.json")
        return Vocabulary(**{field: tuple(names) for field, names in stored.items()})
