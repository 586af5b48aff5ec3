"""Turns a config into an `Experiment`. It reads no file, and touches no device."""

import dataclasses
import importlib.util
import math
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from arr_jax.config import experiment as specs
from arr_jax.config.checks import check_config
from arr_jax.config.defaults import SCORING, footage_folders, is_timeline, pretrains, reads_pixels
from arr_jax.config.parsing import flatten, with_values
from arr_jax.data.crops import Crops
from arr_jax.data.dataset import Sides
from arr_jax.data.inputs import FeatureInput, FrameInput, Input, LabelInput, VideoInput
from arr_jax.data.loading import DataSpec
from arr_jax.data.readers.formats import FORMATS, Options
from arr_jax.data.sources.axes import AXES
from arr_jax.data.sources.feature_files import FeatureFormat
from arr_jax.data.tasks import RECOGNITION, TASKS, Labelling, timeline_tasks
from arr_jax.data.timing import Sampling
from arr_jax.evaluation.alerts import Wanted
from arr_jax.models import ARRConfig, BackboneConfig, EncoderConfig
from arr_jax.models.decoder import DecoderConfig
from arr_jax.parallel.hosts import cores
from arr_jax.parallel.layout import Batching

_I3D_LOOKAHEAD = 11
"""The features shared with frame-wise datasets see 10 frames ahead, and their flow one more."""


def resolve(config: ConfigDict, trained_with: ConfigDict | None = None) -> specs.Experiment:
    """Checks and resolves a config. To score a run again, `trained_with` is the one it stored."""
    config = with_values(config, {})
    check_config(config)
    data, input, train = _data(config, trained_with or config), _input(config), config.train
    labelling, timeline = _labelling(config, input.sampling), _timeline(config)
    model = _model(config, labelling, input.sampling)
    plan = _plan(config, "train")
    spacing = input.sampling.clip_seconds
    interval = config.data.feature_interval or spacing / 2

    frames = config.data.frames_per_clip if config.pretrain.clips else 1
    steps = Sampling(config.data.num_clips + 1, frames, 0, spacing)
    folders = footage_folders(config)
    pretrain = specs.PretrainSpec(model, _plan(config, "pretrain"), folders, steps, interval)

    adapts = timeline and reads_pixels(config) and config.model.encoder.trains != "none"
    last_only = config.loss.positions == "last"
    sources = config.init_from, config.model.encoder.weights, config.model.decoder.weights
    return specs.Experiment(
        settings=flatten(config),
        data=data,
        input=input,
        labelling=labelling,
        model=model,
        start=specs.StartSpec(config.seed, *sources, flatten(config)),
        extract=specs.ExtractSpec(data.cache, interval, model.dtype, plan.batching),
        pretrain=pretrain if pretrains(config) else None,
        timeline=timeline,
        adapt=_adapt(config, labelling, input.sampling) if adapts else None,
        fit=specs.FitSpec(model, plan, train.shared_clips, last_only, timeline),
        score=_score(config, model, plan.batching, timeline),
        discovery=_discovery(config),
    )


def _data(config: ConfigDict, trained_with: ConfigDict) -> DataSpec:
    data = config.data
    has_own_videos = data.media and data.input == "video"
    spares_holdout = trained_with.data.eval_split == "holdout"
    return DataSpec(
        format=data.format,
        annotations=_path(data.annotations),
        media=_path(data.media),
        options=Options(data.fold, data.fps, data.background),
        group_pattern=data.group_pattern,
        sides=Sides(data.train_splits, data.eval_split, spares_holdout, data.fold, data.folds),
        cache=Path(data.cache).expanduser(),
        demo_videos=0 if has_own_videos else data.demo_videos,
        instructions=data.instructions,
    )


def _sampling(config: ConfigDict) -> Sampling:
    data = config.data
    spacing = data.clip_seconds or data.anticipation_time
    clips, history = data.num_clips, data.history_seconds
    if is_timeline(config):
        doublings = max(round(math.log2(config.timeline.memory_seconds / spacing)), 0)
        clips, history = 2**doublings, None
    return Sampling(clips, data.frames_per_clip, data.anticipation_time, spacing, history)


def _labelling(config: ConfigDict, sampling: Sampling) -> Labelling:
    recognises = config.loss.recognition and config.data.input != "labels"
    if is_timeline(config):
        tasks = timeline_tasks(sampling, config.data.horizons, recognises)
    else:
        tasks = tuple(task for task in TASKS if recognises or task is not RECOGNITION)
    return Labelling(tasks, config.data.unlabeled, is_timeline(config))


def _model(config: ConfigDict, labelling: Labelling, sampling: Sampling) -> ARRConfig:
    decoder = DecoderConfig(**_sizes(config.model.decoder))
    heads = tuple(task.head for task in labelling.tasks)
    model = ARRConfig(decoder, heads, config.model.dtype, config.model.tied_actions)
    if not is_timeline(config):
        return model
    memory = dataclasses.replace(decoder, max_positions=sampling.num_clips)
    noise = config.timeline.feature_noise
    return dataclasses.replace(model, decoder=memory, is_timeline=True, feature_noise=noise)


def _timeline(config: ConfigDict) -> specs.TimelineSpec | None:
    if not is_timeline(config):
        return None
    horizons, own, alerts = config.data.horizons, config.timeline, config.alerts
    middle = horizons[len(horizons) // 2] if horizons else 0.0
    wanted = Wanted(alerts.horizon or middle, alerts.precision, alerts.false_alarms_per_hour)
    return specs.TimelineSpec(horizons, own.validation, own.patience, wanted)


def _adapt(config: ConfigDict, labelling: Labelling, sampling: Sampling) -> specs.AdaptSpec:
    short = dataclasses.replace(sampling, num_clips=config.data.num_clips)
    model = dataclasses.replace(_model(config, labelling, short), feature_noise=0.0)
    plan = _plan(config, "adapt")
    batching = dataclasses.replace(plan.batching, most_per_device=config.train.micro_batch_size)
    plan = plan._replace(steps=plan.steps or config.train.steps, batching=batching)
    fit = specs.FitSpec(model, plan, None, False, _timeline(config), overlaps=False)
    return specs.AdaptSpec(fit, short)


def _input(config: ConfigDict) -> Input:
    data, format = config.data, FORMATS[config.data.format]
    sampling = _sampling(config)
    if data.input == "labels":
        encoder = EncoderConfig("labels", config.model.decoder.width)
        return LabelInput(sampling=sampling, encoder=encoder, wrong_share=data.label_noise)
    if data.input == "features":
        usual = _I3D_LOOKAHEAD if format.per_frame else 0
        lookahead = usual if data.feature_lookahead is None else data.feature_lookahead
        return FeatureInput(
            sampling=sampling,
            encoder=EncoderConfig("features", config.model.encoder.width),
            format=FeatureFormat(data.fps, lookahead, AXES[data.feature_axes], format.per_frame),
            from_first_frame=format.counts_frames,
        )
    clip = {"image_size": data.crop_size, "num_frames": data.frames_per_clip}
    pixels: dict[str, Any] = {
        "sampling": sampling,
        "encoder": BackboneConfig(remat=config.train.remat, **_sizes(config.model.encoder) | clip),
        "crops": Crops(
            data.short_side, data.crop_size, 1 if is_timeline(config) else data.eval_crops
        ),
        "threads": data.threads or min(cores(), 64),
        "from_first_frame": format.counts_frames,
    }
    if data.input == "frames":
        return FrameInput(**pixels, fps=data.fps)
    store = Path(data.cache).expanduser(), config.prepare.fps, config.prepare.quality
    can_prepare = importlib.util.find_spec("array_record")  # Windows has no build of it.
    prepares = store if config.prepare.enabled and can_prepare else None
    return VideoInput(**pixels, prepares=prepares, preparing_threads=data.threads or cores())


def _plan(config: ConfigDict, stage: str) -> specs.Plan:
    """The plan of one stage. `subactions` has one example a step, and no warm-up or decay."""
    own, train = config[stage], config.train
    sizes = own.get("batch_size", 1), own.get("micro_batch_size")
    return specs.Plan(
        stage=stage,
        epochs=own.get("epochs", 1),
        steps=own.steps,
        batching=Batching(*sizes, config.distributed.shard_weights),
        learning_rate=own.learning_rate,
        warmup=own.get("warmup", 0),
        weight_decay=0 if stage == "subactions" else train.weight_decay,
        seed=config.seed,
        log_every=train.log_every,
        checkpoint_every=train.checkpoint_every,
    )


def _score(
    config: ConfigDict, model: ARRConfig, batching: Batching, timeline: specs.TimelineSpec | None
) -> specs.ScoreSpec:
    levels = config.submission.to_dict()
    if levels["sls_td"] is None:
        levels["sls_td"] = 4 if "val" in config.data.train_splits else 3
    given = config.evaluation.to_dict()
    given |= {"supervision": levels, "settings": {key: config[key] for key in SCORING}}
    return specs.ScoreSpec(model, batching, config.data.input, timeline=timeline, **given)


def _discovery(config: ConfigDict) -> specs.DiscoverySpec:
    own = config.subactions
    usual = "videos" if FORMATS[config.data.format].per_frame else "annotations"
    return specs.DiscoverySpec(
        plan=_plan(config, "subactions"),
        nodes=own.nodes,
        instances=usual if own.instances == "auto" else own.instances,
        labels=_path(own.labels),
        noise=own.noise,
        confident=own.exploration == "confident",
        across=own.across,
        weights=own.weights.to_dict(),
    )


def _sizes(part: ConfigDict) -> dict[str, Any]:
    return {key: value for key, value in part.items() if key != "weights"}


def _path(given: str) -> Path | None:
    return Path(given).expanduser() if given else None
