"""The `train` command, for one fold or for all."""

import logging
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from arr_jax.commands.evaluate import score_run
from arr_jax.commands.pretrain import pretrain_decoder
from arr_jax.commands.setup import PathLike, as_output, begin, open_data, recipe_of
from arr_jax.config.experiment import Experiment
from arr_jax.config.parsing import with_values
from arr_jax.data import footage, loading
from arr_jax.data.dataset import Dataset
from arr_jax.data.notes import notes, require_learnable
from arr_jax.data.windows import Windows
from arr_jax.errors import UserError
from arr_jax.evaluation import Predictions, Results, bootstrap
from arr_jax.models import ARR, abstract
from arr_jax.runs import Recipe, Weights, Workdir
from arr_jax.runs.starting import starting_weights, with_pretrained
from arr_jax.stages.extract import freeze
from arr_jax.stages.fit import examples, fit
from arr_jax.stages.prepare import prepare
from arr_jax.stages.pretrain import TooShortError
from arr_jax.training.loop import Hooks

logger = logging.getLogger(__name__)


def train(
    config: ConfigDict, workdir: PathLike, output: PathLike | None = None, hooks: Hooks = ()
) -> dict[str, Any]:
    """Checks and prepares the data, pre-trains, trains and evaluates. Run again, it resumes.

    Returns what `results.json` holds. `output` names a zip file for an EK100 submission.
    Each of `hooks` is called after every step, with the `Progress` so far.
    """
    return _train(begin(config), Workdir(workdir), as_output(output), hooks)[0].to_dict()


def train_folds(config: ConfigDict, workdir: PathLike) -> dict[str, Any]:
    """Trains each of the dataset's folds under `workdir`. Returns what `folds.json` holds."""
    experiment, root = begin(config), Workdir(workdir)
    folds = loading.annotations(experiment.data).folds
    if not folds:
        raise UserError("these annotations have no folds. Leave out --all-folds.")
    root.require_ours_for_folds()
    results, outcomes = {}, []
    for fold in folds:
        logger.info("Fold %d of %d.", fold, len(folds))
        own = begin(with_values(config, {"data.fold": fold}))
        scores, predictions = _train(own, root.within(f"fold{fold}"), None, ())
        results[str(fold)] = scores.to_dict()
        outcomes.append(predictions.outcomes())
    headline = bootstrap.headline(experiment.score.headline, outcomes)
    overall = {"headline": headline, "folds": results}
    with root.lock():
        root.write({root.folds_file.name: overall})
    return overall


def _train(
    experiment: Experiment, run: Workdir, output: Path | None, hooks: Hooks
) -> tuple[Results, Predictions]:
    run.require_ours()
    data, spec = open_data(experiment, run, output), experiment.fit
    require_learnable(data)
    for note in notes(data):
        logger.warning("Note: %s", note)
    training, scored = (Windows(data, experiment.labelling, training=x) for x in (True, False))
    if experiment.pretrain and not run.pretraining.metrics():
        footage.require_videos(experiment.pretrain.folders)
    with run.holding(recipe := recipe_of(experiment, run, data).with_footage()):
        input = prepare(data.input)
        training, scored = training.reading(input), scored.reading(input)
        if run.checkpoints.latest_step < spec.plan.total_steps(examples(spec, training).count):
            weights = _weights(experiment, run, recipe, data, hooks)
            for part, origin in weights.origin.items():
                logger.info("The %s starts from: %s.", part, origin)
            windows = freeze(experiment.extract, training, weights)
            fit(spec, run.checkpoints, windows, weights, hooks)
        return score_run(experiment, run, training, scored, output)


def _weights(
    experiment: Experiment, run: Workdir, recipe: Recipe, data: Dataset, hooks: Hooks
) -> Weights:
    """The last checkpoint's weights, or else those of the first step, after any pre-training."""
    if run.is_trained:
        return run.restore()
    start = starting_weights(experiment.start, experiment.model, data)
    run.create(recipe, data, start)
    if experiment.pretrain:
        try:
            if not run.pretraining.metrics():
                pretrain_decoder(experiment, run, data, start, hooks)
            start = with_pretrained(start, experiment.start, run, data)
            run.create(recipe, data, start)
        except TooShortError as error:
            logger.warning("The decoder is not pre-trained: %s", error)
    model = abstract(ARR, experiment.model, data.input.encoder, data.vocabulary)
    run.checkpoints.save_frozen(start.split(model)[1])
    return start
