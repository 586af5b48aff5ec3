"""The questions that a model is asked. A task pairs a head with the labels that it learns from."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int, Shaped

from arr_jax.data import timing
from arr_jax.example import NO_LABEL
from arr_jax.models import CURRENT, NEXT, Head
from arr_jax.models.heads import CLIP, HISTORY, WEIGHTED_NEXT, SoonHead

_NEAREST_WEIGHT = 4.0  # Brings the loss of `next` to about the size of the others.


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
    at_all_moments: bool = False  # Otherwise only the windows before targets have labels.

    def labels(self, window: Window) -> dict[str, Shaped[np.ndarray, "*m t"]]:
        return {task.head.name: task.labels(window) for task in self.tasks}


RECOGNITION = Task(CURRENT, lambda window: window.labels)
ANTICIPATION = Task(NEXT, lambda window: timing.next_labels(window.labels, window.upcoming))
TASKS = (RECOGNITION, ANTICIPATION)


def timeline_tasks(
    sampling: timing.Sampling, horizons: tuple[float, ...], recognises: bool
) -> tuple[Task, ...]:
    """The questions that are asked at every moment."""
    tasks = [Task(head, RECOGNITION.labels) for head in (CLIP, HISTORY) if recognises]
    tasks.append(Task(WEIGHTED_NEXT, functools.partial(_weighted_next, sampling)))
    if horizons:
        tasks.append(Task(SoonHead(horizons), lambda window: window.timeline.waits(window.ends)))
    return tuple(tasks)


def _weighted_next(sampling: timing.Sampling, window: Window) -> Float[np.ndarray, "t 2"]:
    """Each moment's next action, and a weight that falls as 1/k for the kth moment before it.

    `next` supposes that an action is about to start. Counting all moments alike would favour
    whatever follows long actions.
    """
    # The moment that is nearest to a target's anchor may lie up to δ/2 after it.
    times = window.ends + max(sampling.anticipation_time - sampling.clip_seconds / 2, 0)
    actions, waits = window.timeline.next_actions(times), window.timeline.next_starts(times) - times
    weights = (actions != NO_LABEL) * _NEAREST_WEIGHT / np.ceil(waits / sampling.clip_seconds)
    return np.stack([np.maximum(actions, 0), weights], axis=-1, dtype=np.float32)
