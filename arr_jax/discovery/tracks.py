"""Each video's frozen features, its action instances and any fine labels."""

import collections
import dataclasses
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Int
from ml_collections import ConfigDict

from arr_jax import build, loading, weights
from arr_jax.data import demo
from arr_jax.data.dataset import Dataset
from arr_jax.data.readers.table import read_table
from arr_jax.data.segments import Segment
from arr_jax.data.sources.features import Features
from arr_jax.data.sources.media import Spelling
from arr_jax.data.timing import Timeline
from arr_jax.discovery.instances import Instance, runs
from arr_jax.errors import UserError, raise_problems
from arr_jax.models.heads import CURRENT
from arr_jax.models.params import with_params
from arr_jax.workdir import Workdir

WHOLE_VIDEO = "whole video"


class Track(NamedTuple):
    times: Float[np.ndarray, " t"]
    features: Float[np.ndarray, "t d"]

    @classmethod
    def of(cls, stored: Features) -> "Track":
        return cls(stored.times, stored.read(np.arange(len(stored.times))))


@dataclasses.dataclass(frozen=True)
class Labels:
    names: tuple[str, ...]
    frames: dict[str, Int[np.ndarray, " t"]]  # A frame with none has the number of names.

    @classmethod
    def of(
        cls, segments: Iterable[Segment], names: tuple[str, ...], tracks: Mapping[str, Track]
    ) -> "Labels":
        grouped = collections.defaultdict(list)
        for segment in segments:
            grouped[segment.video].append(segment)
        timelines = {video: Timeline(grouped[video], len(names)) for video in tracks}
        return cls(names, {video: timelines[video].labels(x.times) for video, x in tracks.items()})


def source_of_instances(config: ConfigDict) -> str:
    usual = "videos" if config.data.format == "framewise" else "annotations"
    return usual if config.subactions.instances == "auto" else config.subactions.instances


def find_instances(
    config: ConfigDict, data: Dataset, tracks: Mapping[str, Track]
) -> list[Instance]:
    source = source_of_instances(config)
    labels = _recognised(config, tracks) if source == "recognition" else _annotated(data, tracks)
    if source == "videos":
        rows = {v: np.flatnonzero(x < len(labels.names)) for v, x in labels.frames.items()}
        return [Instance(video, WHOLE_VIDEO, x) for video, x in rows.items() if len(x)]
    return [
        Instance(video, labels.names[action], np.arange(first, last))
        for video, frames in labels.frames.items()
        for action, first, last in runs(frames)
        if action < len(labels.names)
    ]


def fine_labels(config: ConfigDict, data: Dataset, tracks: Mapping[str, Track]) -> Labels | None:
    """They serve to score, and to set the number of nodes."""
    if config.subactions.labels:
        path = Path(config.subactions.labels).expanduser()
    elif not config.data.annotations:
        path = loading.demo_table(config).with_name(demo.PHASES_FILE)
    else:
        return _annotated(data, tracks) if source_of_instances(config) == "videos" else None
    table = read_table(path, config.data.background)
    names = {name: name for name in tracks} | {x.path: name for name, x in data.spellings.items()}
    rows = [
        (s, names.get(Spelling.of(s.video).path)) for split in table.splits.values() for s in split
    ]
    strays = {s.video: s.origin for s, name in rows if name not in tracks}
    raise_problems(
        table.problems + [f"{o}: {v} is not an annotated video." for v, o in strays.items()]
    )
    return Labels.of(
        (s._replace(video=str(name)) for s, name in rows), table.vocabulary.actions, tracks
    )


def _annotated(data: Dataset, tracks: Mapping[str, Track]) -> Labels:
    return Labels.of(data.splits["train"] + data.splits["val"], data.vocabulary.actions, tracks)


def _recognised(config: ConfigDict, tracks: Mapping[str, Track]) -> Labels:
    run = Workdir(config.init_from)
    vocabulary, (trained, frozen) = run.vocabulary(), weights.stored_weights(run)
    model = with_params(build.model(run.config(), vocabulary), trained | frozen)
    if CURRENT not in model.config.heads:
        raise UserError(f"{run} does not recognise actions. Change subactions.instances.")
    frames = {
        video: np.asarray(model.logits(CURRENT, jax.numpy.asarray(x.features))).argmax(axis=1)
        for video, x in tracks.items()
    }
    return Labels(vocabulary.actions, frames)
