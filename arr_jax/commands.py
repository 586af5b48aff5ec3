"""The commands, as functions."""

import contextlib
import hashlib
import logging
import os
from collections.abc import Mapping
from typing import Any

import jax
from ml_collections import ConfigDict

from arr_jax import build, weights
from arr_jax.config import with_values
from arr_jax.config_checks import EVALUATION_KEYS, INCIDENTAL_KEYS, check_config, differences
from arr_jax.data import pipeline
from arr_jax.data.dataset import Dataset
from arr_jax.data.windows import Windows
from arr_jax.errors import UserError
from arr_jax.evaluation import evaluator
from arr_jax.evaluation.baselines import score_baselines
from arr_jax.models.params import get_params
from arr_jax.training import loop
from arr_jax.training.checkpoints import Totals
from arr_jax.training.logs import TrainingLog
from arr_jax.training.objectives import joint_loss
from arr_jax.training.optimizer import adam
from arr_jax.training.step import TrainState, make_step
from arr_jax.workdir import Provenance, Workdir

logger = logging.getLogger(__name__)


def check(config: ConfigDict) -> dict[str, Any]:
    """Reads the annotations and verifies the videos. Returns their counts."""
    data = build.dataset(_checked(config))
    splits = {
        split: {"videos": len({s.video for s in segments}), "targets": len(data.targets(segments))}
        for split, segments in data.splits.items()
    }
    return {"classes": len(data.vocabulary.actions), "splits": splits}


def train(config: ConfigDict, workdir: str | os.PathLike[str]) -> dict[str, Any]:
    """Checks the data, trains or resumes, and evaluates. Returns what `results.json` holds."""
    config, run = _checked(config), Workdir(workdir)
    run.require_ours()
    data = build.dataset(config)
    training, scored = build.training_windows(config, data), build.evaluation_windows(config, data)
    with run.lock():
        if run.has_run():
            _require_same_run(run, config, data, training, INCIDENTAL_KEYS)
            run.write_config(config)
        if run.checkpoints.latest_step < build.steps(config, training):
            _fit(config, run, data, training)
        return _score(config, run, data, training, scored)


def evaluate(
    workdir: str | os.PathLike[str], changes: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """Scores a run's last checkpoint. `changes` sets keys such as `data.eval_split`."""
    run = Workdir(workdir)
    run.require_checkpoint()
    with run.lock():
        stored = run.config()
        config = _checked(with_values(stored, changes or {}))
        data = build.dataset(config)
        training = build.training_windows(stored, data)
        _require_same_run(run, config, data, training, INCIDENTAL_KEYS | EVALUATION_KEYS)
        return _score(config, run, data, training, build.evaluation_windows(config, data))


def _fit(config: ConfigDict, run: Workdir, data: Dataset, windows: Windows) -> None:
    model, layout = build.model(config, data.vocabulary), build.layout(config)
    steps = build.steps(config, windows)
    schedule = build.schedule(config, steps)
    optimizer = adam(schedule, config.train.weight_decay)

    if run.checkpoints.exist():
        trained, frozen = weights.split_frozen(config, get_params(model))
        like = jax.eval_shape(lambda params: TrainState.create(params, optimizer), trained)
        state, totals = run.checkpoints.load_state(like, layout.replicated)
        frozen = run.checkpoints.load_frozen(frozen, layout.replicated)
        logger.info("Resuming after step %d.", state.step)
    else:
        start = weights.starting_weights(config, model, data.vocabulary)
        trained, frozen = weights.split_frozen(config, start.params)
        videos = sorted({target.video for target in windows.targets})
        provenance = Provenance(start.origin, _digest(data, windows), videos, start.seen_videos)
        run.create(config, data.vocabulary, provenance, frozen)
        state = jax.device_put(TrainState.create(trained, optimizer), layout.replicated)
        totals = Totals()
        del start, trained
    frozen = weights.place_frozen(frozen, model, layout)

    for part, origin in run.provenance().started_from.items():
        logger.info("The %s starts from: %s.", part, origin)
    logger.info(
        "Training %s weights on %d targets, in %s on %d × %s.",
        f"{sum(x.size for x in state.params.values()):,}",
        len(windows),
        model.config.dtype,
        jax.device_count(),
        jax.devices()[0].device_kind,
    )
    done, train = int(state.step), config.train
    batches = pipeline.training_batches(
        windows, train.batch_size, range(done, steps), config.seed, build.threads(config)
    )
    log = TrainingLog(run.metrics, run.tensorboard, schedule, resumed_at=done)
    with contextlib.closing(batches), contextlib.closing(log):
        step = make_step(model, joint_loss, optimizer, layout, config.seed)
        plan = loop.Plan(steps, train.log_every, train.checkpoint_every)
        loop.run(
            step, state, frozen, map(layout.place, batches), plan, totals, run.checkpoints, log
        )


def _score(
    config: ConfigDict, run: Workdir, data: Dataset, training: Windows, scored: Windows
) -> dict[str, Any]:
    model, layout = build.model(config, data.vocabulary), build.layout(config)
    trained, frozen = weights.stored_weights(run, layout.replicated)
    params = trained | weights.place_frozen(frozen, model, layout)
    batches = pipeline.evaluation_batches(scored, layout.micro_batch_size, build.threads(config))
    with contextlib.closing(batches):
        scorer = evaluator.make_scorer(model, params, layout)
        figures = evaluator.evaluate(scorer, batches, data.vocabulary, len(scored))

    past = run.provenance()
    seen_targets, seen_videos = set(training.targets), set(past.inherited_videos)
    results = {
        "split": config.data.eval_split,
        "trained_on_split": any(
            s in seen_targets or s.video in seen_videos for s in scored.targets
        ),
        "step": run.checkpoints.latest_step,
        "dtype": model.config.dtype,
        "started_from": past.started_from,
        **figures,
        **score_baselines(training, scored, len(data.vocabulary.actions)),
    }
    run.write_results(results)
    return results


def _checked(config: ConfigDict) -> ConfigDict:
    """A complete and valid copy of the caller's config."""
    config = with_values(config, {})
    check_config(config)
    return config


def _require_same_run(
    run: Workdir, config: ConfigDict, data: Dataset, training: Windows, free: frozenset[str]
) -> None:
    changes = differences(run.config(), config, free)
    if not changes and _digest(data, training) != run.provenance().data_digest:
        changes = ["the classes or the training annotations have changed"]
    if changes:
        raise UserError(
            f"{run.path} holds a different run: {'; '.join(changes)}. Undo that, or train in "
            f"another --workdir. To build on this run there, set --config.init_from={run.path}."
        )


def _digest(data: Dataset, training: Windows) -> str:
    rows = [f"{s.video} {s.start:.6f} {s.stop:.6f} {s.action}" for s in training.targets]
    return hashlib.sha256("\n".join([*data.vocabulary.actions, *rows]).encode()).hexdigest()
