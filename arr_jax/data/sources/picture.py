"""How a player shows a video's frames: from when, in what shape, and in what colours."""

import dataclasses
import functools
import threading
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition
from av.video.reformatter import ColorPrimaries, ColorTrc, VideoReformatter
from jaxtyping import UInt8
from PIL import Image, ImageFilter

from arr_jax.data.sources.container import decode, demux, open_container, unreadable
from arr_jax.data.sources.media import scaled
from arr_jax.data.sources.truncation import require_whole

MOST_SIDE = 8192
_HDR = (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)  # PQ and HLG.
_WIDE_GAMUTS = (ColorPrimaries.BT2020, ColorPrimaries.SMPTE431, ColorPrimaries.SMPTE432)
_TABLE_SIDE = 65
_one_table_at_a_time = threading.Lock()


@dataclasses.dataclass(frozen=True)
class Picture:
    first_stamp: int  # The timestamp of the first frame that decodes.
    is_reordered: bool  # Whether frames are decoded out of their order, as B-frames are.
    delay: float  # The time at which that frame appears on a player's clock.
    size: tuple[int, int]  # The width and the height in square pixels, before any rotation.
    is_stretched: bool
    orientation: tuple[bool, int, int]  # Whether to transpose, then the steps down and across.
    colours: tuple[int, int] | None  # The transfer and the primaries, if they need mapping.

    @classmethod
    def of(cls, path: Path) -> "Picture":
        """Reads a file's header and its first frame."""
        try:
            require_whole(path)
        except OSError as error:
            raise unreadable(path, error.strerror) from None
        with open_container(path) as (container, stream):
            aspect, coded = _pixel_aspect(stream), stream.codec_context
            if max(coded.width, coded.width * aspect, coded.height) > MOST_SIDE:
                raise unreadable(
                    path, f"its frames are over the limit of {MOST_SIDE} pixels a side"
                )
            first = next(decode(stream, demux(container, stream)), None)
            if first is None or first.pts is None:
                raise unreadable(path, "none of its frames decodes")
            size = max(round(first.width * aspect), 1), first.height
            return cls(
                first_stamp=first.pts,
                is_reordered=coded.has_b_frames,
                delay=_delay(container, stream, first.pts),
                size=size,
                is_stretched=size[0] != first.width,
                orientation=_orientation(first),
                colours=_colours(first),
            )

    @property
    def is_plain(self) -> bool:
        """Whether its pixels are square, and of ordinary colours."""
        return not (self.is_stretched or self.colours)

    def shape(self, short_side: int | None) -> tuple[int, int]:
        """The height and the width of what `show` returns."""
        width, height = scaled(self.size, short_side)
        return (width, height) if self.orientation[0] else (height, width)

    def show(
        self, frame: av.VideoFrame, short_side: int | None, reformatter: VideoReformatter
    ) -> UInt8[np.ndarray, "h w c"]:
        size, (transposed, down, across) = scaled(self.size, short_side), self.orientation
        rgb = reformatter.reformat(frame, *size, "rgb24", threads=1).to_ndarray()
        if self.colours:
            with _one_table_at_a_time:
                table = _colour_table(*self.colours)
            rgb = np.asarray(Image.fromarray(rgb).filter(table))
        return (rgb.swapaxes(0, 1) if transposed else rgb)[::down, ::across]


def _pixel_aspect(stream: av.VideoStream) -> float:
    """A pixel's width over its height. Under 1% is what scaling to even sides leaves behind."""
    aspect = float(stream.sample_aspect_ratio or 1)
    return aspect if abs(aspect - 1) >= 0.01 else 1


def _delay(container: InputContainer, stream: av.VideoStream, first_stamp: int) -> float:
    """How long after the earliest sound or other picture the first frame comes."""
    if container.format.name == "avi":  # It has no display times, and B-frames make those late.
        first_stamp = stream.start_time or 0
    first_frame = float(first_stamp * (stream.time_base or 0))
    others = [x for x in (*container.streams.audio, *container.streams.video) if x is not stream]
    starts = [
        float(x.start_time * x.time_base)
        for x in others
        if x.start_time is not None
        and x.time_base
        and Disposition.attached_pic not in x.disposition
    ]
    # Sound from before 0 only primes its decoder, and is never played.
    zero = max(min(starts, default=first_frame), 0) if first_frame >= 0 else min(starts, default=0)
    return max(first_frame - zero, 0.0)


def _orientation(frame: av.VideoFrame) -> tuple[bool, int, int]:
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return False, 1, 1
    (a, b, _), (c, d, _), _ = np.frombuffer(bytes(matrix), np.int32).reshape(3, 3)
    transposed = bool(abs(b) > abs(a))
    down, across = (b, c) if transposed else (d, a)
    return transposed, -1 if down < 0 else 1, -1 if across < 0 else 1


def _colours(frame: av.VideoFrame) -> tuple[int, int] | None:
    transfer, primaries = frame.color_trc, frame.color_primaries
    if transfer in _HDR:
        return (
            transfer,
            ColorPrimaries.BT2020 if primaries == ColorPrimaries.UNSPECIFIED else primaries,
        )
    return (ColorTrc.BT709, primaries) if primaries in _WIDE_GAMUTS else None


@functools.cache
def _colour_table(transfer: int, primaries: int) -> ImageFilter.Color3DLUT:
    """FFmpeg's mapping to BT.709, as a table. FFmpeg takes seconds to set it up, at every use."""
    steps = np.linspace(0, 2**16 - 1, _TABLE_SIDE).round().astype(np.uint16)
    blue, green, red = np.meshgrid(steps, steps, steps, indexing="ij")
    lattice = np.stack([red, green, blue], axis=-1).reshape(_TABLE_SIDE, -1, 3)
    frame = av.VideoFrame.from_ndarray(lattice, "rgb48le")
    frame.color_trc, frame.color_primaries = transfer, primaries
    mapped = frame.reformat(dst_color_trc=ColorTrc.BT709, dst_color_primaries=ColorPrimaries.BT709)
    return ImageFilter.Color3DLUT(_TABLE_SIDE, mapped.to_ndarray().ravel() / np.float32(2**16 - 1))
