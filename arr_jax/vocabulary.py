"""The classes of a dataset, which the data, the model and a stored run all share."""

import dataclasses

import numpy as np
from jaxtyping import Int


@dataclasses.dataclass(frozen=True)
class Vocabulary:
    """The actions in class order, and each one's verb and noun where the data has them."""

    actions: tuple[str, ...]
    verbs: tuple[str, ...] = ()
    nouns: tuple[str, ...] = ()
    verb_ids: tuple[int, ...] = ()  # EK100's official ids, by which a submission names an action.
    noun_ids: tuple[int, ...] = ()

    @property
    def unknown(self) -> int:
        """The extra class for unlabelled time. It comes after the actions, and has no name."""
        return len(self.actions)

    @property
    def parts(self) -> tuple[tuple[str, ...], ...]:
        """Each action's verb and each action's noun, as far as the data has them."""
        return tuple(names for names in (self.verbs, self.nouns) if names)


def part_indices(names: tuple[str, ...]) -> Int[np.ndarray, " actions"]:
    """Numbers each action's verb, or each action's noun, in the order of the sorted names."""
    return np.unique(names, return_inverse=True)[1]
