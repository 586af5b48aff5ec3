"""A copy of a video with its predictions written below the picture."""

import fractions
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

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
from arr_jax.inference.rows import Prediction

_LEAST_SIDE = 288  # Smaller pictures are enlarged, so that the words can be read.
_TICK = fractions.Fraction(1, 90_000)
_COLOURS = {"current": (110, 110, 120), "next": (40, 110, 200), "soon": (30, 130, 90)}
_ALERT = (200, 40, 40)
_BT709 = 1
_COMMENT = "Predictions by arr_jax"


class _Line(NamedTuple):
    text: str = ""
    share: float = 0.0  # The length of the bar behind it.
    colour: tuple[int, int, int] = _ALERT


def write(video: Video, rows: Iterable[Prediction], path: Path, horizon: float | None) -> None:
    """Writes a silent copy in which each frame shows the last prediction made by its time.

    With the alerts' `horizon`, it also shows what may start within it, and each alert for as long.
    """
    short_side = max(min(video.frame_shape()), _LEAST_SIDE)
    height, width = (side // 2 * 2 for side in video.frame_shape(short_side))
    line = min(height, width) // 24 * 2
    font = ImageFont.truetype(font_manager.findfont("DejaVu Sans"), 0.65 * line)
    times = np.append(0, video.times[1:])  # Without its sound, the copy's clock starts with this.
    frames = zip(times, video.each(video.times, short_side), strict=True)
    with replacing(path) as partial, av.open(str(partial.absolute()), "w", "mp4") as container:
        container.metadata["comment"] = _COMMENT
        options, total = {"preset": "veryfast"}, height + (4 if horizon else 2) * line
        stream = container.add_stream("libx264", video.rate, options, width=width, height=total)
        encoder = stream.codec_context
        encoder.time_base = _TICK
        # Players would otherwise guess these from the picture's size.
        encoder.colorspace = encoder.color_primaries = encoder.color_trc = _BT709
        upcoming = _captions(rows, horizon)
        due = next(upcoming, None)
        for time, picture in frames:
            while due and timing.is_observed(time - due[0]):
                caption, due = _drawn(due[1], width, line, font), next(upcoming, None)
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


def _captions(
    rows: Iterable[Prediction], horizon: float | None
) -> Iterator[tuple[float, list[_Line]]]:
    """Each row's time, and its lines."""

    def best(title: str, guesses: list[dict[str, Any]], head: str) -> _Line:
        if not guesses:
            return _Line()
        action, chance = guesses[0]["action"], guesses[0]["probability"]
        return _Line(f"{title}: {action} ({chance:.0%})", chance, _COLOURS[head])

    raised: dict[str, float] = {}
    for row in rows:
        lines = [best(head, row[head], head) for head in ("current", "next")]
        if horizon:
            raised |= dict.fromkeys(row["alerts"], row["time"])
            recent = [
                x for x, time in raised.items() if timing.is_within(row["time"] - time, horizon)
            ]
            lines.append(best(f"within {horizon:g} s", row["soon"][f"{horizon:g}"], "soon"))
            lines.append(_Line(f"alert: {', '.join(recent)}", 1.0) if recent else _Line())
        yield row["time"], lines


def _drawn(
    lines: list[_Line], width: int, height: int, font: ImageFont.FreeTypeFont
) -> UInt8[np.ndarray, "h w c"]:
    image = Image.new("RGB", (width, len(lines) * height), (20, 20, 24))
    draw = ImageDraw.Draw(image)
    for place, (text, share, colour) in enumerate(lines):
        top = place * height
        if text:
            draw.rectangle((0, top + 1, share * width, top + height - 2), colour)
            draw.text((height / 3, top + height / 2), text, "white", font, anchor="lm")
    return np.asarray(image)
