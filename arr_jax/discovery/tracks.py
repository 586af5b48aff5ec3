"""Each video's frozen features, its action instances and any fine labels."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int

from arr_jax.config.experiment import Experiment
from arr_jax.data import demo
from arr_jax.data.dataset import Dataset
from arr_jax.data.naming import shortest_names
from arr_jax.data.readers.table import read_table
from arr_jax.data.segments import Segment, by_video
from arr_jax.data.sources.features import Features
from arr_jax.data.sources.media import Spelling
from arr_jax.data.timing import Timeline
from arr_jax.discovery.instances import Instance, runs
from arr_jax.errors import UserError, raise_problems
from arr_jax.models import abstract, build_model, with_params
from arr_jax.runs import Workdir

WHOLE_VIDEO = "whole video"


class Track(NamedTuple):
    """All of one video's features, in memory."""

    times: Float[np.ndarray, " t"]
    features: Float[np.ndarray, "t d"]

    @classmethod
    def of(cls, stored: Features) -> "Track":
        return cls(stored.times, stored.read(np.arange(len(stored.times))))


type Tracks = Mapping[str, Track]


@dataclasses.dataclass(frozen=True)
class Labels:
    """The class of each frame of each video."""

    names: tuple[str, ...]
    frames: dict[str, Int[np.ndarray, " t"]]  # An unlabelled frame has the class len(names).

    @classmethod
    def of(cls, segments: Iterable[Segment], names: tuple[str, ...], tracks: Tracks) -> "Labels":
        grouped = by_video(segments)
        timelines = {video: Timeline(grouped[video], len(names)) for video in tracks}
        return cls(names, {video: timelines[video].labels(x.times) for video, x in tracks.items()})


def find_instances(source: str, labels: Labels) -> list[Instance]:
    """Each run of frames of one action or, if the `source` is "videos", each video's foreground."""
    if source == "videos":
        rows = {v: np.flatnonzero(x < len(labels.names)) for v, x in labels.frames.items()}
        return [Instance(video, WHOLE_VIDEO, x) for video, x in rows.items() if len(x)]
    return [
        Instance(video, labels.names[action], np.arange(first, last))
        for video, frames in labels.frames.items()
        for action, first, last in runs(frames)
        if action < len(labels.names)
    ]


def fine_labels(experiment: Experiment, data: Dataset, tracks: Tracks) -> Labels | None:
    """The true sub-actions, if any are known. They serve to score, and to set the node count."""
    spec, dataset = experiment.discovery, experiment.data
    if not spec.labels and dataset.annotations:
        return annotated(data, tracks) if spec.instances == "videos" else None
    path = spec.labels or dataset.source().with_name(demo.PHASES_FILE)
    table = read_table(path, dataset.options.background)
    fullest = {name: x.path + x.suffix for name, x in data.spellings.items()}
    names = {short: name for name, short in shortest_names(fullest).items()}
    names |= {x.path: name for name, x in data.spellings.items()}
    rows = [(s, names.get(Spelling.of(s.video).path)) for x in table.splits.values() for s in x]
    strays = {s.video: s.origin for s, name in rows if name not in tracks}
    problems = [f"{origin}: {video} is not an annotated video." for video, origin in strays.items()]
    raise_problems(table.problems + problems)
    renamed = (segment._replace(video=str(name)) for segment, name in rows)
    return Labels.of(renamed, table.vocabulary.actions, tracks)


def annotated(data: Dataset, tracks: Tracks) -> Labels:
    return Labels.of(data.labelled, data.vocabulary.actions, tracks)


class Recogniser:
    """A trained run's recognition head, which labels frames in place of annotations."""

    def __init__(self, experiment: Experiment, run: Workdir) -> None:
        if all(head.reads_decoder for head in experiment.model.heads):
            raise UserError(f"{run} does not recognise actions. Change subactions.instances.")
        self._vocabulary = run.vocabulary()
        model = abstract(build_model, experiment.model, experiment.input.encoder, self._vocabulary)
        self._model = with_params(model, run.restore().of(model))

    def __call__(self, tracks: Tracks) -> Labels:
        logits = (self._model.recognise(jnp.asarray(x.features)) for x in tracks.values())
        frames = (np.asarray(x).argmax(axis=1) for x in logits)
        return Labels(self._vocabulary.actions, dict(zip(tracks, frames, strict=True)))
