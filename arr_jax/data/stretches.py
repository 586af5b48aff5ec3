"""Long stretches of video that together answer at every moment once."""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from arr_jax.data import timing
from arr_jax.data.dataset import Dataset
from arr_jax.data.inputs import Rng
from arr_jax.data.tasks import Window
from arr_jax.data.windows import Windows
from arr_jax.example import NO_LABEL, Stretch

_LEAST_AN_EPOCH = 8  # With fewer stretches, an epoch repeats them, or it would be a step or two.


class _Piece(NamedTuple):
    video: str
    first: int  # Its first clip ends this many δ after the video's start.
    context: int  # How many clips it holds only as the history of later ones.


class Stretches:
    """The videos of `windows`, in examples of up to twice the memory's length.

    Each stretch but a video's first begins with a full memory, so a moment's answer does not
    depend on where the cuts fall. No clip is read more than twice. Without `overlaps`, a stretch
    has the memory's length and starts with it empty, so each clip is read once.
    """

    def __init__(self, windows: Windows, *, training: bool, overlaps: bool = True) -> None:
        self._windows, self._training = windows, training
        sampling = windows.input.sampling
        # Training starts before the video, to learn an opening action from no observation.
        lead = math.ceil(sampling.anticipation_time / sampling.clip_seconds) if training else 0
        counts = {video: len(moments(windows.data, video)) for video in windows.videos}
        context = sampling.num_clips - 1 if overlaps else 0
        self._size = min(context + sampling.num_clips, lead + max(counts.values()))
        self._pieces = []
        for video, count in counts.items():
            self._pieces.append(_Piece(video, -lead, 0))
            while (stop := self._pieces[-1].first + self._size) < count:
                self._pieces.append(_Piece(video, stop - context, context))

    def __len__(self) -> int:
        return len(self._pieces)

    def count(self, epoch: int) -> int:
        return len(self) * math.ceil(_LEAST_AN_EPOCH / len(self))

    def example(self, index: int, rng: Rng, epoch: int = 0) -> Stretch:
        """Reads a stretch. Training shifts its moments by a random part of δ."""
        windows, (video, first, context) = self._windows, self._pieces[index % len(self)]
        places, timeline = np.arange(self._size), windows.timelines[video]
        shift = -rng.uniform() if self._training else 0
        ends = (first + places + shift) * windows.input.sampling.clip_seconds
        ends = ends[timing.is_before(ends, timeline.end) | (ends <= 0)]
        (clips,), observed, labels = windows.read(video, ends, rng)
        answers = windows.labelling.labels(Window(timeline, ends, labels, np.array(NO_LABEL)))

        def padded(x: np.ndarray) -> np.ndarray:
            return np.concatenate([x, np.zeros((self._size - len(x), *x.shape[1:]), x.dtype)])

        return Stretch(
            clips=padded(clips),
            observed=padded(observed),
            answered=(context <= places) & (places < len(ends)),
            labels={name: padded(x) for name, x in answers.items()},
        )


def moments(data: Dataset, video: str) -> Float[np.ndarray, " moments"]:
    """The multiples of δ within a video, from 0."""
    return timing.moments(data.ends[video], data.input.sampling.clip_seconds)


def unreadable(data: Dataset) -> list[str]:
    """The reasons, if any, why a moment that the run trains on or scores cannot be read."""
    videos = sorted({s.video for s in (*data.training, *data.segments(data.sides.scored))})
    return [problem for x in videos for problem in data.input.problems(x, moments(data, x))]
