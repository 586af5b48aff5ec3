"""The stages that work in a workdir: pre-training and fitting the model, and scoring it."""

import contextlib
import functools
import hashlib
import logging
from collections.abc import Iterable
from typing import Any

import jax
from ml_collections import ConfigDict

from arr_jax import build, pretraining, weights
from arr_jax.config import is_frozen, pretrains
from arr_jax.config_checks import differences, training_keys
from arr_jax.data import pipeline
from arr_jax.data.dataset import Dataset
from arr_jax.data.sources.features import Features
from arr_jax.errors import UserError
from arr_jax.evaluation import bootstrap, evaluator
from arr_jax.evaluation.baselines import action_baselines, action_counts, recognition_baseline
from arr_jax.evaluation.predictions import Predictions
from arr_jax.extraction import Extractor
from arr_jax.models.arr import ARR
from arr_jax.models.freezing import compress
from arr_jax.models.params import Params, get_params
from arr_jax.parallel import devices
from arr_jax.training import loop
from arr_jax.workdir import Provenance, Workdir

logger = logging.getLogger(__name__)


def pretrain(config: ConfigDict, run: Workdir, data: Dataset) -> None:
    """Pre-trains the decoder, and no more."""
    start = weights.starting_weights(config, build.model(config, data.vocabulary), data)
    create(config, run, data, start)
    pretraining.pretrain(config, run.pretraining, data, start)


def fit(config: ConfigDict, run: Workdir, data: Dataset) -> None:
    """Trains to the last step, from the run's checkpoint if it has one."""
    encodes_once = is_frozen(config)
    model, layout = build.model(config, data.vocabulary), build.layout(config, encodes_once)
    windows = build.training_windows(config, data)
    if run.checkpoints.exist():
        trained, frozen = weights.split_frozen(model, get_params(model))
        frozen = run.checkpoints.load_frozen(frozen)
    else:
        trained, frozen = weights.split_frozen(model, _begin(config, run, data, model))
        run.checkpoints.save_frozen(frozen)
    past = run.provenance()
    for part, origin in past.started_from.items():
        logger.info("The %s starts from: %s.", part, origin)

    if encodes_once:
        features, frozen = _encode_once(config, run, data, past.videos, frozen)
        windows = build.training_windows(config, data, features)
        model = build.model(config, data.vocabulary, already_encoded=True)
    frozen = layout.put_params(compress(model, frozen))

    logger.info(
        "Training %s weights on %d targets, in %s on %d × %s.",
        f"{sum(x.size for x in trained.values()):,}",
        len(windows),
        model.dtype,
        jax.device_count(),
        jax.devices()[0].device_kind,
    )
    examples = build.examples(config, windows)
    batches = functools.partial(
        pipeline.training_batches,
        examples,
        config.train.batch_size,
        seed=config.seed,
        threads=build.threads(config),
        slots=layout.slots(config.train.batch_size),
    )
    plan, objective = build.plan(config, "train", examples.count), build.objective(config)
    loop.run(model, objective, trained, frozen, batches, plan, layout, run.checkpoints)


def score(config: ConfigDict, run: Workdir, data: Dataset) -> tuple[dict[str, Any], Predictions]:
    """Scores the last checkpoint, and saves the figures and each target's scores."""
    devices.release_memory()
    training = build.training_windows(run.config(), data)
    scored = build.evaluation_windows(config, data)
    encodes_once = is_frozen(config) and config.data.eval_crops == 1
    model, layout = (
        build.model(config, data.vocabulary, encodes_once),
        build.layout(config, encodes_once),
    )
    trained, frozen = weights.stored_weights(run)
    if encodes_once:
        features, frozen = _encode_once(
            config, run, data, {s.video for s in scored.targets}, frozen
        )
        scored = build.evaluation_windows(config, data, features)
    params = layout.put_params(trained) | layout.put_params(compress(model, frozen))
    size = layout.micro_batch_size
    batches = pipeline.evaluation_batches(scored, size, build.threads(config), layout.slots(size))
    with contextlib.closing(batches):
        scorer = evaluator.make_scorer(model, params, layout)
        probabilities, recognition = evaluator.evaluate(scorer, batches, len(scored))
    predictions = Predictions(data.vocabulary, scored.targets, probabilities)

    past, classes = run.provenance(), len(data.vocabulary.actions)
    plain, strength = predictions, config.evaluation.prior_adjustment
    if strength:
        predictions = plain.adjusted(action_counts(training, classes), strength)
    seen_targets, seen_videos = set(training.targets), set(past.inherited_videos)
    results = {
        "split": config.data.eval_split,
        "targets": len(probabilities),
        "input": config.data.input,
        "trained_on_split": any(
            s in seen_targets or s.video in seen_videos for s in scored.targets
        ),
        "step": run.checkpoints.latest_step,
        "dtype": model.dtype,
        "started_from": past.started_from,
    }
    if figures := run.pretraining.figures():
        results["pretrain"] = figures
    if predictions.is_labelled:
        results |= {
            "headline": bootstrap.headline(config.evaluation.headline, [predictions.outcomes()]),
            **predictions.metrics(data.subsets),
            "recognition": recognition,
            "baselines": action_baselines(training, scored, classes),
            "recognition_baseline": recognition and recognition_baseline(training, scored, classes),
        }
        if strength:
            results |= {"prior_adjustment": strength, "unadjusted": plain.metrics(data.subsets)}
    run.write_results(results, plain)
    return results, predictions


def require_same_run(run: Workdir, config: ConfigDict, data: Dataset, free: frozenset[str]) -> None:
    """Refuses a config, apart from its `free` keys, or training data that is not the run's."""
    stored = run.config()
    if not run.checkpoints.exist():
        free |= training_keys(config)
    changes = differences(stored, config, free)
    if not changes and _digest(stored, data) != run.provenance().data_digest:
        changes = ["the classes, the training annotations or the features' encoder have changed"]
    if changes:
        raise UserError(
            f"{run} holds a different run: {'; '.join(changes)}. Undo that, or train in "
            f"another --workdir. To build on this run there, set --config.init_from={run}."
        )


def _encode_once(
    config: ConfigDict, run: Workdir, data: Dataset, videos: Iterable[str], frozen: Params
) -> tuple[dict[str, Features], Params]:
    """A frozen encoder's features of these videos, and the frozen weights that are not its own."""
    extractor = Extractor.of(config, weights.Start(frozen, run.provenance().started_from, []))
    features = extractor.features({name: data.videos[name] for name in sorted(videos)})
    return features, {name: x for name, x in frozen.items() if not name.startswith("encoder.")}


def _begin(config: ConfigDict, run: Workdir, data: Dataset, model: ARR) -> Params:
    """The weights of the first step, after any pre-training."""
    start = weights.starting_weights(config, model, data)
    create(config, run, data, start)
    if not pretrains(config):
        return start.params
    try:
        if not run.pretraining.figures():
            pretraining.pretrain(config, run.pretraining, data, start)
    except pretraining.TooShortError as error:
        logger.warning("The decoder is not pre-trained: %s", error)
        return start.params
    start = weights.with_pretrained(start, run, config, data)
    create(config, run, data, start)
    return start.params


def create(
    config: ConfigDict, run: Workdir, data: Dataset, start: weights.Start, kind: str = "arr"
) -> None:
    videos = sorted({s.video for s in data.targets(build.training_segments(config, data))})
    provenance = Provenance(start.origin, _digest(config, data), videos, start.seen_videos, kind)
    run.create(config, data.vocabulary, provenance)


def _digest(config: ConfigDict, data: Dataset) -> str:
    targets = data.targets(build.training_segments(config, data))
    rows = [f"{s.video} {s.start:.6f} {s.stop:.6f} {s.action}" for s in targets]
    encoders = [manifest.key for manifest in data.manifests()]
    return hashlib.sha256(
        "\n".join([*data.vocabulary.actions, *rows, *encoders]).encode()
    ).hexdigest()
