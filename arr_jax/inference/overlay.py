"""A copy of a video with its predictions written below the picture."""

import fractions
from collections.abc import Iterable
from pathlib import Path

import av
import numpy as np
from jaxtyping import UInt8
from matplotlib import font_manager
from PIL import Image, ImageDraw, ImageFont

from arr_jax.data import timing
from arr_jax.data.sources.container import open_container
from arr_jax.data.sources.video import Video
from arr_jax.errors import UserError
from arr_jax.files import replacing
from arr_jax.inference.stream import Prediction

_LEAST_SIDE = 288  # Smaller pictures are enlarged, so that the words can be read.
_TICK = fractions.Fraction(1, 90_000)
_COLOURS = {"current": (110, 110, 120), "next": (40, 110, 200)}
_BT709 = 1
_COMMENT = "Predictions by arr_jax"


def write(video: Video, rows: Iterable[Prediction], path: Path) -> None:
    """Writes a silent copy in which each frame shows the last prediction made by its time."""
    short_side = max(min(video.frame_shape()), _LEAST_SIDE)
    height, width = (side // 2 * 2 for side in video.frame_shape(short_side))
    line = min(height, width) // 24 * 2
    font = ImageFont.truetype(font_manager.findfont("DejaVu Sans"), 0.65 * line)
    times = np.append(0, video.times[1:])  # Without its sound, the copy's clock starts with this.
    frames = zip(times, video.each(video.times, short_side), strict=True)
    with replacing(path) as partial, av.open(str(partial.absolute()), "w", "mp4") as container:
        container.metadata["comment"] = _COMMENT
        options, total = {"preset": "veryfast"}, height + 2 * line
        stream = container.add_stream("libx264", video.rate, options, width=width, height=total)
        encoder = stream.codec_context
        encoder.time_base = _TICK
        # Players would otherwise guess these from the picture's size.
        encoder.colorspace = encoder.color_primaries = encoder.color_trc = _BT709
        upcoming = iter(rows)
        row = next(upcoming, None)
        for time, picture in frames:
            while row and timing.is_observed(time - row["time"]):
                caption, row = _caption(row, width, line, font), next(upcoming, None)
            pixels = np.vstack([picture[:height, :width], caption])
            rgb = av.VideoFrame.from_ndarray(pixels, "rgb24")
            frame = rgb.reformat(format="yuv420p", dst_colorspace="ITU709", dst_color_range="MPEG")
            frame.pts, frame.time_base = round(time / _TICK), _TICK
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def is_copy(path: Path) -> bool:
    """Whether a file is one that `write` wrote."""
    try:
        with open_container(path) as (container, _):
            return container.metadata.get("comment") == _COMMENT
    except UserError:
        return False


def _caption(
    row: Prediction, width: int, line: int, font: ImageFont.FreeTypeFont
) -> UInt8[np.ndarray, "h w c"]:
    """A line for each prediction, on a bar as long as its probability."""
    image = Image.new("RGB", (width, 2 * line), (20, 20, 24))
    draw = ImageDraw.Draw(image)
    for top, (name, colour) in zip((0, line), _COLOURS.items(), strict=True):
        for best in row[name][:1]:
            draw.rectangle((0, top + 1, best["probability"] * width, top + line - 2), colour)
            text = f"{name}: {best['action']} ({best['probability']:.0%})"
            draw.text((line / 3, top + line / 2), text, "white", font, anchor="lm")
    return np.asarray(image)
