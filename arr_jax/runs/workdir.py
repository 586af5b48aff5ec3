"""A run's folder. docs/training.md describes its files."""

import contextlib
import dataclasses
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import filelock

from arr_jax.config.defaults import Settings, footage_folders
from arr_jax.config.experiment import TimelineSpec
from arr_jax.config.parsing import as_document, from_document
from arr_jax.data.dataset import Dataset
from arr_jax.data.footage import Footage
from arr_jax.data.recordings import Past, recognise
from arr_jax.errors import UserError
from arr_jax.evaluation import Predictions, Results
from arr_jax.evaluation.calibration import Calibration
from arr_jax.evaluation.moments import Moments
from arr_jax.files import opening, read_json, write_json
from arr_jax.parallel import hosts
from arr_jax.runs.checkpoints import Checkpoints
from arr_jax.runs.provenance import FORMAT_VERSION, Provenance
from arr_jax.runs.recipe import Recipe
from arr_jax.runs.storage import Folder
from arr_jax.runs.weights import Weights
from arr_jax.vocabulary import Vocabulary


class Pretraining:
    """The files of a run's pre-training."""

    def __init__(self, folder: Folder) -> None:
        self._folder, self.checkpoints = folder, Checkpoints(folder, "pretrain")
        self.results = self.checkpoints.root / "results.json"  # It is written last.
        self.skipped = self.checkpoints.root / "skipped.json"
        self._seen = self.checkpoints.root / "videos.json"

    def write(self, path: Path, value: dict[str, Any]) -> None:
        self._folder.write(lambda: write_json(path, value))

    def metrics(self) -> dict[str, Any] | None:
        """The held-out errors and the counts of videos, or None until it has finished."""
        return read_json(self.results) if self.results.exists() else None

    def seen(self) -> list[Footage]:
        """The videos that the decoder was pre-trained on."""
        return [Footage(*video) for video in read_json(self._seen)["videos"]]

    def record(self, videos: Sequence[Footage]) -> None:
        """Stores the list of training videos, which may not change once there is a checkpoint."""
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
        self.adaptation = Checkpoints(self.folder, "adapt")
        self.pretraining = Pretraining(self.folder)
        self._stages = self.pretraining.checkpoints, self.adaptation, self.checkpoints
        self.results_file = self.path / "results.json"
        self.folds_file = self.path / "folds.json"
        self._calibration = self.path / "calibration.json"
        self._manifest = self.path / "run.json"

    def __str__(self) -> str:
        return self.folder.name

    @property
    def is_run(self) -> bool:
        """Whether a run was begun here. Nothing else decides that a path names a run."""
        return self._manifest.exists()

    @property
    def is_trained(self) -> bool:
        return self.is_run and self.checkpoints.exist()

    def kind(self) -> str | None:
        """The kind of run whose work is here. None if it saved none, and so may start afresh."""
        saved = any(stage.exist() for stage in self._stages)
        has_work = self.is_run and (saved or self.results_file.exists())
        return self.provenance().kind if has_work else None

    def within(self, name: str) -> "Workdir":
        return Workdir(f"{str(self).rstrip('/')}/{name}")

    def folds(self) -> list[str]:
        """The names of the runs that `--all-folds` began here."""
        return sorted(path.parent.name for path in self.path.glob(f"fold*/{self._manifest.name}"))

    def require_ours(self) -> None:
        """Refuses a folder in which a run would overwrite files that no run wrote."""
        ours = {"config.json", "vocabulary.json", "checkpoints", "frozen", "tensorboard", "scores"}
        ours |= {
            "pretrain",
            "adapt",
            "metrics.jsonl",
            self.results_file.name,
            self._calibration.name,
        }
        ours |= {"segments", "transitions.csv", "transitions.png", "timelines.png", "nodes.png"}
        if self.is_run:
            self.provenance()  # Refuses another program's file, or a newer format.
        elif taken := sorted(name for name in ours if (self.path / name).exists()):
            raise UserError(
                f"{self} is not a run's folder, but has its own {taken[0]}. "
                "Choose another --workdir."
            )

    def require_ours_for_folds(self) -> None:
        """Refuses a folder in which `--all-folds` would overwrite a file that it did not write."""
        if self.folds_file.exists() and not (
            self.folds() and b"headline" in opening(self.folds_file)
        ):
            raise UserError(f"{self} has its own {self.folds_file.name}. Choose another --workdir.")

    def require_trained(self, kind: str = "arr") -> None:
        self._require_kind(kind)
        if not self.is_trained:
            remedy = "Train there first, or name a trained run's folder."
            if self.pretraining.results.exists():
                remedy = "To start from its pre-trained decoder, give it as model.decoder.weights."
            raise UserError(f"{self} has no checkpoint. {remedy}")

    def require_recipe(self, recipe: Recipe, free: tuple[str, ...] = ()) -> None:
        """Refuses a recipe that is not this run's, apart from its `free` keys."""
        self._require_kind(recipe.kind)
        stored = self.recipe()
        if not stored.footage:  # Release 0.1 recorded none, but its folders may still be there.
            stored = stored.with_footage()
        has_trained = self.is_trained or self.adaptation.exist()
        self.require_unchanged(stored.differences(recipe, free, has_trained))

    def require_unchanged(self, changes: Sequence[str]) -> None:
        if changes:
            raise UserError(
                f"{self} holds a different run: {'; '.join(changes)}. Undo that, or train in "
                f"another --workdir. To build on this run there, set --config.init_from={self}."
            )

    @contextlib.contextmanager
    def lock(self) -> Iterator[None]:
        """Locks the folder against other runs. The system releases the lock after a kill."""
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

    @contextlib.contextmanager
    def holding(self, recipe: Recipe) -> Iterator[None]:
        """Locks the folder for a run of this recipe. It must be new, or hold the same run."""
        with self.lock():
            if self.kind():
                self.require_recipe(recipe, free=("alerts.",))  # They are fitted after training.
                self.write_settings(recipe.settings)
                for latest in [stage for stage in self._stages if stage.exist()][-1:]:
                    latest.set_aside_if_damaged()
            yield

    def create(self, recipe: Recipe, data: Dataset, start: Weights) -> None:
        """Records a run that is about to train from the weights `start`."""
        past = Provenance(
            format_version=1 if data.is_version_1 else FORMAT_VERSION,
            kind=recipe.kind,
            started_from=dict(start.origin),
            videos=sorted({segment.video for segment in data.training}),
            recordings=list(data.recordings.values()),
            inherited_videos=list(start.seen_videos),
            data_digest=recipe.data_digest,
            media=dict(recipe.media),
            footage=recipe.footage or (self.provenance().footage if self.kind() else ""),
        )
        vocabulary = dataclasses.asdict(data.vocabulary)
        self.write({"run.json": past.to_dict(), "vocabulary.json": vocabulary})
        self.write_settings(recipe.settings)

    def write_settings(self, settings: Settings) -> None:
        """Stores the config, with paths that hold from any folder, and without its hosts."""
        stored = {k: v for k, v in settings.items() if not k.startswith("distributed.")}
        for key in ("data.annotations", "data.media", "data.cache"):
            stored[key] = stored[key] and Path(stored[key]).expanduser().absolute()
        stored["pretrain.videos"] = footage_folders(settings)
        self.write({"config.json": as_document(stored)})

    def write_results(self, results: Results, predictions: Predictions) -> None:
        """Stores the latest results, and a copy that evaluating another split leaves alone."""
        self.folder.write(lambda: predictions.save(self.scores(results.split)))
        names = f"scores/{results.split}.json", self.results_file.name
        self.write(dict.fromkeys(names, results.to_dict()))

    def write_moments(self, split: str, moments: Moments) -> None:
        self.folder.write(lambda: moments.save(self.moments(split), self.vocabulary().actions))

    def write_calibration(self, calibration: Calibration) -> None:
        self.write({self._calibration.name: calibration.to_dict()})

    def write(self, documents: dict[str, dict[str, Any]]) -> None:
        def write() -> None:
            for name, document in documents.items():
                write_json(self.path / name, document)

        self.folder.write(write)

    def scores(self, split: str) -> Path:
        return self.path / "scores" / f"{split}.npz"

    def moments(self, split: str) -> Path:
        return self.scores(f"{split}_timeline")

    def calibration(self, timeline: TimelineSpec) -> Calibration:
        if self._calibration.exists():
            return Calibration(**read_json(self._calibration))
        return Calibration.none(timeline.horizons, timeline.alerts.horizon, "the run is unfinished")

    def provenance(self) -> Provenance:
        return Provenance.read(self._manifest)

    def settings(self) -> Settings:
        self.provenance()  # A newer format's keys would be reported as unknown.
        return from_document(read_json(self.path / "config.json"))

    def recipe(self) -> Recipe:
        past = self.provenance()
        return Recipe(self.settings(), past.kind, past.data_digest, past.media, past.footage)

    def past(self, goes_on: bool) -> Past:
        """What this run has settled about its data: for itself if it `goes_on`, or for an heir."""
        past, width = self.provenance(), self.settings()["model.encoder.width"]
        if goes_on:
            return Past(past.recordings, width, past.format_version == 1)
        # An heir also keeps in training what only an earlier run had.
        shared = recognise(past.inherited_videos, past.recordings).values()
        earlier = set(past.inherited_videos).difference(*shared)
        return Past([*past.recordings, *(x._replace(split="") for x in earlier)], width)

    def vocabulary(self) -> Vocabulary:
        stored = read_json(self.path / "vocabulary.json")
        return Vocabulary(**{field: tuple(names) for field, names in stored.items()})

    def results(self) -> Results | None:
        """The last evaluation of anticipation, if there was one."""
        stored = read_json(self.results_file) if self.results_file.exists() else {}
        return Results(**stored) if "split" in stored else None

    def restore(self) -> Weights:
        """The run's latest weights, with what they started from and have learned from."""
        past = self.provenance()
        return Weights(self.checkpoints.restore().params, past.started_from, past.seen)

    def _require_kind(self, kind: str) -> None:
        if self.kind() not in (kind, None):
            theirs = "subactions" if kind == "arr" else "train"
            raise UserError(f"{self} holds a run of {theirs}. Choose another --workdir.")
