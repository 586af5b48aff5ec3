"""Whether a video file is as long as its own header says. FFmpeg just stops where the bytes do."""

import io
from pathlib import Path
from typing import BinaryIO

from arr_jax.errors import UserError

_MATROSKA, _SEGMENT = b"\x1a\x45\xdf\xa3", b"\x18\x53\x80\x67"
_SLACK_BYTES = 16  # Some cameras count a header into its own size.


def require_whole(path: Path) -> None:
    """Refuses an MP4, MOV, MKV, WebM or AVI file that was cut short."""
    with path.open("rb") as file:
        head = file.read(128)
        if head.startswith(_MATROSKA):
            stated = _matroska_size(head)
        else:
            stated = _avi_size(file) if head.startswith(b"RIFF") else _mp4_size(file)
    if (size := path.stat().st_size) < stated - _SLACK_BYTES:
        raise UserError(
            f"the video {path} is truncated: it has {size:,} of at least {stated:,} bytes. "
            "Copy it again or, to use what is there, remux it with ffmpeg's -c copy."
        )


def _matroska_size(head: bytes) -> int:
    """The end of the segment. Its size opens with a run of zeros that gives its own length."""
    before, mark, rest = head.partition(_SEGMENT)
    length = 9 - int.from_bytes(rest[:1]).bit_length()
    unknown = (1 << 7 * length) - 1  # A live recording states no size.
    size = int.from_bytes(rest[:length]) & unknown
    return 0 if size == unknown else len(before + mark) + length + size


def _avi_size(file: BinaryIO) -> int:
    """The end of the last RIFF chunk. A file of over 1 GB has several."""
    end = file.seek(0)
    while (header := file.read(8)).startswith(b"RIFF") and header[4:] != b"\xff" * 4:
        end = file.seek(end + 8 + int.from_bytes(header[4:], "little"))
    return end


def _mp4_size(file: BinaryIO) -> int:
    """The end of the last box of frames or of their index. Cameras append much else after those."""
    length, end, stated = file.seek(0, io.SEEK_END), 0, 0
    while end < length:
        file.seek(end)
        header = file.read(16)
        size, kind = int.from_bytes(header[:4]), header[4:8]
        size = int.from_bytes(header[8:]) if size == 1 else size
        if size < 8 or not kind.isalnum():
            break
        end += size
        stated = end if kind in (b"mdat", b"moov") else stated
    return stated
