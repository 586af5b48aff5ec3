"""The window of labelled clips that leads up to each target (section 3.1)."""

import collections
import itertools
from collections.abc import Iterable, Sequence

import numpy as np
from einops import rearrange, repeat
from jaxtyping import Int

from arr_jax.data import timing
from arr_jax.data.crops import Crops
from arr_jax.data.dataset import Dataset
from arr_jax.data.segments import Segment
from arr_jax.example import Example


class Windows:
    """One window for each target among `segments`.

    Training windows take labels from `segments` alone. Evaluation windows take them from all rows.
    """

    def __init__(
        self,
        dataset: Dataset,
        segments: Sequence[Segment],
        sampling: timing.Sampling,
        crops: Crops,
        unlabeled: str,
        *,
        training: bool,
    ) -> None:
        self.targets = dataset.targets(segments)
        self._videos = dataset.videos
        self._sampling, self._crops, self._unlabeled = sampling, crops, unlabeled
        self._training = training

        everything = set(itertools.chain(*dataset.splits.values()))
        known = set(segments) if training else everything
        held_out = _by_video(dataset.targets(everything - known))
        self._timelines = {
            video: timing.Timeline(rows, dataset.vocabulary.unknown, held_out[video])
            for video, rows in _by_video(known).items()
        }

    def __len__(self) -> int:
        return len(self.targets)

    def true_labels(self) -> Int[np.ndarray, "targets t"]:
        """Every window's labels, with gaps as *unknown* whatever training fills them with."""
        return np.array(
            [
                self._timelines[s.video].labels(self._sampling.clip_ends(s.start))
                for s in self.targets
            ]
        )

    def example(self, index: int, rng: np.random.Generator) -> Example:
        """Reads a target's window: once under a random crop, or once for each evaluation crop."""
        target = self.targets[index]
        ends = self._sampling.clip_ends(target.start)
        observed = timing.is_observed(ends)
        labels = self._timelines[target.video].filled_labels(ends, self._unlabeled, rng)

        times = self._sampling.frame_times(ends[observed])
        frames = self._videos[target.video].read(times.ravel(), self._crops.short_side)
        crops = self._crops.random(frames, rng) if self._training else self._crops.spread(frames)
        m, t, n = len(crops), len(ends), self._sampling.frames_per_clip
        clips = np.zeros((m, t, n, *crops[0].shape[1:]), np.uint8)
        for window, crop in zip(clips, crops, strict=True):
            window[observed] = crop.reshape(-1, *window.shape[1:])

        return Example(
            clips=rearrange(clips, "m t n h w c -> (m t) n h w c"),
            windows=np.arange(m * t).reshape(m, t),
            observed=repeat(observed, "t -> m t", m=m),
            labels=repeat(labels, "t -> m t", m=m),
            next_labels=repeat(timing.next_labels(labels, target.action), "t -> m t", m=m),
            real=np.ones(m, bool),
        )


def _by_video(segments: Iterable[Segment]) -> dict[str, list[Segment]]:
    groups = collections.defaultdict(list)
    for segment in segments:
        groups[segment.video].append(segment)
    return groups
