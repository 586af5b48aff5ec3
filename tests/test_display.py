"""The model sees a video as a player shows it: on its clock, in its shape and in its colours."""

import json
from fractions import Fraction

import av
import numpy as np
import pytest

import arr_jax
from arr_jax import UserError, read_frames
from arr_jax.main import main
from tests.datasets import write_table
from tests.helpers import numbered_frames, tiny_config, windows_of, write_files, write_video

FRAMES = numbered_frames(80) * 3
NOISE = np.random.default_rng(0).integers(256, size=(40, 32, 48, 3), dtype=np.uint8)


def write_late_video(path, frames=FRAMES, delay=2, sound_at=0, codec="libx264rgb"):
    """Lossless, at 10 frames a second. The picture starts `delay` seconds after the sound."""
    with av.open(path, "w") as container:
        video = container.add_stream(codec, 10, {"qp": "0"}, width=48, height=32, pix_fmt="rgb24")
        audio = container.add_stream("flac", 8000, layout="mono")
        sound = av.AudioFrame.from_ndarray(np.zeros((1, 8000 * 12), np.int16), "s16", "mono")
        sound.sample_rate, sound.pts = 8000, round(8000 * sound_at)
        container.mux([*audio.encode(sound), *audio.encode()])
        for number, pixels in enumerate(frames, start=round(10 * (sound_at + delay))):
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            frame.pts, frame.time_base = number, Fraction(1, 10)
            container.mux(video.encode(frame))
        container.mux(video.encode())
    return path


def write_tagged(path, rgb, aspect=1, transfer=1, primaries=1):
    """Ten frames of these values from 0 to 1, in 10-bit H.265 as a phone stores them."""
    matrix = {1: (0.2126, 0.0722), 9: (0.2627, 0.0593)}[primaries]
    luma = rgb @ [matrix[0], 1 - sum(matrix), matrix[1]]
    blue, red = (
        (rgb[..., 2] - luma) / (2 - 2 * matrix[1]),
        (rgb[..., 0] - luma) / (2 - 2 * matrix[0]),
    )
    planes = np.stack([64 + 876 * luma, 512 + 896 * blue, 512 + 896 * red]).round().astype("<u2")
    height, width, _ = rgb.shape
    with av.open(path, "w") as container:
        options = {"x265-params": "lossless=1:log-level=none"}
        stream = container.add_stream("libx265", 10, options, width=width, height=height)
        coder = stream.codec_context
        coder.pix_fmt, coder.sample_aspect_ratio = "yuv444p10le", Fraction(aspect)
        coder.color_trc, coder.color_primaries, coder.colorspace = transfer, primaries, primaries
        for _ in range(10):
            frame = av.VideoFrame(width, height, "yuv444p10le")
            for plane, values in zip(frame.planes, planes, strict=True):
                plane.update(values.tobytes())
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def as_hdr(rgb, transfer):
    """Ordinary colours as BT.2100 encodes them, with white at BT.2408's 203 nits."""
    to_bt2020 = [[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]]
    nits = 203 * (np.array(rgb) / 255) ** 2.4 @ np.transpose(to_bt2020)
    if transfer == 16:
        y = (nits / 10_000) ** 0.1593017578125
        return ((0.8359375 + 18.8515625 * y) / (1 + 18.6875 * y)) ** 78.84375
    scene = nits / 1000 * (nits @ [0.2627, 0.678, 0.0593] / 1000)[:, None] ** (-1 / 6)
    high = 0.17883277 * np.log(np.maximum(12 * scene - 0.28466892, 1e-9)) + 0.55991073
    return np.where(scene <= 1 / 12, np.sqrt(3 * scene), high)


@pytest.mark.parametrize(("name", "sound_at"), [("a.mkv", 0), ("a.mp4", 0), ("a.mkv", 7)])
def test_time_starts_with_the_earliest_stream(tmp_path, name, sound_at):
    path = write_late_video(tmp_path / name, sound_at=sound_at)
    assert (read_frames(path, [5, 2, 0, 2.15])[:, 0, 0, 0] // 3).tolist() == [30, 0, 0, 1]


def last_frames(config):
    """The number of each clip's last frame before the scored target, or None where it is masked."""
    example = windows_of(config, training=False).example(0, np.random.default_rng(0))
    numbers = np.round(example.clips[example.windows[0], -1, 0, 0, 0] / 3).tolist()
    return [n if seen else None for n, seen in zip(numbers, example.observed[0], strict=True)]


def test_a_table_is_on_the_players_clock_and_frame_wise_labels_count_frames(tmp_path):
    write_late_video(tmp_path / "v.mkv")
    write_late_video(tmp_path / "w.mkv", FRAMES[::-1])
    table = write_table(tmp_path, [("v", 5.5, 9.5, "cut", "val")], "video,start,stop,action,split")
    labels = "background\n" * 55 + "cut\n" * 25
    files = {
        "mapping.txt": "0 cut\n1 background",
        "test.split1.bundle": "v",
        "train.split1.bundle": "w",
    }
    write_files(tmp_path, files | {f"groundTruth/{name}.txt": labels for name in "vw"})
    framewise = {"data.format": "framewise", "data.annotations": tmp_path, "data.fps": 10}

    for prepares in (False, True, True):  # Both clocks share the frames that either prepared.
        common = {"prepare.enabled": prepares, "prepare.fps": 10, "prepare.quality": 100}
        timed, counted = (
            tiny_config(tmp_path / ".cache", common | x)
            for x in ({"data.annotations": table}, framewise)
        )
        assert last_frames(timed) == [None, 5, 15, 25]
        assert last_frames(counted) == [15, 25, 35, 45]


def test_a_late_picture_is_predicted_on_the_players_clock(trained, tmp_path):
    plain, late = (write_late_video(tmp_path / f"{x}.mkv", NOISE, delay=x) for x in (0, 2))
    model = arr_jax.load(trained)

    expected, rows = model.predict(plain), model.predict(late)
    arr_jax.predict(trained, [late], tmp_path / "copy.mp4")

    assert [row["time"] for row in rows] == [0, 1, 2, 3, 4, 5]
    assert [row["next"] for row in rows[2:]] == [row["next"] for row in expected]
    assert rows[1]["current"] == [{"action": "unknown", "probability": 1}]
    assert rows[:2] == [
        row | {"video": str(late)}
        for row in model.predict(write_late_video(tmp_path / "b.mkv", 255 - NOISE))[:2]
    ]
    first, again, second = read_frames(tmp_path / "copy.mp4", [0, 2.05, 2.15])
    assert np.array_equal(first, again) and not np.array_equal(first, second)


@pytest.mark.parametrize(("aspect", "width"), [(Fraction(3, 2), 96), (Fraction(3, 4), 48)])
def test_pixels_are_stretched_to_their_aspect(trained, tmp_path, aspect, width):
    path = write_tagged(tmp_path / "a.mp4", np.full((48, 64, 3), [0.75, 0, 0]), aspect)

    arr_jax.predict(trained, [path], tmp_path / "copy.mp4")

    assert read_frames(path, [0]).shape == (1, 48, width, 3)
    (copy,) = read_frames(tmp_path / "copy.mp4", [0])
    assert copy.shape == (288 + 48, 6 * width, 3)
    np.testing.assert_allclose(copy[100, 100], [191, 0, 0], atol=4)


@pytest.mark.parametrize("transfer", [pytest.param(18, id="HLG"), pytest.param(16, id="PQ")])
def test_hdr_is_mapped_to_ordinary_range(trained, tmp_path, transfer):
    colours = np.array([[191, 0, 0], [128, 128, 128], [255, 255, 255], [200, 150, 120]])
    stripes = np.tile(as_hdr(colours, transfer).repeat(16, axis=0), (48, 1, 1))
    path = write_tagged(tmp_path / "a.mp4", stripes, transfer=transfer, primaries=9)

    arr_jax.predict(trained, [path], tmp_path / "copy.mp4")

    shown, copied = read_frames(path, [0])[0, 9, 8::16], read_frames(tmp_path / "copy.mp4", [0])
    np.testing.assert_allclose(shown[0], colours[0], atol=20)  # At the gamut's edge.
    np.testing.assert_allclose(shown[1:], colours[1:], atol=6)
    np.testing.assert_allclose(copied[0, 99, 48::96], shown, atol=4)


def test_frames_that_release_0_1_squeezed_are_prepared_again(tmp_path):
    for name, aspect in {"plain": 1, "wide": 2}.items():
        write_tagged(tmp_path / f"{name}.mp4", np.zeros((32, 64, 3)), aspect)
    table = write_table(tmp_path, [(name, 0, 1, "cut") for name in ("plain", "wide")])
    config = tiny_config(tmp_path / ".cache", {"data.annotations": table, "prepare.enabled": True})
    indices = list(arr_jax.prepare(config).parent.glob("*.json"))
    for path in indices:
        index = json.loads(path.read_text())
        del index["delay"]
        path.write_text(json.dumps(index | {"width": 64}))

    arr_jax.prepare(config)

    found = {x["width"]: "delay" in x for x in (json.loads(path.read_text()) for path in indices)}
    assert found == {64: False, 128: True}


@pytest.mark.parametrize(
    ("name", "muxer"),
    [("a.mp4", {"movflags": "faststart"}), ("a.mp4", {}), ("a.mkv", {}), ("a.avi", {})],
)
def test_a_truncated_video_is_named_by_check_and_predict(trained, tmp_path, capsys, name, muxer):
    path = write_video(tmp_path / name, NOISE, 10, "mpeg4", "yuv420p", {"g": "1"}, **muxer)
    write_video(tmp_path / "b.avi", FRAMES)
    table = write_table(tmp_path, [(video, 1, 2, "cut") for video in "ab"])
    whole = path.read_bytes()
    path.write_bytes(whole + b"a camera's trailer")
    assert len(arr_jax.load(trained).predict(path)) == 4

    path.write_bytes(whole[: int(0.7 * len(whole))])

    with pytest.raises(UserError, match=f"{name} is truncated"):
        arr_jax.check(tiny_config(tmp_path / ".cache", {"data.annotations": table}))
    assert main(["predict", str(path), f"--workdir={trained}"]) == 1
    assert f"{name} is truncated" in capsys.readouterr().err


@pytest.mark.parametrize("format", ["matroska", "avi", "ismv"])
def test_a_live_recording_that_states_no_size_is_whole(tmp_path, format):
    class Pipe:
        def __init__(self, file):
            self.write = file.write

    with (tmp_path / "a").open("wb") as file, av.open(Pipe(file), "w", format) as container:
        stream = container.add_stream("mpeg4", 10, width=48, height=32)
        for frame in FRAMES[:20]:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode())
    assert read_frames(tmp_path / "a", [9])[0, 0, 0, 0] == pytest.approx(57, abs=4)
