"""Opens a video file with FFmpeg, and reads its packets and frames."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path

import av
from av.container import InputContainer

from arr_jax.errors import UserError

_OPTIONS = {
    "protocol_whitelist": "file",  # A playlist cannot reach the network.
    "fflags": "+sortdts",  # Reads AVI by its index, or a lost chunk would make later frames early.
}


@contextlib.contextmanager
def open_container(path: Path) -> Iterator[tuple[InputContainer, av.VideoStream]]:
    """Yields a file and its best video stream. FFmpeg's errors become ones that name the file."""
    try:
        name = str(path.absolute())  # Never taken for a URL.
        with av.open(name, container_options=_OPTIONS) as container:
            stream = container.streams.best("video")
            if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
                raise unreadable(path, "it has no video stream that FFmpeg decodes")
            stream.codec_context.thread_count = 1  # The pipeline reads many videos at once.
            yield container, stream
    except av.FFmpegError as error:
        raise unreadable(path, error.strerror) from None


def unreadable(path: Path, reason: object) -> UserError:
    return UserError(f"cannot read the video {path}: {reason}. Replace or re-encode it.")


def demux(container: InputContainer, stream: av.VideoStream) -> Iterator[av.Packet]:
    for packet in container.demux(stream):
        if packet.size:
            if packet.pts is None:
                packet.pts = packet.dts
            yield packet


def seek(container: InputContainer, stream: av.VideoStream, stamp: int) -> Iterator[av.Packet]:
    """The packets from the first keyframe, stamped `stamp` or later, that a seek comes to."""
    try:
        container.seek(stamp, stream=stream)
    except av.FFmpegError:
        return iter(())
    return itertools.dropwhile(
        lambda packet: not packet.is_keyframe or packet.pts is None or packet.pts < stamp,
        demux(container, stream),
    )


def decode(stream: av.VideoStream, packets: Iterable[av.Packet]) -> Iterator[av.VideoFrame]:
    """Decodes to the end, passing over packets that the decoder rejects."""
    for packet in itertools.chain(packets, [None]):
        with contextlib.suppress(av.FFmpegError):
            yield from (f for f in stream.codec_context.decode(packet) if f.pts is not None)
