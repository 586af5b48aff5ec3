"""Stage one: a frame's embedding, from that frame and those before it.

Its time scales are shares of an action instance's mean length, so they suit any frame rate.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.signal import lfilter

_COMPONENTS, _BUMPS = 64, 12
_MEMORIES = (0.005, 0.05)  # The time constants of the two moving averages.
_DAMPING = 0.01  # Keeps the running mean small while a video has hardly begun.
_TIME_NORM, _LAST_BUMP = 0.57, 1.2
_FRAMES_MEASURED = 50_000


class Embedding(NamedTuple):
    mean: Float[np.ndarray, " d"]
    components: Float[np.ndarray, "d c"]  # Scaled to standardise each channel too.
    rotation: Float[np.ndarray, "e e"]
    instance_frames: Float[np.ndarray, ""]
    timed: Float[np.ndarray, ""]

    @classmethod
    def fit(
        cls,
        videos: Sequence[Float[np.ndarray, "t d"]],
        instance_frames: float,
        timed: bool,
        seed: int,
    ) -> "Embedding":
        """Fits the principal components. Set `timed` if each video is one action instance.

        Then the running mean, which shows only the scene, is subtracted. A longer moving average
        and the time since the start are added, as both hint at the sub-action.
        """
        stride = 1 + sum(map(len, videos)) // _FRAMES_MEASURED
        x = np.concatenate([video[::stride] for video in videos], dtype=np.float64)
        mean, spread = x.mean(axis=0), x.std(axis=0) + 1e-6
        x = (x - mean) / spread
        components = np.linalg.eigh(x.T @ x)[1][:, ::-1][:, :_COMPONENTS] / spread[:, None]
        width = len(_MEMORIES) * components.shape[1] + _BUMPS
        rotation = np.linalg.qr(np.random.default_rng(seed).standard_normal((width, width)))[0]
        fields = mean, components, rotation, instance_frames, timed
        return cls(*(np.asarray(field, np.float32) for field in fields))

    def __call__(self, features: Float[np.ndarray, "t d"]) -> Float[np.ndarray, "t 2*e"]:
        x, t = (features - self.mean) @ self.components, np.arange(len(features))[:, None]
        if self.timed:
            x = x - np.cumsum(x, axis=0) / (t + 1 + _DAMPING * self.instance_frames)
        decays = np.exp(-1 / (np.array(_MEMORIES) * self.instance_frames))
        brief, lasting = (_unit(lfilter([1], [1, -a], x, axis=0)) / 2**0.5 for a in decays)
        place = np.minimum(t / self.instance_frames / _LAST_BUMP, 1)
        bumps = _unit(np.exp(-(((place - np.linspace(0, 1, _BUMPS)) * _BUMPS) ** 2) / 2))
        x = np.hstack([brief, self.timed * lasting, self.timed * _TIME_NORM * bumps])
        x = x @ self.rotation / 2**0.5
        return np.hstack([x, -x]).astype(np.float32)  # With both signs, a ReLU loses nothing.


def _unit(x: Float[np.ndarray, "t e"]) -> Float[np.ndarray, "t e"]:
    return x / (np.linalg.norm(x, axis=1, keepdims=True) + 1e-8)
