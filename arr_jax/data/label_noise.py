"""Labels with a recogniser's kind of mistakes, to see what survives them."""

import functools
from collections.abc import Sequence

import numpy as np
from jaxtyping import Int

from arr_jax.data.segments import Segment
from arr_jax.example import NO_LABEL
from arr_jax.vocabulary import Vocabulary, part_indices

_MOST_CACHED = 1 << 28  # A class's list of mistakes can be as long as the training set.


class LabelNoise:
    """Replaces a `share` of the clips' labels, each by that of a random training segment.

    The segment has another action with the same verb or noun or, failing that, any other action.
    """

    def __init__(self, vocabulary: Vocabulary, training: Sequence[Segment], share: float) -> None:
        self._share, self._unknown = share, vocabulary.unknown
        self._parts = [part_indices(names) for names in vocabulary.parts]
        actions = np.array([segment.action for segment in training], np.int32)
        self._actions = actions[actions != self._unknown]
        most_lists = 1 + _MOST_CACHED // max(len(self._actions), 1)
        self._mistakes = functools.lru_cache(most_lists)(self._list_mistakes)

    def __call__(self, labels: Int[np.ndarray, " t"], rng: np.random.Generator) -> np.ndarray:
        noisy = labels.tolist()
        for i, (chance, draw) in enumerate(rng.random((len(labels), 2)).tolist()):
            if chance < self._share and noisy[i] != NO_LABEL:
                mistakes = self._mistakes(noisy[i])
                noisy[i] = mistakes[int(draw * len(mistakes))]
        return np.array(noisy, labels.dtype)

    def _list_mistakes(self, label: int) -> Int[np.ndarray, " x"]:
        others = self._actions[self._actions != label]
        parts = [] if label == self._unknown else self._parts
        alike = others[np.any([part[others] == part[label] for part in parts], axis=0)]
        return next(x for x in (alike, others, np.array([self._unknown])) if x.size)
