"""Reads the frame that a video shows at a time.

Containers misreport durations, frame counts and where a seek lands, so none of these is trusted.
One pass over the packets lists the frames' timestamps, and decoding is checked against that list.
"""

import array
import collections
import functools
import heapq
import itertools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.video.frame import PictureType
from av.video.reformatter import VideoReformatter
from jaxtyping import Float, UInt8
from numpy.typing import ArrayLike

from arr_jax.data import timing
from arr_jax.data.sources.container import decode, demux, open_container, seek, unreadable
from arr_jax.data.sources.media import file_content, file_fingerprint
from arr_jax.data.sources.picture import Picture
from arr_jax.errors import UserError, raise_problems

_REORDER_DEPTH = 16  # The most frames by which decoding order can differ from display order.
_MOST_SECONDS_LOST = 1.0  # An earlier frame stands in for damaged ones up to this long.

type Decoded = tuple[int, av.VideoFrame]  # A frame, after its index in display order.


def read_frames(path: str | os.PathLike[str], times: ArrayLike) -> UInt8[np.ndarray, "x h w c"]:
    """The last frame shown at or before each time, in RGB and as a player shows it.

    Times are seconds on a player's clock, in any order. Those before the first frame give that
    frame, and those past the end the last.
    """
    path = Path(path).expanduser().absolute()
    if not path.is_file():
        raise UserError(f"there is no video at {path}.")
    status = path.stat()
    return _open_cached(path, status.st_mtime_ns, status.st_size).read(times)


def open_videos(paths: Iterable[Path]) -> list["Video"]:
    """Opens these videos, or raises one error that lists all that cannot be read."""
    videos, problems = [], []
    for path in paths:
        try:
            if not path.is_file():
                raise UserError(f"there is no video at {path}.")
            videos.append(Video(path))
        except UserError as error:
            problems.append(str(error))
    raise_problems(problems)
    return videos


@functools.lru_cache(maxsize=16)
def _open_cached(path: Path, modified: int, size: int) -> "Video":
    return Video(path)


class Video:
    """An index of a video file. It keeps no file open, and threads may share it.

    Its times are those of a player's clock, unless they are to count `from_first_frame`.
    """

    def __init__(self, path: Path, from_first_frame: bool = False) -> None:
        self.path, self.picture = path, Picture.of(path)
        self._fingerprint, self.content = file_fingerprint(path), file_content(path)
        with open_container(path) as (container, stream):
            stamps, keyframes = self._list_timestamps(demux(container, stream))
            tick, rate = float(stream.time_base or 0), float(stream.guessed_rate or 0)
            self._lead_in = _REORDER_DEPTH if self.picture.is_reordered else 0
            self._patience = self._lead_in if container.format.name in ("avi", "asf") else 0
        first = self.picture.first_stamp
        if np.isin(keyframes[keyframes < first], stamps).any():
            raise unreadable(path, "its first frames are damaged")  # Every time would shift.

        self._stamps = stamps[stamps >= first]  # A cut file opens with frames that never show.
        self._keyframes = keyframes[keyframes > first]  # The places to seek to.
        self._keyframe_indices = np.searchsorted(self._stamps, self._keyframes)
        self.delay = self.picture.delay
        self.start = 0.0 if from_first_frame else self.delay
        self.times = self.start + (self._stamps - first) * tick
        self.rate = round(rate) or 25  # Frames a second, roughly.
        self.duration = float(self.times[-1]) + (1 / rate if rate else 0)

    def fingerprint(self) -> str:
        return self._fingerprint

    def frame_shape(self, short_side: int | None = None) -> tuple[int, int]:
        """The height and width of what `read` returns."""
        return self.picture.shape(short_side)

    def read(self, times: ArrayLike, short_side: int | None = None) -> UInt8[np.ndarray, "x h w c"]:
        """As `read_frames`, optionally scaled so that the shorter side is `short_side`."""
        times = np.asarray(times, np.float64)
        if times.ndim != 1 or np.isnan(times).any() or not timing.is_observed(times).all():
            raise UserError(f"the times to read from {self.path} must be a list of seconds from 0.")
        pixels = np.empty((len(times), *self.frame_shape(short_side), 3), np.uint8)
        order = np.argsort(times)
        for place, frame in zip(order, self.each(times[order], short_side), strict=True):
            pixels[place] = frame
        return pixels

    def each(
        self, times: Float[np.ndarray, " x"], short_side: int | None = None
    ) -> Iterator[UInt8[np.ndarray, "h w c"]]:
        """The frames at these rising times, one at a time."""
        shown = timing.frames_shown(self.times, np.maximum(times, self.start))
        indices, repeats = np.unique(shown, return_counts=True)
        reformatter = VideoReformatter()
        for (_, frame), count in zip(self._frames(indices.tolist()), repeats.tolist(), strict=True):
            yield from itertools.repeat(self.picture.show(frame, short_side, reformatter), count)

    def _frames(self, wanted: list[int]) -> Iterator[Decoded]:
        """The frames at these rising indices. Decodes onwards, or seeks where that is shorter."""
        with open_container(self.path) as (container, stream):
            decoded: Iterator[Decoded] = iter(())
            shown: Decoded | None = None
            ahead: Decoded | None = None
            for index in wanted:
                keyframe = self._keyframe_before(index)
                if shown is None or (keyframe >= 0 and self._keyframe_indices[keyframe] > shown[0]):
                    decoded = self._decode_towards(container, stream, keyframe, index)
                    shown = ahead = None
                while shown is None or shown[0] < index:
                    ahead = ahead or next(decoded, None)
                    if ahead is None or ahead[0] > index:
                        break
                    shown, ahead = ahead, None
                if shown is None or self.times[index] - self.times[shown[0]] > _MOST_SECONDS_LOST:
                    raise unreadable(self.path, f"it is damaged around {self.times[index]:.1f} s")
                yield index, shown[1]

    def _keyframe_before(self, index: int) -> int:
        """Which keyframe to decode from, or -1 for the start of the file.

        With B-frames, the first frames after a seek may be missing or misplaced: hence a lead-in.
        """
        return int(np.searchsorted(self._keyframe_indices, index - self._lead_in, "right")) - 1

    def _decode_towards(
        self, container: InputContainer, stream: av.VideoStream, keyframe: int, index: int
    ) -> Iterator[Decoded]:
        """Frames in display order, starting at or before `index`."""
        # Go back further if the seek lands late, or on a keyframe that needs earlier frames.
        for earlier in range(keyframe, max(keyframe - 3, -1), -1):
            packets = seek(container, stream, int(self._keyframes[earlier]))
            frames = self._in_display_order(stream, packets, self._keyframe_indices[earlier])
            first = next(frames, None)
            if first and first[0] <= index - self._lead_in and first[1].pict_type != PictureType.P:
                yield first
                yield from frames
                return
        with open_container(self.path) as (container, stream):
            yield from self._in_display_order(stream, demux(container, stream), 0)

    def _in_display_order(
        self, stream: av.VideoStream, packets: Iterable[av.Packet], expected: int
    ) -> Iterator[Decoded]:
        """Numbers the decoded frames, from `expected` on.

        A decoder returns frames in display order, but AVI and ASF store no display times, so theirs
        come shuffled. There a frame waits for the next timestamp in line, unless that one is lost.
        """
        waiting: collections.deque[av.VideoFrame] = collections.deque()
        indices: list[int] = []
        for frame in decode(stream, packets):
            index = int(np.searchsorted(self._stamps, frame.pts or 0))
            if index < expected or index == len(self._stamps):
                continue
            waiting.append(frame)
            heapq.heappush(indices, index)
            while indices and (indices[0] <= expected or len(indices) > self._patience):
                expected = indices[0] + 1
                yield heapq.heappop(indices), waiting.popleft()
        yield from zip(sorted(indices), waiting, strict=True)

    def _list_timestamps(self, packets: Iterable[av.Packet]) -> tuple[np.ndarray, np.ndarray]:
        """The sorted timestamps of all frames, and of the keyframes."""
        stamps, keyframes = array.array("q"), array.array("q")
        for packet in packets:
            if packet.pts is None:
                raise unreadable(self.path, "its frames have no timestamps")
            if packet.is_keyframe:
                if keyframes and packet.pts < keyframes[-1]:
                    raise unreadable(self.path, "its timestamps start again part-way")
                keyframes.append(packet.pts)
            if not packet.is_discard:
                stamps.append(packet.pts)
        return np.unique(stamps), np.unique(keyframes)
