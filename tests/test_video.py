import hashlib
import subprocess
import sys
from fractions import Fraction

import av
import numpy as np
import pytest

from arr_jax import UserError, read_frames
from arr_jax.data.sources.video import Video
from tests.helpers import damaged, numbered_frames, remux, write_video

REAL_VIDEOS = {
    "videos/3gp_640x360.3gp": (400, 360, 640),
    "videos/flipping_a_pancake.mkv": (310, 240, 426),
    "videos/nasa_13013.mp4": (390, 270, 480),
    "videos/no_duration.webm": (74, 720, 1280),
    "videos/test.avi": (164, 240, 320),
    "videos/test_non_zero_start.mp4": (12, 112, 200),
    "videos/video_0.mov": (3, 320, 568),
    "videos/video_90.mov": (3, 568, 320),
    "videos/video_180.mov": (3, 320, 568),
    "gtea/videos/S2_Cheese_C1.mp4": (634, 405, 720),
}
OPEN_GOP = {"x264-params": "keyint=24:min-keyint=24:scenecut=0:bframes=3:b-adapt=0:open-gop=1"}
ENCODINGS = {
    "h264.mp4": ("libx264", {"g": "20", "bf": "3"}),
    "open_gop.mp4": ("libx264", OPEN_GOP),
    "open_gop.mkv": ("libx264", OPEN_GOP),
    "open_gop.avi": ("libx264", OPEN_GOP),
    "open_gop.ts": ("libx264", OPEN_GOP),
    "intra_refresh.mp4": ("libx264", {"x264-params": "keyint=20:intra-refresh=1:bframes=0"}),
    "hevc.mp4": ("libx265", {"x265-params": "keyint=20:log-level=none"}),
    "mpeg4.avi": ("mpeg4", {"g": "15", "bf": "2"}),
    "mpeg2.mpg": ("mpeg2video", {"g": "15", "bf": "2"}),
    "vp9.webm": ("libvpx-vp9", {"g": "20", "cpu-used": "8"}),
    "wmv2.wmv": ("wmv2", {"g": "20"}),
}


def fingerprint(frame):
    return hashlib.md5(np.ascontiguousarray(frame)).hexdigest()


def decode_from_start(path):
    """Every frame's time and fingerprint, without any seek."""
    with av.open(path) as container:
        stream = container.streams.best("video")
        frames = [
            (f.pts, fingerprint(np.rot90(f.to_ndarray(format="rgb24"), f.rotation // 90)))
            for f in container.decode(stream)
        ]
        stamps = np.sort([stamp for stamp, _ in frames])
        return (stamps - stamps[0]) * float(stream.time_base), [frame for _, frame in frames]


def assert_seeks_match_decoding(path, single_reads):
    times, expected = decode_from_start(path)

    def read(wanted):
        return [fingerprint(frame) for frame in read_frames(path, wanted)]

    for chunk in np.array_split(np.arange(len(times)), len(times) // 100 + 1):
        assert read(times[chunk]) == [expected[i] for i in chunk]
    picks = np.random.default_rng(0).permutation(np.arange(1, len(times)))[:single_reads]
    assert read(times[picks[:4]]) == [expected[i] for i in picks[:4]]
    for i in picks:
        assert read([times[i]]) == [expected[i]], i
    assert read(times[picks] - 1e-4) == [expected[i - 1] for i in picks]
    assert read([times[-1] + 100]) == expected[-1:]


def moving_noise(count):
    texture = np.random.default_rng(0).integers(256, size=(12, 16, 3), dtype=np.uint8)
    texture = texture.repeat(8, axis=0).repeat(8, axis=1)
    return [np.roll(texture, (i, 2 * i + i // 96), axis=(0, 1)) for i in range(count)]


@pytest.mark.parametrize("name", REAL_VIDEOS)
def test_real_videos_seek_to_what_decoding_from_the_start_gives(shared, name):
    path = shared / "data" / name
    assert (len(Video(path).times), *read_frames(path, [0]).shape[1:3]) == REAL_VIDEOS[name]
    assert_seeks_match_decoding(path, single_reads=12)


@pytest.mark.parametrize("name", ENCODINGS)
def test_every_frame_of_common_encodings_can_be_sought(tmp_path, name):
    codec, options = ENCODINGS[name]
    write_video(tmp_path / name, moving_noise(130), 25, codec, "yuv420p", options)
    assert_seeks_match_decoding(tmp_path / name, single_reads=130)


def test_gives_the_last_frame_at_or_before_each_time_in_rgb(tmp_path):
    path = write_video(tmp_path / "a.avi", numbered_frames(30), fps=15)
    frames = read_frames(path, [17 / 15 - 1, 2 / 15 - 1e-5, 0, 1.999, 0, -1e-9, 50])
    assert frames.dtype == np.uint8
    assert frames[:, 0, 0].tolist() == [[i, 0, 0] for i in (2, 1, 0, 29, 0, 0, 29)]
    assert read_frames(path, []).shape == (0, 32, 48, 3)


@pytest.mark.parametrize("times", [[-0.1], [np.nan], 1.0, [[1.0]]])
def test_times_that_have_no_frame_are_refused(tmp_path, times):
    with pytest.raises(UserError, match="a list of seconds from 0"):
        read_frames(write_video(tmp_path / "a.avi", numbered_frames(3)), times)


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_frames_come_upright(tmp_path, degrees, mirrored):
    plain = write_video(tmp_path / "a.mp4", moving_noise(2), 10, "mpeg4", "yuv420p")
    turned = remux(
        plain, tmp_path / "b.mp4", prepare=lambda s: s.set_display_rotation(degrees, hflip=mirrored)
    )
    expected = np.rot90(read_frames(plain, [0])[0], degrees // 90)

    np.testing.assert_array_equal(
        read_frames(turned, [0])[0], expected[:, :: -1 if mirrored else 1]
    )
    assert Video(turned).read([0], short_side=48).shape[1:3] == tuple(
        np.divide(expected.shape[:2], 2)
    )


@pytest.mark.parametrize("name", ["cut.mp4", "cut.ts"])
def test_time_starts_at_the_first_frame_that_a_cut_video_shows(tmp_path, name):
    def cut(index, packet):
        if name == "cut.ts":  # It opens between two keyframes.
            return packet if index >= 7 else None
        shift = round(Fraction(7, 25) / packet.time_base)  # Its edit list hides seven frames.
        packet.pts, packet.dts = packet.pts - shift, packet.dts - shift
        return packet

    whole = write_video(tmp_path / "a.mp4", moving_noise(80), 25, "libx264", "yuv420p", {"g": "20"})
    path = remux(whole, tmp_path / name, cut)
    assert len(Video(path).times) < 80
    assert_seeks_match_decoding(path, single_reads=80)


def test_the_frame_before_stands_in_for_a_damaged_one(tmp_path):
    path, expected = damaged(tmp_path, {20, 21}), [19, 19, 19, 22, 23]
    times = np.arange(19, 24) / 10
    assert read_frames(path, times)[:, 0, 0, 0].tolist() == expected
    assert [read_frames(path, [time])[0, 0, 0, 0] for time in times] == expected


def test_a_damaged_opening_does_not_shift_the_times(tmp_path):
    with pytest.raises(UserError, match="first frames are damaged"):
        read_frames(damaged(tmp_path, {0, 1}), [3.0])


def test_a_chunk_lost_from_an_avi_file_does_not_make_later_frames_early(tmp_path):
    path = write_video(tmp_path / "a.avi", moving_noise(40), 10, "mpeg4", "yuv420p", {"g": "10"})
    expected = read_frames(path, [3.0])
    with av.open(path) as container:
        start = list(container.demux())[15].pos
    with path.open("r+b") as file:
        file.seek(start - 8)
        file.write(bytes(40))
    np.testing.assert_array_equal(Video(path).read([0, 1.4, 1.9, 3.0])[-1:], expected)
    assert Video(path).duration == pytest.approx(4)


def test_long_damage_is_an_error_that_names_the_video(tmp_path):
    with pytest.raises(UserError, match=r"damaged\.mov: it is damaged around 4\.0 s"):
        read_frames(damaged(tmp_path, range(20, 50)), [4.0])


@pytest.mark.parametrize("content", [b"", b"not a video"])
def test_an_unreadable_file_is_named(tmp_path, content):
    with pytest.raises(UserError, match=r"no video at .*a\.mp4"):
        read_frames(tmp_path / "a.mp4", [0])
    (tmp_path / "a.mp4").write_bytes(content)
    with pytest.raises(UserError, match=r"cannot read the video .*a\.mp4"):
        read_frames(tmp_path / "a.mp4", [0])


def test_odd_names_and_tags_are_no_obstacle(tmp_path):
    plain = write_video(tmp_path / "a.avi", numbered_frames(3))
    odd = tmp_path / "day 1: râpe 100%d.avi"
    odd.write_bytes(plain.read_bytes().replace(b"Lavf", "Café".encode("latin-1")))
    assert read_frames(odd, [0.2])[0, 0, 0, 0] == 2


def test_a_replaced_file_is_indexed_again(tmp_path):
    for count in (10, 30):
        path = write_video(tmp_path / "a.avi", numbered_frames(count))
        assert read_frames(path, [100])[0, 0, 0, 0] == count - 1


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_memory_does_not_grow_with_length(tmp_path):
    def peak_kilobytes(seconds):
        frames = [np.zeros((240, 320, 3), np.uint8)] * (10 * seconds)
        path = write_video(
            tmp_path / f"{seconds}.mp4", frames, 10, "mpeg4", "yuv420p", {"g": "600"}
        )
        code = (
            "from arr_jax import read_frames;"
            f"read_frames({str(path)!r}, [{seconds} * i / 8 for i in range(9)]);"
            "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
        )
        return int(subprocess.check_output([sys.executable, "-c", code]))

    # The longer video's frames would take 690 MB, and those between two keyframes 69 MB.
    assert peak_kilobytes(300) - peak_kilobytes(3) < 10_000
