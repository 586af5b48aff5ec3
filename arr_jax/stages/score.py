"""The stage that scores a trained model, beside the baselines that it has to beat."""

from pathlib import Path
from typing import Any

from arr_jax.config.experiment import ScoreSpec, TimelineSpec
from arr_jax.data import digests
from arr_jax.data.dataset import Dataset
from arr_jax.data.recordings import Recording, recognise
from arr_jax.data.segments import Segment
from arr_jax.data.windows import Windows
from arr_jax.evaluation import (
    Predictions,
    Results,
    alerts,
    baselines,
    bootstrap,
    evaluator,
    submission,
    timeline,
)
from arr_jax.evaluation.moments import Moments
from arr_jax.models import abstract, build_model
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
    data, input, batching = scored.data, scored.input, spec.batching
    model = abstract(build_model, spec.model, input.encoder, data.vocabulary)
    params = batching.layout().put_params(weights.for_inference(model))
    probabilities, recognition = evaluator.evaluate(model, params, batching, scored)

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
            measured["recognition"] = recognition
            measured["recognition_baseline"] = baselines.of_recognition(training, scored, classes)
        if strength:
            measured |= {"prior_adjustment": strength, "unadjusted": plain.metrics(data.subsets)}
        if spec.timeline:
            moments = evaluator.at_moments(model, params, batching, scored, spec.timeline.horizons)
            measured |= _of_timeline(spec.timeline, run, training, moments)

    past, step = run.provenance(), run.checkpoints.latest_step
    folders = run.settings()["pretrain.videos"]  # Their paths stand in where there is no hash.
    scored_with = {
        "data.annotations": digests.of_targets(data, data.labelled),
        "targets": digests.of_targets(data, scored.targets),
        "data.media": digests.of_set(digests.of_media(data, data.labelled)),
        "pretrain.videos": past.footage or (digests.of_set(folders) if folders else ""),
        **spec.settings,
        "unfinished_at": None if run.checkpoints.has_finished(last_step) else step,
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
        **measured,
    )
    run.write_results(results, plain)
    if output:
        hosts.on_main(lambda: submission.write(output, predictions, spec.supervision))
    return results, predictions


def _of_timeline(
    spec: TimelineSpec, run: Workdir, training: Windows, moments: Moments
) -> dict[str, Any]:
    """Calibrates and saves the answers at all moments, and returns their part of the results."""
    data, calibration = training.data, run.calibration(spec)
    actions = data.vocabulary.actions
    videos = (Moments.truth(training, [video], spec.horizons) for video in training.videos)
    counts = timeline.Counts.of(videos, len(spec.horizons), len(actions))
    measured: dict[str, Any] = {"timeline": {"moments": len(moments.time)}}
    measured["validation"] = {
        "videos": data.validation_videos(spec.validation),
        "kept_step": run.checkpoints.kept_step,
        "notes": calibration.notes if spec.horizons else [],
    }
    if moments.current.size:
        ours, frequent = timeline.of_recognition(moments, counts)
        measured |= {"recognition": ours, "recognition_baseline": frequent}
        measured["timeline"] |= {name: ours[name] for name in ("top1", "mean_top1")}
        measured["timeline"] |= timeline.of_segments(moments)
    if spec.horizons:
        moments, horizon = calibration.applied_to(moments), calibration.horizon
        raised = alerts.raised(moments, calibration.each_threshold(actions), horizon)
        measured["soon"] = timeline.of_soon(moments, counts)
        measured["alerts"] = alerts.metrics(moments, raised, horizon, actions)
    run.write_moments(data.sides.scored, moments)
    return measured


def _has_seen(data: Dataset, targets: list[Segment], inherited: list[Recording]) -> bool:
    """Whether the run trained on a target or a copy of its video, or `inherited` that video."""
    if not set(data.training).isdisjoint(targets):
        return True
    videos, trained = {s.video for s in targets}, {s.video for s in data.training}
    contents = {data.recordings[video].content for video in trained} - {""}
    copies = {video for video in videos - trained if data.recordings[video].content in contents}
    return bool(copies or videos & recognise(inherited, data.recordings.values()).keys())
