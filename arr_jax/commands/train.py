"""The `train` command."""

import logging
from pathlib import Path
from typing import Any

from flax import nnx
from ml_collections import ConfigDict

from arr_jax.commands.evaluate import score_run
from arr_jax.commands.pretrain import pretrain_decoder
from arr_jax.commands.setup import PathLike, as_output, begin, open_data, recipe_of
from arr_jax.config.experiment import AdaptSpec, Experiment
from arr_jax.data import footage
from arr_jax.data.notes import notes, require_learnable
from arr_jax.data.windows import Windows
from arr_jax.evaluation import Predictions, Results
from arr_jax.models import abstract, build_model
from arr_jax.runs import Recipe, Weights, Workdir
from arr_jax.runs.starting import for_adapting, starting_weights, with_pretrained
from arr_jax.stages.calibrate import calibrate
from arr_jax.stages.extract import freeze
from arr_jax.stages.fit import examples, fit, standardising, validation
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
    return train_run(begin(config), Workdir(workdir), as_output(output), hooks)[0].to_dict()


def train_run(
    experiment: Experiment, run: Workdir, output: Path | None, hooks: Hooks
) -> tuple[Results, Predictions]:
    """Takes one run through all its stages, from wherever it stopped."""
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
        if not run.checkpoints.has_finished(spec.plan.total_steps(examples(spec, training).count)):
            weights = _weights(experiment, run, recipe, training, hooks)
            for part, origin in weights.origin.items():
                logger.info("The %s starts from: %s.", part, origin)
            windows = freeze(experiment.extract, training, weights)
            fit(spec, run.checkpoints, windows, weights, hooks)
        if (timeline := experiment.timeline) and timeline.horizons:
            weights = run.restore()
            held = freeze(experiment.extract, validation(spec, training), weights)
            calibrate(experiment.score, timeline, run, held, weights)
        return score_run(experiment, run, training, scored, output)


def _weights(
    experiment: Experiment, run: Workdir, recipe: Recipe, training: Windows, hooks: Hooks
) -> Weights:
    """The last checkpoint's weights, or else those of the first step, after any pre-training."""
    if run.is_trained:
        return run.restore()
    data = training.data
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
    if experiment.adapt:
        start = _adapted(experiment.adapt, run, training, start, hooks)
    if experiment.timeline:
        training = freeze(experiment.extract, training, start)
        start = start if experiment.start.init_from else standardising(start, training)
    model = abstract(build_model, experiment.model, training.input.encoder, data.vocabulary)
    trained = start.split(model)[0]
    run.checkpoints.save_frozen({k: x for k, x in start.params.items() if k not in trained})
    return start


def _adapted(
    spec: AdaptSpec, run: Workdir, training: Windows, start: Weights, hooks: Hooks
) -> Weights:
    """The weights with their encoder trained, under a short-lived decoder that is then dropped."""
    input, checkpoints = training.input.resampled(spec.sampling), run.adaptation
    if checkpoints.exist():
        weights = checkpoints.restore()
    else:
        given = spec.fit.model, input.encoder, training.data.vocabulary
        model = build_model(*given, rngs=nnx.Rngs(spec.fit.plan.seed))
        weights = for_adapting(model, start, spec.fit.plan.seed)
        checkpoints.save_frozen(weights.split(model)[1])
    fit(spec.fit, checkpoints, training.reading(input), weights, hooks)
    return start.with_part(
        "encoder", checkpoints.restore().part("encoder"), start.origin["encoder"]
    )
