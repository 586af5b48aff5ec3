"""One evaluation of a run, as `results.json` holds it. docs/training.md explains each field."""

import dataclasses
from typing import Any

from arr_jax.evaluation.metrics import Metrics


@dataclasses.dataclass(frozen=True)
class Results:
    split: str
    targets: int
    input: str
    trained_on_split: bool
    step: int
    dtype: str
    started_from: dict[str, str]
    scored_with: dict[str, Any] | None = None  # Release 0.1 did not record it.
    pretrain: dict[str, Any] | None = None
    # A test set has no labels, and so none of the rest.
    headline: dict[str, Any] = dataclasses.field(default_factory=dict)
    action: Metrics | None = None
    verb: Metrics | None = None
    noun: Metrics | None = None
    unseen: dict[str, Metrics] | None = None
    tail: dict[str, Metrics] | None = None
    recognition: Metrics | None = None
    baselines: dict[str, Metrics] = dataclasses.field(default_factory=dict)
    recognition_baseline: Metrics | None = None
    prior_adjustment: float | None = None
    unadjusted: dict[str, Any] | None = None
    # The rest are for a run at all moments.
    timeline: dict[str, float] | None = None
    soon: dict[str, Any] | None = None
    alerts: dict[str, Any] | None = None
    validation: dict[str, Any] | None = None

    def to_dict(self) -> dict[str, Any]:
        """Leaves out what was not measured. Beside other metrics, recognition is null instead."""
        kept = ("recognition", "recognition_baseline") if self.action else ()
        fields = dataclasses.asdict(self).items()
        return {name: x for name, x in fields if x not in (None, {}) or name in kept}
