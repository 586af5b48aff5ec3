"""The square crops of section 4.2. All frames of a window share one."""

import dataclasses

import numpy as np
from jaxtyping import UInt8

type Frames = UInt8[np.ndarray, "x h w c"]


@dataclasses.dataclass(frozen=True)
class Crops:
    short_side: int  # What frames are scaled to first: the height, unless the video is upright.
    size: int
    count: int  # How many crops evaluation averages.

    def random(self, frames: Frames, rng: np.random.Generator) -> list[Frames]:
        top, left = rng.integers(np.array(frames.shape[1:3]) - self.size, endpoint=True)
        return [self._at(frames, top, left)]

    def spread(self, frames: Frames) -> list[Frames]:
        """`count` crops from end to end of the longer side, centred on the shorter side."""
        if self.count == 1:
            return [self.centre(frames)]
        down, across = (side - self.size for side in frames.shape[1:3])
        places = np.linspace(0, 1, self.count)
        if down > across:
            return [self._at(frames, int(place * down), across // 2) for place in places]
        return [self._at(frames, down // 2, int(place * across)) for place in places]

    def centre(self, frames: Frames) -> Frames:
        return self._at(frames, *((side - self.size) // 2 for side in frames.shape[1:3]))

    def _at(self, frames: Frames, top: int, left: int) -> Frames:
        return frames[:, top : top + self.size, left : left + self.size]
