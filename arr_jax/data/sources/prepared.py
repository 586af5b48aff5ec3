"""Videos stored as small JPEGs, which are far cheaper to read at random than a video file.

Each video is one ArrayRecord file of `tf.train.Example`s, and an index that is written after it.
Stored times count from the first frame, so that they serve annotations on either clock.
"""

import dataclasses
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import grain
import numpy as np
from jaxtyping import Float, UInt8
from numpy.typing import ArrayLike

from arr_jax.data import timing
from arr_jax.data.sources import jpeg
from arr_jax.data.sources.media import file_content, file_fingerprint, scaled
from arr_jax.data.sources.picture import Picture
from arr_jax.data.sources.video import Video
from arr_jax.errors import UserError
from arr_jax.files import replacing, write_json

FORMAT_VERSION = 1


@dataclasses.dataclass(eq=False)
class PreparedVideo:
    path: Path  # The source video's, for messages.
    content: str
    records: Path
    delay: float
    start: float
    duration: float
    shape: tuple[int, int]
    times: Float[np.ndarray, " frames"]  # When the source shows each stored frame.

    def read(self, times: ArrayLike, short_side: int) -> UInt8[np.ndarray, "x h w c"]:
        indices = timing.frames_shown(self.times, np.maximum(times, self.start))
        shape = scaled(self.shape, short_side)
        try:
            with grain.sources.ArrayRecordDataSource([str(self.records)]) as records:
                return jpeg.decode_each(indices, lambda i: _image(records[i]), shape)
        except (IndexError, RuntimeError, ValueError):
            raise UserError(
                f"{self.records} is damaged. Delete it, and {self.path} will be prepared again."
            ) from None

    def fingerprint(self) -> str:
        return f"{self.records.stem}-{self.records.parent.name}"


@dataclasses.dataclass(frozen=True)
class FrameStore:
    """The prepared videos in a cache. Other settings, or a changed source, get other file names."""

    cache: Path
    short_side: int
    fps: float
    quality: int

    def __post_init__(self) -> None:
        _example_class()  # While TFDS is being imported, imports in other threads fail.

    @property
    def folder(self) -> Path:
        settings = f"{self.short_side}px-{self.fps:.10g}fps-q{self.quality}"
        return self.cache / f"frames-v{FORMAT_VERSION}" / settings

    def find(self, source: Path, from_first_frame: bool = False) -> PreparedVideo | None:
        """The prepared form of a video file, if it is whole. The video is not read through."""
        records = self._records(file_fingerprint(source))
        try:
            index = json.loads(records.with_suffix(".json").read_bytes())
            if records.stat().st_size != index["bytes"]:
                return None
        except (FileNotFoundError, ValueError):
            return None
        if index.get("content", content := file_content(source)) != content:
            return None
        if "delay" not in index:  # Release 0.1 wrote it, and took every picture for plain.
            if not (picture := Picture.of(source)).is_plain:
                return None
            index["delay"] = picture.delay
        start = 0.0 if from_first_frame else index["delay"]
        shape = index["height"], index["width"]
        duration, times = start + index["duration"], start + np.array(index["times"])
        return PreparedVideo(
            source, content, records, index["delay"], start, duration, shape, times
        )

    def times(self, video: Video) -> Float[np.ndarray, " frames"]:
        """Which frames to store: the first, and those shown every 1 / `fps` on, each once."""
        grid = timing.grid(video.duration, 1 / self.fps, video.start)
        return video.times[np.unique(timing.frames_shown(video.times, grid))]

    def write(self, video: Video, images: Iterable[bytes]) -> None:
        """Stores a JPEG for each of `times(video)`. Runs that share the cache take turns."""
        from array_record.python.array_record_module import ArrayRecordWriter  # Not on Windows.

        records, times = self._records(video.fingerprint()), self.times(video) - video.start
        with replacing(records, shared=True) as partial:
            writer = ArrayRecordWriter(str(partial), "group_size:1,uncompressed")
            try:
                for time, image in zip(times, images, strict=True):
                    writer.write(_record(video.path.stem, time, image))
                writer.close()
            except RuntimeError as error:
                raise UserError(f"cannot write {records}: {error}. Check data.cache.") from None
        height, width = video.frame_shape(self.short_side)
        index: dict[str, Any] = {"duration": video.duration - video.start, "delay": video.delay}
        index |= {"height": height, "width": width, "content": video.content}
        index |= {"bytes": records.stat().st_size, "source": str(video.path)}
        write_json(records.with_suffix(".json"), index | {"times": times.tolist()}, shared=True)

    def _records(self, fingerprint: str) -> Path:
        return self.folder / f"{fingerprint}.array_record"


def _example_class() -> Any:
    from tensorflow_datasets.proto import tf_example_pb2  # Slow, and only prepared frames need it.

    return tf_example_pb2.Example


def _record(video: str, time: float, image: bytes) -> bytes:
    example = _example_class()()
    fields = example.features.feature
    fields["video"].bytes_list.value.append(video.encode(errors="replace"))
    fields["microseconds"].int64_list.value.append(round(time * 1e6))
    fields["image"].bytes_list.value.append(image)
    return example.SerializeToString(deterministic=True)


def _image(record: bytes) -> bytes:
    return _example_class().FromString(record).features.feature["image"].bytes_list.value[0]
