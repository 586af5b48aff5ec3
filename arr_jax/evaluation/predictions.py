"""Each target's scores, and the metrics that follow from them."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from arr_jax.data.segments import Segment, Subsets
from arr_jax.evaluation import metrics
from arr_jax.evaluation.bootstrap import Outcomes
from arr_jax.example import NO_LABEL
from arr_jax.files import replacing
from arr_jax.vocabulary import Vocabulary, part_indices

FORMAT_VERSION = 1
_FIELDS = ("id", "video", "start", "stop", "action")


@dataclasses.dataclass(frozen=True)
class Predictions:
    vocabulary: Vocabulary
    targets: list[Segment]
    probabilities: Float[np.ndarray, "targets actions"]

    @property
    def labels(self) -> Int[np.ndarray, " targets"]:
        return np.array([target.action for target in self.targets])

    @property
    def is_labelled(self) -> bool:
        return NO_LABEL not in self.labels

    def adjusted(self, counts: Int[np.ndarray, " actions"], strength: float) -> "Predictions":
        """Subtracts `strength` times the log of the prior, so that rare actions rank higher."""
        scores = self.probabilities * ((1 + counts) ** -strength).astype(np.float32)
        return dataclasses.replace(self, probabilities=scores / scores.sum(axis=1, keepdims=True))

    def outcomes(self) -> Outcomes:
        videos = np.array([target.video for target in self.targets])
        return Outcomes(*self._ranked(), videos)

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
        scores, labels = self.probabilities, self.labels
        if names:
            parts = part_indices(names)
            scores, labels = metrics.marginalise(scores, parts, len(set(names))), parts[labels]
        return metrics.ranks(scores, labels), labels
