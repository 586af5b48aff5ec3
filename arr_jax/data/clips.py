"""What the encoder is given for a clip: its pixels, its stored feature, or its true label."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from einops import reduce
from jaxtyping import Bool, Float, Int, Shaped

from arr_jax.data import timing
from arr_jax.data.crops import Crops
from arr_jax.data.sources.features import Features
from arr_jax.data.sources.media import Pixels

Ends = Float[np.ndarray, " t"]
Labels = Int[np.ndarray, " t"]
Views = Sequence[Shaped[np.ndarray, "t ..."]]  # The same clips, once for each crop.


class Clips:
    def is_observed(self, video: str, ends: Float[np.ndarray, "*t"]) -> Bool[np.ndarray, "*t"]:
        """Which clips have anything to read."""
        return timing.is_observed(ends)

    def problems(self, video: str, ends: Ends) -> list[str]:
        """Why these observed clips cannot be read."""
        return []

    def read(self, video: str, ends: Ends, labels: Labels, rng: np.random.Generator) -> Views:
        raise NotImplementedError


@dataclasses.dataclass(frozen=True)
class PixelClips(Clips):
    videos: Mapping[Any, Pixels]
    sampling: timing.Sampling
    crops: Crops
    random_crop: bool

    def read(self, video: str, ends: Ends, labels: Labels, rng: np.random.Generator) -> Views:
        return self.pixels(video, ends, rng if self.random_crop else None)

    def pixels(self, video: Any, ends: Ends, rng: np.random.Generator | None = None) -> Views:
        """Under one crop drawn by `rng`, or else under each evaluation crop."""
        times = self.sampling.frame_times(ends)
        frames = self.videos[video].read(times.ravel(), self.crops.short_side)
        crops = self.crops.random(frames, rng) if rng else self.crops.spread(frames)
        return [crop.reshape(*times.shape, *crop.shape[1:]) for crop in crops]


@dataclasses.dataclass(frozen=True)
class FeatureClips(Clips):
    """Frames' features are averaged over a clip's n times. Clips' are used as they are."""

    videos: Mapping[str, Features]
    sampling: timing.Sampling

    def is_observed(self, video: str, ends: Float[np.ndarray, "*t"]) -> Bool[np.ndarray, "*t"]:
        return timing.is_observed(ends - self.videos[video].times[0])

    def is_stored(self, video: str, ends: Float[np.ndarray, "*t"]) -> Bool[np.ndarray, "*t"]:
        """False for a clip that needs a frame which the features leave out."""
        return ~reduce(self._missing(video, self._times(video, ends)), "... n -> ...", "any")

    def problems(self, video: str, ends: Ends) -> list[str]:
        times = self._times(video, ends)
        missing = times[self._missing(video, times)]
        if not missing.size:
            return []
        return [
            f"{self.videos[video].path} has no feature for {missing.min():.2f} s. Use one that "
            "holds every frame, or keep windows within what it holds by lowering data.num_clips."
        ]

    def read(self, video: str, ends: Ends, labels: Labels, rng: np.random.Generator) -> Views:
        return [self.features(video, ends)]

    def features(self, video: str, ends: Ends) -> Float[np.ndarray, "t d"]:
        features = self.videos[video]
        # An observed clip ends at or after the first row, so repeating that row shows nothing late.
        rows = np.maximum(timing.frames_shown(features.times, self._times(video, ends)), 0)
        return reduce(features.read(rows), "t n d -> t d", "mean")

    def _times(self, video: str, ends: Float[np.ndarray, "*t"]) -> Float[np.ndarray, "*t n"]:
        return ends[..., None] if self.videos[video].manifest else self.sampling.frame_times(ends)

    def _missing(self, video: str, times: Float[np.ndarray, "*x"]) -> Bool[np.ndarray, "*x"]:
        features = self.videos[video]
        rows = timing.frames_shown(features.times, times)
        ages = times - np.where(rows < 0, 0, features.times[rows])
        return ages > features.longest_gap + timing.TOLERANCE


class LabelClips(Clips):
    """The input of Table 1."""

    def read(self, video: str, ends: Ends, labels: Labels, rng: np.random.Generator) -> Views:
        return [labels]
