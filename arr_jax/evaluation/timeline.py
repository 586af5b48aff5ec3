"""The metrics of `current` and of `soon` over all moments, and the baselines beside them."""

import itertools
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from arr_jax.evaluation import metrics
from arr_jax.evaluation.moments import Moments
from arr_jax.example import NO_LABEL

_BINS = 10


class Counts(NamedTuple):
    """What the baselines know of the training moments, by each moment's true label."""

    labels: Int[np.ndarray, " classes"]
    watched: Int[np.ndarray, "horizons classes"]
    starts: Int[np.ndarray, "horizons classes actions"]

    @classmethod
    def of(cls, videos: Iterable[Moments], horizons: int, actions: int) -> "Counts":
        shapes = (actions + 1,), (horizons, actions + 1), (horizons, actions + 1, actions)
        counts = cls(*(np.zeros(shape, np.int32) for shape in shapes))
        for moments in videos:
            is_known = moments.label != NO_LABEL
            np.add.at(counts.labels, moments.label[is_known], 1)
            for i, horizon in enumerate(moments.horizons):
                rows = is_known & moments.is_watched(horizon)
                np.add.at(counts.watched[i], moments.label[rows], 1)
                row, action = np.nonzero(moments.starts_within(horizon) & rows[:, None])
                np.add.at(counts.starts[i], (moments.label[row], action), 1)
        return counts


def of_recognition(moments: Moments, counts: Counts) -> tuple[metrics.Metrics, metrics.Metrics]:
    """The metrics of `current`, and of ranking the classes by their training moments."""
    frequent = np.broadcast_to(counts.labels, moments.current.shape)
    ours, theirs = (metrics.ranks(x, moments.label) for x in (moments.current, frequent))
    return metrics.from_ranks(ours, moments.label), metrics.from_ranks(theirs, moments.label)


def of_segments(moments: Moments) -> dict[str, float]:
    """The segmental edit score, as a mean over videos, and F1 at an overlap of 50%."""
    unknown, guesses = moments.current.shape[1] - 1, moments.current.argmax(axis=1)
    edits, hits, total = [], 0, 0
    for rows in moments.by_video().values():
        found, true = _segments(guesses[rows], unknown), _segments(moments.label[rows], unknown)
        edits.append(1 - _edit_distance(found[:, 0], true[:, 0]) / max(len(found), len(true), 1))
        hits, total = hits + _matches(found, true), total + len(found) + len(true)
    return {"edit": 100 * float(np.mean(edits)), "f1_50": 200 * hits / total if total else 100.0}


def of_soon(moments: Moments, counts: Counts | None = None) -> dict[str, Any]:
    """Each horizon's metrics, and its baselines' if there are `counts`. It needs a start."""
    results: dict[str, Any] = {}
    for i, horizon in enumerate(moments.horizons):
        rows = moments.is_watched(horizon)
        soon, starts = moments.soon[rows, i], moments.starts_within(horizon)[rows]
        if not starts.any():
            continue
        said, happened, sizes = reliability(soon, starts)
        results[f"{horizon:g}"] = own = dict[str, Any](
            mean_ap=mean_ap(soon, starts),
            calibration_error=100 * float(np.average(np.abs(said - happened), weights=sizes)),
        )
        if counts:
            rates = counts.starts[i].sum(axis=0) / max(counts.watched[i].sum(), 1)
            after_label = (counts.starts[i] + rates) / (counts.watched[i, :, None] + 1)
            own["baselines"] = {
                "base_rate": {"mean_ap": mean_ap(np.broadcast_to(rates, starts.shape), starts)},
                "previous_label": {"mean_ap": mean_ap(after_label[moments.label[rows]], starts)},
            }
    return results


def mean_ap(scores: Float[np.ndarray, "x a"], starts: Bool[np.ndarray, "x a"]) -> float:
    """The mean average precision of the actions that start. Equal scores share a precision."""
    each = []
    for action in np.flatnonzero(starts.any(axis=0)):
        everyone, positives = np.sort(scores[:, action]), np.sort(scores[starts[:, action], action])
        at_least = (len(x) - np.searchsorted(x, positives) for x in (positives, everyone))
        each.append(np.mean(np.divide(*at_least)))
    return 100 * float(np.mean(each))


def reliability(
    soon: Float[np.ndarray, "x a"], starts: Bool[np.ndarray, "x a"]
) -> tuple[Float[np.ndarray, " bins"], Float[np.ndarray, " bins"], Int[np.ndarray, " bins"]]:
    """For each tenth of the scale in use: the mean probability, the share of starts, the count."""
    bins = np.minimum(soon.ravel() * _BINS, _BINS - 1).astype(int)
    sizes = np.bincount(bins)
    said, happened = (np.bincount(bins, x.ravel())[sizes > 0] for x in (soon, starts))
    sizes = sizes[sizes > 0]
    return said / sizes, happened / sizes, sizes


def _segments(labels: Int[np.ndarray, " x"], unknown: int) -> Int[np.ndarray, "segments 3"]:
    """The class, the first row and the stop of each run of equal labels, apart from *unknown*."""
    edges = [0, *(1 + np.flatnonzero(np.diff(labels))), len(labels)]
    runs = [(labels[first], first, stop) for first, stop in itertools.pairwise(edges)]
    return np.array([run for run in runs if run[0] != unknown], int).reshape(-1, 3)


def _edit_distance(a: Int[np.ndarray, " i"], b: Int[np.ndarray, " j"]) -> int:
    row = places = np.arange(len(b) + 1)
    for i, label in enumerate(a, start=1):
        without_insertions = np.append(i, np.minimum(row[1:] + 1, row[:-1] + (b != label)))
        row = np.minimum.accumulate(without_insertions - places) + places
    return int(row[-1])


def _matches(found: Int[np.ndarray, "i 3"], true: Int[np.ndarray, "j 3"]) -> int:
    """How many true segments a found one of their class overlaps by half of their union."""
    matched = set()
    for label, first, stop in found if len(true) else ():
        common = np.minimum(stop, true[:, 2]) - np.maximum(first, true[:, 1])
        union = np.maximum(stop, true[:, 2]) - np.minimum(first, true[:, 1])
        overlap = common / union * (true[:, 0] == label)
        if overlap.max() >= 0.5:
            matched.add(overlap.argmax())
    return len(matched)
