"""The `train --all-folds` command."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from arr_jax.commands.setup import PathLike, begin, dataset
from arr_jax.commands.train import train_run
from arr_jax.config.experiment import Experiment
from arr_jax.config.parsing import with_values
from arr_jax.data import loading
from arr_jax.data.segments import UNSPLIT
from arr_jax.errors import UserError
from arr_jax.evaluation import bootstrap, metrics, timeline
from arr_jax.evaluation.bootstrap import Outcomes
from arr_jax.evaluation.moments import Moments
from arr_jax.runs import Workdir

logger = logging.getLogger(__name__)

_FEW_GROUPS = 10  # Up to this many, each fold holds out one.
_USUAL_FOLDS = 5


def train_folds(config: ConfigDict, workdir: PathLike) -> dict[str, Any]:
    """Trains each fold under `workdir`. Returns what `folds.json` holds.

    A benchmark has its own folds. Annotations without any splits are cross-validated by group.
    """
    experiment, root = begin(config), Workdir(workdir)
    annotations = loading.annotations(experiment.data)
    if not (folds := annotations.folds):
        if annotations.splits and UNSPLIT not in annotations.splits:
            raise UserError(
                "these annotations have no folds, and name their own splits. "
                "Leave out --all-folds, or rename a table's split column."
            )
        count = config.data.folds or _fold_count(experiment)
        config, folds = with_values(config, {"data.folds": count}), tuple(range(1, count + 1))
    root.require_ours_for_folds()
    results, outcomes, saved = {}, [], []
    for fold in folds:
        logger.info("Fold %d of %d.", fold, len(folds))
        own, run = begin(with_values(config, {"data.fold": fold})), root.within(f"fold{fold}")
        scores, predictions = train_run(own, run, None, ())
        results[str(fold)] = scores.to_dict()
        outcomes.append(predictions.outcomes())
        saved += [run.moments(scores.split)] if scores.soon is not None else []
    metric = experiment.score.headline
    overall = {
        "headline": bootstrap.headline(metric, outcomes),
        "pooled": _pooled(metric, outcomes, [Moments.load(path) for path in saved]),
        "folds": results,
    }
    with root.lock():
        root.write({root.folds_file.name: overall})
    return overall


def _fold_count(experiment: Experiment) -> int:
    groups = len({group[0] for group in dataset(experiment).groups.values()})
    return groups if groups <= _FEW_GROUPS else _USUAL_FOLDS


def _pooled(metric: str, folds: Sequence[Outcomes], moments: Sequence[Moments]) -> dict[str, Any]:
    """The metrics of all folds' targets and moments, taken as one set."""
    together = Outcomes(*map(np.concatenate, zip(*folds, strict=True)))
    pooled = {
        "targets": len(together.ranks),
        "headline": bootstrap.headline(metric, [together]),
        "action": metrics.from_ranks(together.ranks, together.labels),
    }
    return pooled | {"soon": timeline.of_soon(Moments.joined(moments))} if moments else pooled
