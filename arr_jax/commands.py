"""The commands, as functions."""

import contextlib
import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from arr_jax import build, loading, stages, weights
from arr_jax.config import default_config, flatten, pretrains, reads_pixels, with_values
from arr_jax.config_checks import EVALUATION_KEYS, INCIDENTAL_KEYS, check_config
from arr_jax.data.dataset import Dataset
from arr_jax.data.preparation import link_dataset
from arr_jax.errors import UserError, raise_problems
from arr_jax.evaluation import bootstrap, submission
from arr_jax.evaluation.predictions import Predictions
from arr_jax.extraction import Extractor
from arr_jax.files import read_json
from arr_jax.parallel import devices, hosts
from arr_jax.vocabulary import Vocabulary
from arr_jax.workdir import Workdir

logger = logging.getLogger(__name__)

PathLike = str | os.PathLike[str]


def check(config: ConfigDict) -> dict[str, Any]:
    """Reads the annotations and verifies the media. Returns their counts."""
    _, data = _open(config)
    splits = {
        split: {"videos": len({s.video for s in segments}), "targets": len(data.targets(segments))}
        for split, segments in data.splits.items()
    }
    return {"classes": len(data.vocabulary.actions), "splits": splits}


def prepare(config: ConfigDict, shard: int = 1, shards: int = 1) -> Path | None:
    """Stores the videos' frames in `data.cache`, or those of one of several equal `shards`.

    Returns the folder of the whole TFDS dataset, unless only a shard of it was prepared.
    """
    config = checked(config)
    if config.data.input != "video" or not config.prepare.enabled:
        raise UserError(
            "this config would not read prepared frames. "
            "They need data.input=video and prepare.enabled=true."
        )
    if not 1 <= shard <= shards:
        raise UserError(f"there is no shard {shard} of {shards}. Shards count from 1.")
    data = loading.prepared(config, loading.dataset(config, slice(shard - 1, None, shards)))
    return link_dataset(data.videos.values(), loading.frame_store(config)) if shards == 1 else None


def pretrain(config: ConfigDict, workdir: PathLike) -> dict[str, Any]:
    """Pre-trains the decoder, or resumes. Returns what `results.json` holds under `pretrain`.

    With `pretrain.videos`, it needs no annotations.
    """
    config, run = checked(config), Workdir(workdir)
    if not pretrains(config):
        raise UserError(
            "this config does not pre-train. That needs pretrain.steps above 0, input other than "
            "labels, and neither model.decoder.weights nor init_from."
        )
    run.require_ours()
    if loading.unlabelled_folders(config) and not loading.has_annotations(config):
        data = Dataset(Vocabulary(()), {"train": [], "val": []}, {})
    else:
        config, data = _open(config)
    with continuing(config, run, data):
        if not run.pretraining.figures():
            used = {segment.video for segment in build.training_segments(config, data)}
            stages.pretrain(config, run, loading.prepared(config, data, only=used))
        figures = read_json(run.pretraining.results)
        if not run.results.exists():
            run.write({run.results.name: {"pretrain": figures}})
        return figures


def train(config: ConfigDict, workdir: PathLike, output: PathLike | None = None) -> dict[str, Any]:
    """Checks and prepares the data, pre-trains, trains and evaluates. Run again, it resumes.

    Returns what `results.json` holds. `output` names a zip file for an EK100 submission.
    """
    return _train(checked(config), Workdir(workdir), output)[0]


def train_folds(config: ConfigDict, workdir: PathLike) -> dict[str, Any]:
    """Trains each of the dataset's folds under `workdir`. Returns what `folds.json` holds."""
    config, root = checked(config), Workdir(workdir)
    folds = loading.annotations(config).folds
    if not folds:
        raise UserError("these annotations have no folds. Leave out --all-folds.")
    results, outcomes = {}, []
    for fold in folds:
        logger.info("Fold %d of %d.", fold, len(folds))
        run = root.within(f"fold{fold}")
        results[str(fold)], predictions = _train(with_values(config, {"data.fold": fold}), run)
        outcomes.append(predictions.outcomes())
    headline = bootstrap.headline(config.evaluation.headline, outcomes)
    overall = {"headline": headline, "folds": results}
    with root.lock():
        root.write({"folds.json": overall})
    return overall


def evaluate(
    workdir: PathLike, changes: Mapping[str, Any] | None = None, output: PathLike | None = None
) -> dict[str, Any]:
    """Scores a run's last checkpoint. `changes` sets keys such as `data.eval_split`."""
    _join_hosts(changes or {})
    run = Workdir(workdir)
    run.require_checkpoint()
    with run.lock():
        config, data = _open(with_values(run.config(), changes or {}), output)
        stages.require_same_run(run, config, data, INCIDENTAL_KEYS | EVALUATION_KEYS)
        scored = {target.video for target in build.evaluation_windows(config, data).targets}
        return _score(config, run, loading.prepared(config, data, only=scored), output)[0]


def extract(
    source: ConfigDict | PathLike, output: PathLike, changes: Mapping[str, Any] | None = None
) -> None:
    """Writes every video's features, in a form that `data.input=features` reads.

    The encoder is the one that a config starts from, or the one that a workdir's run ended with.
    """
    if not isinstance(source, ConfigDict):
        _join_hosts(changes or {})
        run = Workdir(source)
        run.require_checkpoint()
        source = with_values(run.config(), {"init_from": str(run)})
    config = checked(with_values(source, changes or {}))
    if not reads_pixels(config):
        raise UserError(f"extract encodes videos or frames, but data.input is {config.data.input}.")
    data = loading.dataset(config)
    Extractor.of(config, weights.starting_encoder(config, data)).export(
        data, Path(output).expanduser()
    )


def stored_config(
    workdir: PathLike, changes: Mapping[str, Any] | None = None, all_folds: bool = False
) -> ConfigDict:
    """The config that a run stored, with any `changes`. Given it, `train` goes on with the run."""
    _join_hosts(changes or {})
    run = Workdir(workdir)
    folds = sorted(path.parent.name for path in run.path.glob("fold*/run.json"))
    run = run.within(folds[0]) if folds and all_folds else run
    if not (run.path / "run.json").exists() or (all_folds and not folds):
        remedy = "To go on with its folds, add --all-folds." if folds else "Give a --config."
        raise UserError(f"{run} holds no {'folds' if all_folds else 'run'}. {remedy}")
    return with_values(run.config(), changes or {})


def as_list(given: PathLike | Sequence[PathLike]) -> list[PathLike]:
    return [given] if isinstance(given, str | os.PathLike) else list(given)


def paths(given: PathLike | Sequence[PathLike]) -> list[Path]:
    return [Path(x).expanduser() for x in as_list(given)]


def _train(
    config: ConfigDict, run: Workdir, output: PathLike | None = None
) -> tuple[dict[str, Any], Predictions]:
    run.require_ours()
    config, data = _open(config, output)
    steps = build.plan(
        config, "train", build.examples(config, build.training_windows(config, data)).count
    ).steps
    build.evaluation_windows(config, data)  # An empty split is refused now, not after training.
    if pretrains(config) and not run.pretraining.figures():
        loading.unlabelled_folders(config)  # And so is a missing folder.
    with continuing(config, run, data):
        data = loading.prepared(config, data)
        if run.checkpoints.latest_step < steps:
            stages.fit(config, run, data)
        return _score(config, run, data, output)


@contextlib.contextmanager
def continuing(
    config: ConfigDict, run: Workdir, data: Dataset, kind: str = "arr"
) -> Iterator[None]:
    """Holds the workdir, if it is new or holds this same run."""
    with run.lock():
        if run.has_run():
            run.require_kind(kind)
            stages.require_same_run(run, config, data, INCIDENTAL_KEYS)
            run.write_config(config)
            unfinished = run.checkpoints if run.checkpoints.exist() else run.pretraining.checkpoints
            unfinished.set_aside_if_damaged()
        yield


def _score(
    config: ConfigDict, run: Workdir, data: Dataset, output: PathLike | None
) -> tuple[dict[str, Any], Predictions]:
    results, predictions = stages.score(config, run, data)
    if output and hosts.is_main():
        submission.write(Path(output).expanduser(), predictions, build.supervision(config))
    return results, predictions


def _open(config: ConfigDict, output: PathLike | None = None) -> tuple[ConfigDict, Dataset]:
    """Everything that can be verified before any work."""
    config = checked(config)
    data = loading.dataset(config)
    if output:
        submission.require_possible(data.vocabulary, Path(output).expanduser())
    if config.data.input == "features" and data.videos:
        config.model.encoder.width = next(iter(data.videos.values())).width
        raise_problems(build.used_windows(config, data).problems())
    return config, data


def checked(config: ConfigDict) -> ConfigDict:
    """A complete and valid copy of the caller's config."""
    config = with_values(config, {})
    check_config(config)
    _join_hosts(flatten(config))
    devices.keep_compilations()
    return config


def _join_hosts(values: Mapping[str, Any]) -> None:
    keys = {key: value for key, value in values.items() if key.startswith("distributed.")}
    config = with_values(default_config(), keys)
    check_config(config)
    given = config.distributed
    hosts.join(given.coordinator, given.num_processes, given.process_id, given.auto)
