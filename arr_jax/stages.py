"""The two stages that work in a workdir: fitting the model, and scoring it."""

import contextlib
import hashlib
import logging
from typing import Any

import jax
from ml_collections import ConfigDict

from arr_jax import build, weights
from arr_jax.config import reads_pixels
from arr_jax.config_checks import differences
from arr_jax.data import pipeline
from arr_jax.data.dataset import Dataset
from arr_jax.data.windows import Windows
from arr_jax.errors import UserError
from arr_jax.evaluation import bootstrap, evaluator
from arr_jax.evaluation.baselines import action_baselines, recognition_baseline
from arr_jax.evaluation.predictions import Predictions
from arr_jax.extraction import Extractor
from arr_jax.models.arr import ARR
from arr_jax.models.params import Params, get_params
from arr_jax.training import loop
from arr_jax.training.checkpoints import Totals
from arr_jax.training.logs import TrainingLog
from arr_jax.training.objectives import joint_loss
from arr_jax.training.optimizer import adam
from arr_jax.training.step import TrainState, make_step
from arr_jax.workdir import Provenance, Workdir

logger = logging.getLogger(__name__)


def fit(config: ConfigDict, run: Workdir, data: Dataset) -> None:
    """Trains to the last step, from the run's checkpoint if it has one."""
    encodes_once = reads_pixels(config) and config.model.encoder.trains == "none"
    model, layout = build.model(config, data.vocabulary), build.layout(config, encodes_once)
    windows = build.training_windows(config, data)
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
        start = weights.starting_weights(config, model, data)
        trained, frozen = weights.split_frozen(config, start.params)
        videos = sorted({target.video for target in windows.targets})
        provenance = Provenance(start.origin, _digest(data, windows), videos, start.seen_videos)
        run.create(config, data.vocabulary, provenance, frozen)
        state = jax.device_put(TrainState.create(trained, optimizer), layout.replicated)
        totals = Totals()
        del start, trained
    for part, origin in run.provenance().started_from.items():
        logger.info("The %s starts from: %s.", part, origin)

    if encodes_once:
        windows, frozen = _encoded_once(config, data, windows, model, frozen), {}
        model = build.model(config, data.vocabulary, already_encoded=True)
    frozen = weights.place_frozen(frozen, model, layout)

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


def score(config: ConfigDict, run: Workdir, data: Dataset) -> tuple[dict[str, Any], Predictions]:
    """Scores the last checkpoint, and saves the figures and each target's scores."""
    training = build.training_windows(run.config(), data)
    scored = build.evaluation_windows(config, data)
    model, layout = build.model(config, data.vocabulary), build.layout(config)
    trained, frozen = weights.stored_weights(run, layout.replicated)
    params = trained | weights.place_frozen(frozen, model, layout)
    batches = pipeline.evaluation_batches(scored, layout.micro_batch_size, build.threads(config))
    with contextlib.closing(batches):
        scorer = evaluator.make_scorer(model, params, layout)
        probabilities, recognition = evaluator.evaluate(scorer, batches, len(scored))
    predictions = Predictions(data.vocabulary, scored.targets, probabilities)

    past, classes = run.provenance(), len(data.vocabulary.actions)
    seen_targets, seen_videos = set(training.targets), set(past.inherited_videos)
    results = {
        "split": config.data.eval_split,
        "targets": len(probabilities),
        "input": config.data.input,
        "trained_on_split": any(
            s in seen_targets or s.video in seen_videos for s in scored.targets
        ),
        "step": run.checkpoints.latest_step,
        "dtype": model.config.dtype,
        "started_from": past.started_from,
    }
    if predictions.is_labelled:
        results |= {
            "headline": bootstrap.headline(config.evaluation.headline, [predictions.outcomes()]),
            **predictions.figures(data.subsets),
            "recognition": recognition,
            "baselines": action_baselines(training, scored, classes),
            "recognition_baseline": recognition and recognition_baseline(training, scored, classes),
        }
    predictions.save(run.scores(config.data.eval_split))
    run.write_results(results)
    return results, predictions


def require_same_run(run: Workdir, config: ConfigDict, data: Dataset, free: frozenset[str]) -> None:
    """Refuses a config, apart from its `free` keys, or training data that is not the run's."""
    stored = run.config()
    changes = differences(stored, config, free)
    if not changes:
        digest = _digest(data, build.training_windows(stored, data))
        if digest != run.provenance().data_digest:
            changes = [
                "the classes, the training annotations or the features' encoder have changed"
            ]
    if changes:
        raise UserError(
            f"{run.path} holds a different run: {'; '.join(changes)}. Undo that, or train in "
            f"another --workdir. To build on this run there, set --config.init_from={run.path}."
        )


def _encoded_once(
    config: ConfigDict, data: Dataset, windows: Windows, model: ARR, frozen: Params
) -> Windows:
    """The training windows again, reading the frozen encoder's features in place of pixels."""
    start = weights.Start(frozen, {"encoder": ""}, [])
    extractor = Extractor.of(config, model, start)
    features = extractor.features({s.video: data.videos[s.video] for s in windows.targets})
    return build.training_windows(config, data, features)


def _digest(data: Dataset, training: Windows) -> str:
    rows = [f"{s.video} {s.start:.6f} {s.stop:.6f} {s.action}" for s in training.targets]
    encoders = [manifest.key for manifest in data.manifests()]
    return hashlib.sha256(
        "\n".join([*data.vocabulary.actions, *rows, *encoders]).encode()
    ).hexdigest()
