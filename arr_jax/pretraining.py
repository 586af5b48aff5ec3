"""The stage that pre-trains the decoder on unlabelled video (section 3.4)."""

import functools
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from arr_jax import build, loading, weights
from arr_jax.config import reads_pixels, with_values
from arr_jax.data import footage, pipeline
from arr_jax.data.clips import FeatureClips
from arr_jax.data.dataset import Dataset, held_out_videos
from arr_jax.data.footage import Footage, StepWindows
from arr_jax.data.sources.features import Features
from arr_jax.data.text import clean_name
from arr_jax.errors import UserError
from arr_jax.evaluation.feature_errors import feature_errors
from arr_jax.extraction import Extractor
from arr_jax.models.params import get_params
from arr_jax.training import loop
from arr_jax.training.objectives import next_feature_loss
from arr_jax.workdir import Pretraining

logger = logging.getLogger(__name__)

_HELD_OUT_SHARE = 0.05
_WINDOWS_MEASURED = 4096  # The most that give the features' mean, or the held-out errors.


class TooShortError(UserError):
    """No video holds a whole window."""


def pretrain(config: ConfigDict, stage: Pretraining, data: Dataset, start: weights.Start) -> None:
    """Trains `start`'s decoder to the last step, or resumes, and saves the held-out errors."""
    seen, training, held_out, figures = _windows(config, stage, data, start)
    stage.record(seen)
    model = build.next_feature_model(config)
    sample = np.array(list(training.sample(_WINDOWS_MEASURED)))
    mean = sample.mean(axis=(0, 1), dtype=np.float64).astype(np.float32)
    frozen = {"feature_mean": mean, "feature_spread": np.asarray(np.std(sample - mean))}
    stage.checkpoints.save_frozen(frozen)
    # Only the head is not ARR's, and it starts at zero.
    trained = {
        name: start.params[name] if name in start.params else np.zeros(like.shape, like.dtype)
        for name, like in get_params(model).items()
        if name not in frozen
    }

    settings = config.pretrain
    plan = build.plan(config, "pretrain", training.count)
    layout = build.vector_layout(config, settings.batch_size)
    batches = functools.partial(
        pipeline.training_batches,
        training,
        settings.batch_size,
        seed=config.seed,
        threads=1,
        slots=layout.slots(settings.batch_size),
    )
    params = loop.run(
        model,
        next_feature_loss,
        trained,
        layout.put_params(frozen),
        batches,
        plan,
        layout,
        stage.checkpoints,
    )
    local = build.vector_layout(config, settings.batch_size, local=True)
    errors = feature_errors(
        model, local.put_params(params | frozen), held_out.sample(_WINDOWS_MEASURED), local
    )
    stage.write(
        stage.results, errors | figures | {"step": plan.steps, "encoder": start.origin["encoder"]}
    )


def _windows(
    config: ConfigDict, stage: Pretraining, data: Dataset, start: weights.Start
) -> tuple[list[Footage], StepWindows, StepWindows, dict[str, Any]]:
    """The videos to train on, their windows, those of the videos held out, and their counts."""
    skipped: dict[str, str] = {}
    videos = footage.own_footage(data, build.training_segments(config, data))
    files = footage.outside_files(loading.unlabelled_folders(config), data, skipped)
    features = _features(config, start, {n: data.videos[n] for n in videos}, files, skipped)
    paths = {name: data.videos[name].path for name in videos} | files
    videos |= {content: Footage(clean_name(path.stem), content) for content, path in files.items()}

    clips = FeatureClips(features, build.step_sampling(config))
    ends = {
        key: footage.window_ends(clips, key, videos[key], build.feature_interval(config))
        for key in sorted(features)
    }
    span = config.data.num_clips * clips.sampling.clip_seconds
    for key in [key for key, times in ends.items() if not len(times)]:
        skipped[str(paths[key])] = f"it is too short for a window of {span:g} s."
        del ends[key]
    stage.write(stage.skipped, skipped)
    if not ends:
        raise TooShortError(
            f"no video can give pre-training a window of {span:g} s, and {stage.skipped} says why. "
            "Add longer ones to pretrain.videos, or lower data.num_clips."
        )

    held = held_out_videos(ends, "pretrain", _HELD_OUT_SHARE)
    kept = [key for key in ends if key not in held]
    counts = {"videos": len(kept), "held_out_videos": len(held), "skipped": len(skipped)}
    listed = f" {stage.skipped} lists the {len(skipped)} skipped." if skipped else ""
    logger.info(
        "Pre-training on %d of the videos, and testing on %d.%s", len(kept), len(held), listed
    )
    training, held_out = (StepWindows(clips, {k: ends[k] for k in x}) for x in (kept, sorted(held)))
    return [videos[key] for key in kept], training, held_out, counts


def _features(
    config: ConfigDict,
    start: weights.Start,
    own: Mapping[str, Any],
    files: Mapping[str, Path],
    skipped: dict[str, str],
) -> dict[str, Features]:
    """Those of the dataset's `own` videos, and of the `files` that can be read."""
    if not reads_pixels(config):
        return dict(own)
    step = with_values(
        config, {"data.frames_per_clip": build.step_sampling(config).frames_per_clip}
    )
    extractor = Extractor.of(step, start)
    return extractor.features(own) | extractor.features_of_files(files, skipped)
