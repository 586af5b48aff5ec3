"""Predictions from frames as they arrive. Each clip is encoded once."""

import collections
import math
from collections.abc import Callable

import av
import numpy as np
from jaxtyping import Bool, Float, UInt8

from arr_jax.data import timing
from arr_jax.data.crops import Crops
from arr_jax.data.sources.media import scaled
from arr_jax.errors import UserError
from arr_jax.inference.rows import Prediction

type Frame = UInt8[np.ndarray, "h w c"]

_LONGEST_PAUSE = 5.0  # In seconds, unless that is under two clips.


class Stream:
    """Predicts from live frames. It holds only a frame, a clip and a window's features."""

    def __init__(
        self,
        sampling: timing.Sampling,
        crops: Crops,
        encode: Callable[[UInt8[np.ndarray, "n h w c"]], Float[np.ndarray, " d"]],
        answer: Callable[[float, Float[np.ndarray, "t d"], Bool[np.ndarray, " t"]], Prediction],
    ) -> None:
        self._sampling, self._crops, self._encode, self._answer = sampling, crops, encode, answer
        self._longest_pause = max(_LONGEST_PAUSE, 2 * sampling.clip_seconds)
        self._time, self._frame = -math.inf, np.empty((0, 0, 3), np.uint8)
        self._start(0.0)

    def push(self, frame: Frame, time: float) -> Prediction | None:
        """Takes an RGB frame and its time in seconds. Returns a prediction if a clip completes.

        Clips end δ apart, from the first frame's time. Where frames were dropped, the one before
        stands in. After a pause of over 5 s, the stream starts afresh.
        """
        frame, time = np.array(frame), float(time)  # A camera may reuse its buffer.
        if frame.dtype != np.uint8 or frame.ndim != 3 or frame.shape[2] != 3 or not frame.size:
            raise UserError(
                f"a frame is uint8 [height, width, 3], not {frame.dtype} {frame.shape}."
            )
        if not (math.isfinite(time) and time >= self._time):
            raise UserError(
                f"times must not go back, but {time} follows {self._time}. Start a new stream."
            )
        if time - self._time > self._longest_pause:
            self._start(time)
            self._frame = frame
        before, self._frame, self._time = self._frame, frame, time

        done = self._clips
        while timing.is_observed(age := time - self._origin - self._due[len(self._pixels)]):
            self._pixels.append(self._cropped(frame if timing.is_observed(-age) else before))
            if len(self._pixels) == len(self._due):
                self._features.append(self._encode(np.array(self._pixels)))
                self._begin_clip(self._clips + 1)
        return self._predict() if self._clips > done else None

    def skip(self, clips: int) -> None:
        """Passes over a video's first `clips`. The next push is the following clip's start."""
        self._begin_clip(clips)
        self._time = float(self._due[0])

    def _start(self, time: float) -> None:
        self._origin = time
        history = int(self._sampling.steps_back[0]) + 1
        self._features: collections.deque[np.ndarray] = collections.deque(maxlen=history)
        self._begin_clip(0)

    def _begin_clip(self, number: int) -> None:
        self._clips = number
        self._due = self._sampling.frame_times(np.array(number * self._sampling.clip_seconds))
        self._pixels: list[Frame] = []

    def _cropped(self, frame: Frame) -> Frame:
        height, width = scaled(frame.shape[:2], self._crops.short_side)
        image = av.VideoFrame.from_ndarray(np.ascontiguousarray(frame), "rgb24")
        return self._crops.centre(image.reformat(width, height).to_ndarray()[None])[0].copy()

    def _predict(self) -> Prediction:
        places = len(self._features) - 1 - self._sampling.steps_back
        features = np.array([self._features[max(place, 0)] for place in places])
        end = self._origin + (self._clips - 1) * self._sampling.clip_seconds
        return self._answer(end, features, places >= 0)
