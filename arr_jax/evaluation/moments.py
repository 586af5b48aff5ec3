"""A model's answers at every moment of some videos, beside the truth."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from jaxtyping import Bool, Float, Int, Shaped

from arr_jax.data import stretches, timing
from arr_jax.data.windows import Windows
from arr_jax.files import replacing

FORMAT_VERSION = 1


@dataclasses.dataclass(frozen=True)
class Moments:
    """The rows are in order of video and time. The actions do not include *unknown*."""

    video: Shaped[np.ndarray, " x"]
    time: Float[np.ndarray, " x"]
    label: Int[np.ndarray, " x"]  # The true current action.
    waits: Float[np.ndarray, "x actions"]  # Seconds to each action's next start, or infinity.
    watched: Float[np.ndarray, " x"]  # Seconds for which the labels go on.
    horizons: Float[np.ndarray, " horizons"]
    spacing: float  # δ
    # A model that does not recognise leaves `current` without columns.
    current: Float[np.ndarray, "x classes"]
    soon: Float[np.ndarray, "x horizons actions"]

    @classmethod
    def truth(cls, windows: Windows, videos: Sequence[str], horizons: Sequence[float]) -> Self:
        """The moments of these videos, so far without answers. Only horizons need `waits`."""
        times = [stretches.moments(windows.data, video) for video in videos]
        pairs = [(windows.timelines[video], x) for video, x in zip(videos, times, strict=True)]
        time = np.concatenate(times)
        waits = [line.waits(x) if horizons else np.zeros((len(x), 1)) for line, x in pairs]
        return cls(
            video=np.repeat(videos, [len(x) for x in times]),
            time=time,
            label=np.concatenate([line.labels(x) for line, x in pairs]),
            waits=np.concatenate([x[:, :-1] for x in waits]),
            watched=np.concatenate([x[:, -1] for x in waits]),
            horizons=np.array(horizons),
            spacing=windows.input.sampling.clip_seconds,
            current=np.zeros((len(time), 0), np.float32),
            soon=np.zeros((len(time), 0, windows.data.vocabulary.unknown), np.float32),
        )

    @classmethod
    def load(cls, path: Path) -> Self:
        with np.load(path) as stored:
            return cls(**{field.name: stored[field.name] for field in dataclasses.fields(cls)})

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """The moments of several runs with the same horizons, one after another."""
        names = vars(parts[0]).keys() - {"horizons", "spacing"}
        rows: Any = {
            name: np.concatenate([getattr(part, name) for part in parts]) for name in names
        }
        return dataclasses.replace(parts[0], **rows)

    def save(self, path: Path, actions: Sequence[str]) -> None:
        """Writes plain arrays, which `numpy.load` opens without pickle."""
        arrays: dict[str, Any] = vars(self) | {"action_names": actions}
        with replacing(path) as partial, partial.open("wb") as file:
            np.savez(file, format_version=FORMAT_VERSION, **arrays)

    def by_video(self) -> dict[str, slice]:
        """Each video's rows."""
        firsts = np.flatnonzero(self.time == 0).tolist()
        bounds = zip(firsts, [*firsts[1:], len(self.time)], strict=True)
        return {str(self.video[first]): slice(first, stop) for first, stop in bounds}

    def soon_within(self, horizon: float) -> Float[np.ndarray, "x actions"]:
        return self.soon[:, self.horizons.tolist().index(horizon)]

    def starts_within(self, horizon: float) -> Bool[np.ndarray, "x actions"]:
        return timing.is_within(self.waits, horizon)

    def is_watched(self, horizon: float) -> Bool[np.ndarray, " x"]:
        """False where the horizon passes the video's end, after which anything may have started."""
        return timing.is_within(horizon, self.watched)
