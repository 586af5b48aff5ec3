"""The questions that a model is asked. A task pairs a head with the labels that it learns from."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int, Shaped

from arr_jax.data import timing
from arr_jax.example import NO_LABEL
from arr_jax.models import CURRENT, NEXT, Head
from arr_jax.models.heads import CLIP, HISTORY, SoonHead

_NEAR_SECONDS, _FAR_STRIDE = 5.0, 6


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
    # The moment that is nearest to a target's anchor may lie up to δ/2 after it.
    ahead = max(sampling.anticipation_time - sampling.clip_seconds / 2, 0)
    tasks = [Task(head, RECOGNITION.labels) for head in (CLIP, HISTORY) if recognises]
    tasks.append(Task(NEXT, lambda window: _next_actions(window.timeline, window.ends + ahead)))
    if horizons:
        tasks.append(Task(SoonHead(horizons), lambda window: window.timeline.waits(window.ends)))
    return tuple(tasks)


def _next_actions(timeline: timing.Timeline, times: Float[np.ndarray, " t"]) -> timing.Labels:
    """The next action at each time that is near its start, and at only some of the others.

    `next` supposes that an action is about to start. Counting all moments alike would favour
    whatever follows long actions.
    """
    is_near = timing.is_within(timeline.next_starts(times) - times, _NEAR_SECONDS)
    is_kept = is_near | (np.arange(len(times)) % _FAR_STRIDE == 0)
    return np.where(is_kept, timeline.next_actions(times), NO_LABEL)
