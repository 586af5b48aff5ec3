"""The questions that a model is asked. A task pairs a head with the labels that it learns from."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int, Shaped

from arr_jax.data import timing
from arr_jax.models import CURRENT, NEXT, Head


class Window(NamedTuple):
    """What is known of a window of `t` clips, or of `m` windows in one video."""

    timeline: timing.Timeline  # The video's annotations, without any that are held out.
    ends: Float[np.ndarray, "*m t"]  # The time at which each clip ends.
    labels: Int[np.ndarray, "*m t"]  # Each clip's action, a_t.
    upcoming: Int[np.ndarray, "*m"]  # The action that starts τa after the last clip.


class Task(NamedTuple):
    head: Head
    labels: Callable[[Window], Shaped[np.ndarray, "*m t"]]


class Labelling(NamedTuple):
    """The tasks that a run learns, and the label that training gives to unannotated time."""

    tasks: tuple[Task, ...]
    unlabeled: str  # "unknown", "random" or "previous", as in Table 1.

    def labels(self, window: Window) -> dict[str, Shaped[np.ndarray, "*m t"]]:
        return {task.head.name: task.labels(window) for task in self.tasks}


RECOGNITION = Task(CURRENT, lambda window: window.labels)
ANTICIPATION = Task(NEXT, lambda window: timing.next_labels(window.labels, window.upcoming))
TASKS = (RECOGNITION, ANTICIPATION)
