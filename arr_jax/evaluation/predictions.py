"""Each target's scores, and the metrics that follow from them."""

import dataclasses
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float, Int
from scipy.special import softmax

from arr_jax.data.segments import Segment, Subsets
from arr_jax.data.splits import Group
from arr_jax.evaluation import metrics
from arr_jax.evaluation.bootstrap import Outcomes
from arr_jax.example import NO_LABEL
from arr_jax.files import replacing
from arr_jax.vocabulary import Vocabulary, part_indices

FORMAT_VERSION = 1
_FIELDS = ("id", "video", "start", "stop", "action")
_SCORES_AT_ONCE = 1 << 20


@dataclasses.dataclass(frozen=True)
class Predictions:
    vocabulary: Vocabulary
    targets: list[Segment]
    probabilities: Float[np.ndarray, "targets actions"]  # The model's own, never adjusted.
    groups: Mapping[str, Group] = dataclasses.field(default_factory=dict)  # By video.
    penalties: Float[np.ndarray, " actions"] | None = None  # What ranking takes off their logs.

    @property
    def labels(self) -> Int[np.ndarray, " targets"]:
        return np.array([target.action for target in self.targets])

    @property
    def is_labelled(self) -> bool:
        return NO_LABEL not in self.labels

    def adjusted(self, counts: Int[np.ndarray, " actions"], strength: float) -> "Predictions":
        """Subtracts `strength` times the log of the prior, so that rare actions rank higher."""
        return dataclasses.replace(self, penalties=strength * np.log1p(counts))

    def scores(self, rows: slice = slice(None)) -> Float[np.ndarray, "rows actions"]:
        """These targets' probabilities, after any adjustment."""
        if self.penalties is None:
            return self.probabilities[rows]
        return softmax(self._logits(rows), axis=1)

    def outcomes(self) -> Outcomes:
        groups = np.array([self.groups[target.video][0] for target in self.targets])
        return Outcomes(*self._ranked(), groups)

    def metrics(self, subsets: Subsets) -> dict[str, Any]:
        """The metrics of actions, verbs and nouns, over all targets and over each subset."""
        parts = {"verb": self.vocabulary.verbs, "noun": self.vocabulary.nouns}
        ranked = {"action": self._ranked()}
        ranked |= {part: self._ranked(names) for part, names in parts.items() if names}
        results: dict[str, Any] = {part: metrics.from_ranks(*pair) for part, pair in ranked.items()}
        for subset, ids in subsets.items():
            for part, (ranks, labels) in ranked.items():
                if any(rows := [target.id in ids[part] for target in self.targets]):
                    own = metrics.from_ranks(ranks[rows], labels[rows])
                    results.setdefault(subset, {})[part] = own
        return results

    @classmethod
    def load(cls, path: Path, vocabulary: Vocabulary) -> "Predictions":
        with np.load(path) as stored:
            columns = (stored[field].tolist() for field in _FIELDS)
            targets = [Segment._make((*row, "", name)) for name, *row in zip(*columns, strict=True)]
            return cls(vocabulary, targets, stored["probabilities"])

    def save(self, path: Path) -> None:
        """Writes plain arrays, which `numpy.load` opens without pickle."""
        arrays: dict[str, Any] = {f: [getattr(t, f) for t in self.targets] for f in _FIELDS}
        arrays |= {"probabilities": self.probabilities, "action_names": self.vocabulary.actions}
        with replacing(path) as partial, partial.open("wb") as file:
            np.savez(file, format_version=FORMAT_VERSION, **arrays)

    def _ranked(
        self, names: tuple[str, ...] = ()
    ) -> tuple[Int[np.ndarray, " targets"], Int[np.ndarray, " targets"]]:
        """Each target's rank and true class: of actions, or of the verbs or nouns in `names`."""
        if names:
            parts, count = part_indices(names), len(set(names))
            labels = parts[self.labels]
            scores = (metrics.marginalise(self.scores(x), parts, count) for x in self._blocks())
        else:
            labels, scores = self.labels, (self._logits(x) for x in self._blocks())
        blocks = zip(scores, self._blocks(), strict=True)
        return np.concatenate([metrics.ranks(x, labels[rows]) for x, rows in blocks]), labels

    def _logits(self, rows: slice) -> Float[np.ndarray, "rows actions"]:
        """The adjusted scores as logarithms, in which a strong adjustment cannot underflow."""
        with np.errstate(divide="ignore"):
            logits = np.log(self.probabilities[rows], dtype=np.float64)
        return logits if self.penalties is None else logits - self.penalties

    def _blocks(self) -> Iterator[slice]:
        """The targets, a few at a time, so that ranking them needs little memory."""
        size = 1 + _SCORES_AT_ONCE // len(self.vocabulary.actions)
        return (slice(first, first + size) for first in range(0, len(self.targets), size))
