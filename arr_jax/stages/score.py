"""The stage that scores a trained model, beside the baselines that it has to beat."""

import contextlib
from pathlib import Path
from typing import Any

from arr_jax.config.experiment import ScoreSpec
from arr_jax.data import digests, pipeline
from arr_jax.data.dataset import Dataset
from arr_jax.data.recordings import Recording, recognise
from arr_jax.data.segments import Segment
from arr_jax.data.windows import Windows
from arr_jax.evaluation import Predictions, Results, baselines, bootstrap, evaluator, submission
from arr_jax.models import ARR, abstract
from arr_jax.parallel import hosts
from arr_jax.runs import Weights, Workdir


def score(
    spec: ScoreSpec,
    run: Workdir,
    training: Windows,
    scored: Windows,
    weights: Weights,
    last_step: int,  # The step at which the run is finished.
    output: Path | None,
) -> tuple[Results, Predictions]:
    """Saves the metrics and each target's scores, and an EK100 submission to any `output`."""
    data, input = scored.data, scored.input
    model = abstract(ARR, spec.model, input.encoder, data.vocabulary)
    layout = spec.batching.layout(input.examples_at_once)
    scorer = evaluator.make_scorer(model, layout.put_params(weights.for_inference(model)), layout)
    size = layout.micro_batch_size
    batches = pipeline.evaluation_batches(scored, size, input.threads, layout.slots(size))
    with contextlib.closing(batches):
        probabilities, recognition = evaluator.evaluate(scorer, batches, len(scored))

    plain = predictions = Predictions(data.vocabulary, scored.targets, probabilities, data.groups)
    classes, strength = len(data.vocabulary.actions), spec.prior_adjustment
    if strength:
        predictions = plain.adjusted(baselines.action_counts(training, classes), strength)
    measured: dict[str, Any] = {}
    if predictions.is_labelled:
        measured = predictions.metrics(data.subsets) | {
            "headline": bootstrap.headline(spec.headline, [predictions.outcomes()]),
            "baselines": baselines.of_anticipation(training, scored, classes),
        }
        if recognition:
            measured["recognition_baseline"] = baselines.of_recognition(training, scored, classes)
        if strength:
            measured |= {"prior_adjustment": strength, "unadjusted": plain.metrics(data.subsets)}

    past, step = run.provenance(), run.checkpoints.latest_step
    folders = run.settings()["pretrain.videos"]  # Their paths stand in where there is no hash.
    scored_with = {
        "data.annotations": digests.of_targets(data, data.labelled),
        "targets": digests.of_targets(data, scored.targets),
        "data.media": digests.of_set(digests.of_media(data, data.labelled)),
        "pretrain.videos": past.footage or (digests.of_set(folders) if folders else ""),
        **spec.settings,
        "unfinished_at": step if step < last_step else None,
    }
    results = Results(
        split=data.sides.scored,
        targets=len(scored),
        input=spec.input,
        trained_on_split=_has_seen(data, scored.targets, past.inherited_videos),
        step=step,
        scored_with=scored_with,
        dtype=model.dtype,
        started_from=past.started_from,
        pretrain=run.pretraining.metrics(),
        recognition=recognition if measured else None,
        **measured,
    )
    run.write_results(results, plain)
    if output and hosts.is_main():
        submission.write(output, predictions, spec.supervision)
    return results, predictions


def _has_seen(data: Dataset, targets: list[Segment], inherited: list[Recording]) -> bool:
    """Whether the run trained on a target or a copy of its video, or `inherited` that video."""
    if not set(data.training).isdisjoint(targets):
        return True
    videos, trained = {s.video for s in targets}, {s.video for s in data.training}
    contents = {data.recordings[video].content for video in trained} - {""}
    copies = {video for video in videos - trained if data.recordings[video].content in contents}
    return bool(copies or videos & recognise(inherited, data.recordings.values()).keys())
