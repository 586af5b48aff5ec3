"""A config, resolved into frozen specs. Each stage receives only its own."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from arr_jax.config.defaults import Settings
from arr_jax.data.inputs import Input
from arr_jax.data.loading import DataSpec
from arr_jax.data.tasks import Labelling
from arr_jax.data.timing import Sampling
from arr_jax.evaluation.alerts import Wanted
from arr_jax.models import ARRConfig
from arr_jax.parallel.layout import Batching


class Plan(NamedTuple):
    """The optimisation of one stage: its length, its batches and its schedule."""

    stage: str  # Its section of the config: "pretrain", "adapt", "train" or "subactions".
    epochs: int
    steps: int | None  # When set, it replaces `epochs`.
    batching: Batching
    learning_rate: float
    warmup: float
    weight_decay: float
    seed: int
    log_every: int
    checkpoint_every: int

    def total_steps(self, count: Callable[[int], int]) -> int:
        """The stage's length, given the `count` of examples in each epoch."""
        each = (math.ceil(count(epoch) / self.batching.size) for epoch in range(self.epochs))
        return self.steps or sum(each)


class StartSpec(NamedTuple):
    """Where the weights of the first step come from. An empty source means random weights."""

    seed: int
    init_from: str  # A run that gives the whole model, in place of the next two.
    encoder: str
    decoder: str
    settings: Settings  # Another run can give weights only if its model has the same sizes.


class ExtractSpec(NamedTuple):
    cache: Path
    interval: float  # Seconds between the ends of the clips that are encoded.
    dtype: str
    batching: Batching


class PretrainSpec(NamedTuple):
    model: ARRConfig
    plan: Plan
    folders: tuple[Path, ...]  # Unlabelled video to add to the dataset's training videos.
    sampling: Sampling  # T steps to read, and one more to predict.
    interval: float  # Seconds between windows.


class TimelineSpec(NamedTuple):
    """What a run at all moments adds to the paper's recipe."""

    horizons: tuple[float, ...]
    validation: float  # The share of the training targets whose videos are held out.
    patience: float
    alerts: Wanted


class FitSpec(NamedTuple):
    model: ARRConfig
    plan: Plan
    shared_clips: int | None
    last_only: bool  # Whether the prediction loss applies to the last position alone.
    timeline: TimelineSpec | None
    overlaps: bool = True  # Whether a stretch begins with the history that it needs.


class AdaptSpec(NamedTuple):
    """The stage that trains an encoder of pixels on short stretches, before the timeline."""

    fit: FitSpec
    sampling: Sampling


class ScoreSpec(NamedTuple):
    model: ARRConfig
    batching: Batching
    input: str  # The config's `data.input`, which the results record.
    headline: str
    prior_adjustment: float
    supervision: Mapping[str, int]  # The levels that an EK100 submission declares.
    settings: Settings  # The keys that change a score, which the results record.
    timeline: TimelineSpec | None


class DiscoverySpec(NamedTuple):
    plan: Plan
    nodes: int | None
    instances: str  # "annotations", "recognition" or "videos".
    labels: Path | None  # A table of fine labels, to score against.
    noise: float
    confident: bool  # Whether the exploration loss has the article's form.
    across: float
    weights: Mapping[str, float]  # The weight of each loss.


@dataclasses.dataclass(frozen=True)
class Experiment:
    settings: Settings  # The values behind the specs, which a workdir stores and compares.
    data: DataSpec
    input: Input  # Not yet opened on any video.
    labelling: Labelling
    model: ARRConfig
    start: StartSpec
    extract: ExtractSpec
    pretrain: PretrainSpec | None
    timeline: TimelineSpec | None
    adapt: AdaptSpec | None
    fit: FitSpec
    score: ScoreSpec
    discovery: DiscoverySpec
