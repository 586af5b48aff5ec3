"""A stream of input: where its clips lie in time, how they are read, and which encoder takes them.

There is a class for each of videos, frames, stored features and true labels.
"""

import dataclasses
import functools
from collections.abc import Container, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from einops import reduce
from jaxtyping import Bool, Float, Shaped

from arr_jax.data import timing
from arr_jax.data.crops import Crops
from arr_jax.data.label_noise import LabelNoise
from arr_jax.data.segments import Segment
from arr_jax.data.sources import feature_files, frames, media
from arr_jax.data.sources.feature_files import FeatureFormat
from arr_jax.data.sources.manifest import Manifest
from arr_jax.data.sources.video import Video, open_videos
from arr_jax.data.timing import Labels
from arr_jax.models import BackboneConfig, EncoderConfig
from arr_jax.vocabulary import Vocabulary

if TYPE_CHECKING:
    from arr_jax.data.sources.prepared import FrameStore

type Ends = Float[np.ndarray, " t"]
type Lengths = Mapping[str, float]  # The time at which each annotated video's labels end.
Rng = np.random.Generator
type Views = Sequence[Shaped[np.ndarray, "t ..."]]  # The same clips, once for each crop.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Input:
    """What every kind of input offers. Windows use nothing else."""

    sampling: timing.Sampling
    encoder: EncoderConfig
    videos: Mapping[Any, Any] = dataclasses.field(default_factory=dict)  # Empty until opened.
    threads: int = 1  # How many threads it takes to keep a device fed.
    examples_at_once: int | None = None  # How many a device takes by default. None means all.
    from_first_frame: bool = False  # Whether times count from there, and not on a player's clock.

    def find(self, root: Path, lengths: Lengths, width: int | None) -> media.Media:
        """The media of this kind under `root`. `width` is that of an earlier run's features."""
        raise NotImplementedError

    def opened(self, classes: Vocabulary, train: list[Segment]) -> Self:
        """This input, fitted to its videos and to a dataset's classes and training segments."""
        return self

    def content(self, video: str) -> str:
        """A hash of a video's media. It is empty where there is none."""
        return self.videos[video].content if video in self.videos else ""

    def source(self, video: str) -> str:
        """As `content`, except that extracted features have that of their video."""
        return self.content(video)

    def open_files(self, paths: Sequence[Path], width: int) -> Self:
        """This input on files outside any dataset, for a model that takes features of `width`."""
        raise NotImplementedError

    def only(self, names: Container[str]) -> Self:
        videos = {name: video for name, video in self.videos.items() if name in names}
        return dataclasses.replace(self, videos=videos)

    def resampled(self, sampling: timing.Sampling) -> Self:
        return dataclasses.replace(self, sampling=sampling)

    def is_observed(self, video: str, ends: Float[np.ndarray, "*t"]) -> Bool[np.ndarray, "*t"]:
        """Whether there is anything to read for the clips that end at these times."""
        return timing.is_observed(ends)

    def problems(self, video: str, ends: Ends) -> list[str]:
        """The reasons, if any, why these observed clips cannot be read."""
        return []

    def read(self, video: str, ends: Ends, labels: Labels, rng: Rng, training: bool) -> Views:
        """What the encoder takes for these observed clips. Only label input uses `labels`."""
        raise NotImplementedError

    def is_fixed(self, training: bool) -> bool:
        """Whether features that are extracted once can stand in for running the encoder."""
        return False

    @property
    def manifests(self) -> list[Manifest]:
        """A record of each encoder that `extract` has already run to make this input."""
        return []

    @property
    def origin(self) -> str:
        """Where the input's features come from, in words. Empty if the model computes them."""
        return ""

    @property
    def fingerprint(self) -> list[str]:
        """What must stay the same for a run on this input to go on."""
        return [manifest.key for manifest in self.manifests]


@dataclasses.dataclass(frozen=True, kw_only=True)
class PixelInput(Input):
    encoder: BackboneConfig
    crops: Crops
    examples_at_once: int | None = 1

    def open_files(self, paths: Sequence[Path], width: int) -> Self:
        return dataclasses.replace(self, videos={str(x.path): x for x in open_videos(paths)})

    def resampled(self, sampling: timing.Sampling) -> Self:
        encoder = dataclasses.replace(self.encoder, num_frames=sampling.frames_per_clip)
        return dataclasses.replace(self, sampling=sampling, encoder=encoder)

    def is_observed(self, video: str, ends: Float[np.ndarray, "*t"]) -> Bool[np.ndarray, "*t"]:
        return timing.is_observed(ends - self.videos[video].start)

    def read(self, video: str, ends: Ends, labels: Labels, rng: Rng, training: bool) -> Views:
        pixels = self._frames(video, ends)
        crops = self.crops.random(pixels, rng) if training else self.crops.spread(pixels)
        return [self._as_clips(crop) for crop in crops]

    def centre(self, video: Any, ends: Ends) -> Shaped[np.ndarray, "t n h w c"]:
        """The centre crop of the clips that end at these times."""
        return self._as_clips(self.crops.centre(self._frames(video, ends)))

    def is_fixed(self, training: bool) -> bool:
        return self.encoder.trains == "none" and (training or self.crops.count == 1)

    def _frames(self, video: Any, ends: Ends) -> Shaped[np.ndarray, "x h w c"]:
        times = self.sampling.frame_times(ends).ravel()
        return self.videos[video].read(times, self.crops.short_side)

    def _as_clips(self, pixels: Shaped[np.ndarray, "x h w c"]) -> Shaped[np.ndarray, "t n h w c"]:
        return pixels.reshape(-1, self.sampling.frames_per_clip, *pixels.shape[1:])


@dataclasses.dataclass(frozen=True, kw_only=True)
class VideoInput(PixelInput):
    """Video files, which are read from their prepared frames where those exist."""

    prepares: tuple[Path, float, int] | None = None  # The cache, the frame rate and JPEG quality.
    preparing_threads: int = 1

    @functools.cached_property
    def store(self) -> "FrameStore | None":
        if not self.prepares:
            return None
        from arr_jax.data.sources.prepared import FrameStore  # `predict` needs no grain or TFDS.

        cache, fps, quality = self.prepares
        return FrameStore(cache, self.crops.short_side, fps, quality)

    def find(self, root: Path, lengths: Lengths, width: int | None) -> media.Media:
        store, clock = self.store, self.from_first_frame
        return media.video_files(
            root, lambda x: (store and store.find(x, clock)) or Video(x, clock)
        )


@dataclasses.dataclass(frozen=True, kw_only=True)
class FrameInput(PixelInput):
    """Folders of numbered JPEG frames."""

    fps: float | None

    def find(self, root: Path, lengths: Lengths, width: int | None) -> media.Media:
        return frames.frame_folders(root, self.fps)


@dataclasses.dataclass(frozen=True, kw_only=True)
class FeatureInput(Input):
    """Stored features. Features of frames are averaged over a clip's n times."""

    format: FeatureFormat = dataclasses.field(default_factory=FeatureFormat)

    def find(self, root: Path, lengths: Lengths, width: int | None) -> media.Media:
        return feature_files.feature_files(root, self.format, self.from_first_frame, lengths, width)

    def opened(self, classes: Vocabulary, train: list[Segment]) -> Self:
        width = next((video.width for video in self.videos.values()), self.encoder.width)
        return dataclasses.replace(self, encoder=EncoderConfig("features", width))

    def source(self, video: str) -> str:
        return (video in self.videos and self.videos[video].source) or self.content(video)

    def open_files(self, paths: Sequence[Path], width: int) -> Self:
        found = feature_files.open_files(paths, self.format, width)
        return dataclasses.replace(self, videos={str(x.path): x for x in found})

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

    def read(self, video: str, ends: Ends, labels: Labels, rng: Rng, training: bool) -> Views:
        return [self.vectors(video, ends)]

    def vectors(self, video: str, ends: Ends) -> Float[np.ndarray, "t d"]:
        stored = self.videos[video]
        # An observed clip ends at or after the first row, so repeating that row shows nothing late.
        rows = np.maximum(timing.frames_shown(stored.times, self._times(video, ends)), 0)
        return reduce(stored.read(rows), "t n d -> t d", "mean")

    @property
    def manifests(self) -> list[Manifest]:
        found = {x.manifest.key: x.manifest for x in self.videos.values() if x.manifest}
        return [found[key] for key in sorted(found)]

    @property
    def origin(self) -> str:
        return "stored features" + " and".join(f" of {x.encoder}" for x in self.manifests)

    def _times(self, video: str, ends: Float[np.ndarray, "*t"]) -> Float[np.ndarray, "*t n"]:
        return ends[..., None] if self.videos[video].manifest else self.sampling.frame_times(ends)

    def _missing(self, video: str, times: Float[np.ndarray, "*x"]) -> Bool[np.ndarray, "*x"]:
        stored = self.videos[video]
        rows = timing.frames_shown(stored.times, times)
        ages = times - np.where(rows < 0, 0, stored.times[rows])
        return ages > stored.longest_gap + timing.TOLERANCE


@dataclasses.dataclass(frozen=True, kw_only=True)
class LabelInput(Input):
    """Each clip's true label, as in Table 1."""

    wrong_share: float = 0.0  # The share of labels that `noise` replaces with wrong ones.
    noise: LabelNoise | None = None

    def find(self, root: Path, lengths: Lengths, width: int | None) -> media.Media:
        return media.names_alone(lengths)

    def opened(self, classes: Vocabulary, train: list[Segment]) -> Self:
        noise = LabelNoise(classes, train, self.wrong_share) if self.wrong_share else None
        return dataclasses.replace(self, noise=noise)

    def read(self, video: str, ends: Ends, labels: Labels, rng: Rng, training: bool) -> Views:
        return [self.noise(labels, rng) if self.noise else labels]
