"""A trained run on files and on streams, and exported."""

import csv
import json
import shutil
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

import arr_jax
from arr_jax import UserError
from arr_jax.data import demo
from arr_jax.data.sources.video import Video
from arr_jax.main import main
from tests.helpers import finish, launch, tiny_config, write_video

FRAMES = np.random.default_rng(0).integers(256, size=(71, 48, 64, 3), dtype=np.uint8)


@pytest.fixture(scope="module")
def model(trained):
    return arr_jax.load(trained)


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("predict") / "=1+1.avi", FRAMES, fps=7)


def pushed(stream, frames, times):
    return [
        row for frame, time in zip(frames, times, strict=True) if (row := stream.push(frame, time))
    ]


def without(key, rows):
    return [{k: v for k, v in row.items() if k != key} for row in rows]


def assert_rows_are_evaluations(model, run, cache, tolerance):
    stored = np.load(run / "scores/val.npz")
    rows = model.predict(demo.render(cache, 3).with_name("demo_001.mp4"))

    whole = np.flatnonzero(stored["start"] % 1 == 0)
    assert len(whole) >= 2 and stored["start"][whole[0]] < 4  # That one's window is not full.
    for i in whole:
        guesses, expected = rows[int(stored["start"][i]) - 1]["next"], stored["probabilities"][i]
        named = [expected[model.actions.index(guess["action"])] for guess in guesses]
        ours = [guess["probability"] for guess in guesses]
        assert ours == pytest.approx(named, abs=tolerance)
        assert ours == pytest.approx(np.sort(expected)[:-6:-1], abs=tolerance)
        if tolerance <= 1e-5:  # With fewer bits, close scores may swap places.
            best = stored["action_names"][np.argsort(-expected)[:5]].tolist()
            assert [guess["action"] for guess in guesses] == best


def test_a_row_is_what_evaluation_gives_a_target_that_starts_a_second_later(model, run, cache):
    arr_jax.evaluate(run, {"data.eval_crops": 1})
    assert_rows_are_evaluations(model, run, cache, 1e-5)


@pytest.mark.parametrize("origin", [0, 1.7e9])
def test_a_stream_gives_what_predict_gives_from_a_reused_buffer(model, video, origin):
    buffer = np.empty_like(FRAMES[0])
    frames = (np.copyto(buffer, frame) or buffer for frame in FRAMES)

    rows = pushed(model.stream(), frames, origin + np.arange(len(FRAMES)) / 7)

    assert [row["time"] - origin for row in rows] == list(range(11))
    assert without("time", rows) == without("time", without("video", model.predict(video)))


def test_later_frames_cannot_move_a_prediction(model):
    times, changed = 0.3 * np.arange(20), FRAMES[:20].copy()
    changed[7:] = 0  # From 2.1 s, which is the frame that completes the clip at 2 s.
    before, after = (pushed(model.stream(), x, times) for x in (FRAMES[:20], changed))
    assert before[:3] == after[:3] and before[3] != after[3]


def test_the_frame_before_stands_in_for_dropped_ones_and_a_long_pause_starts_afresh(model):
    kept, held = np.r_[:10, 30:71], FRAMES.copy()
    held[10:30] = FRAMES[9]
    stream, times = model.stream(), np.arange(71) / 7

    dropped = pushed(stream, FRAMES[kept], times[kept])
    resumed = pushed(stream, FRAMES, 100.25 + times)

    whole = pushed(model.stream(), held, times)
    assert dropped == whole[:2] + whole[4:]
    assert without("time", resumed) == without("time", pushed(model.stream(), FRAMES, times))


def test_a_stream_encodes_each_clip_once_and_holds_constant_memory(model, monkeypatch):
    encode, calls = model.encode, np.zeros((), int)
    monkeypatch.setattr(model, "encode", lambda clip: (np.add(calls, 1, calls), encode(clip))[1])
    stream, held = model.stream(), []
    tracemalloc.start()
    for first, last in [(0, 300), (300, 1500)]:
        for i in range(first, last):
            stream.push(FRAMES[i % 71], i / 2)
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()

    assert calls == 750
    assert held[1] - held[0] < 50_000


def test_a_bad_frame_or_time_is_refused_and_the_stream_goes_on(model):
    stream = model.stream()
    stream.push(FRAMES[0], 1)
    for frame, time, message in [
        (FRAMES[0] / 255, 2, "uint8"),
        (FRAMES[0], 0.5, "go back"),
        (FRAMES[0], np.nan, "go back"),
    ]:
        with pytest.raises(UserError, match=message):
            stream.push(frame, time)
    assert stream.push(FRAMES[1], 2)["time"] == 2


def test_the_command_writes_each_form_from_the_workdir_alone(
    model, video, run, monkeypatch, capsys
):
    config = json.loads((run / "config.json").read_text())
    config["data"]["cache"] = str(run / "config.json/gone")
    (run / "config.json").write_text(json.dumps(config))
    monkeypatch.chdir(run)
    shutil.copy(video, video.name)
    write_video(run / "short.avi", FRAMES[:1])
    rows = model.predict(video.name) + model.predict("short.avi")

    for output in ("out.jsonl", "out.csv", "out.mp4"):
        assert main(["predict", video.name, "--workdir=.", "short.avi", f"--output={output}"]) == 0

    assert list(map(json.loads, (run / "out.jsonl").read_text().splitlines())) == rows
    table = list(csv.DictReader((run / "out.csv").read_text().splitlines()))
    assert [x["video"] for x in table] == ["'=1+1.avi"] * 11 + ["short.avi"]
    assert [x["next_2"] for x in table] == [row["next"][1]["action"] for row in rows]
    copy = Video(run / "out_=1+1.mp4")
    np.testing.assert_allclose(copy.times, np.arange(71) / 7, atol=1e-3)
    assert copy.read([0])[0, 288:].max() > 200  # The words.
    assert f"{video.name}: 11 clips" in capsys.readouterr().out


def test_mistakes_are_refused_before_anything_is_written(trained, video, tmp_path):
    mp4 = write_video(tmp_path / "a.mp4", FRAMES[:2], codec="mpeg4", pixel_format="yuv420p")
    for videos, output, message in [
        ([video, "gone.mp4"], tmp_path / "out.csv", "no video at gone.mp4"),
        ([video], tmp_path / "out.txt", "ends in .jsonl or"),
        ([mp4], mp4, "would replace the video"),
    ]:
        with pytest.raises(UserError, match=message):
            arr_jax.predict(trained, videos, output)
    assert list(tmp_path.iterdir()) == [mp4]


def test_every_real_video_is_predicted_and_copied(model, trained, shared, tmp_path):
    paths = sorted((shared / "data/videos").iterdir())
    summaries = arr_jax.predict(trained, paths, tmp_path / "out.mp4")
    for path, summary in zip(paths, summaries, strict=True):
        source, copy = Video(path), Video(tmp_path / f"out_{path.stem}.mp4")
        assert summary["clips"] == 1 + int(source.times[-1] + 1e-6)
        np.testing.assert_allclose(copy.times, source.times, atol=1e-3)


WITHOUT_ARR_JAX = """
import json, sys, zipfile
import jax, numpy as np
file = zipfile.ZipFile(sys.argv[1])
about = json.loads(file.read("model.json"))
encode = jax.export.deserialize(bytearray(file.read("encode.jax"))).call
decode = jax.export.deserialize(bytearray(file.read("decode.jax"))).call
frames = np.load(sys.argv[2])
times = 6 + np.add.outer(about["clip_ends"], about["frame_offsets"])
clips = frames[np.rint(8 * times).astype(int)]
scores = decode(np.array([encode(clip) for clip in clips]), np.ones(len(clips), bool))
assert "arr_jax" not in sys.modules and "flax" not in sys.modules
names = {"next": about["actions"], "current": about["current_actions"]}
print(json.dumps({part: dict(zip(names[part], x.tolist())) for part, x in scores.items()}))
"""


def assert_export_is_the_stream(model, run, folder, tolerance):
    frames = FRAMES[:49, :32, :32]
    np.save(folder / "frames.npy", frames)
    assert main(["export", f"--workdir={run}", f"--output={folder / 'model.zip'}"]) == 0

    arguments = [sys.executable, "-c", WITHOUT_ARR_JAX, "model.zip", "frames.npy"]
    scores = json.loads(subprocess.check_output(arguments, cwd=folder))

    row = pushed(model.stream(), frames, np.arange(49) / 8)[-1]
    for part in ("current", "next"):
        exported = [scores[part][guess["action"]] for guess in row[part]]
        assert len(exported) == 5
        assert exported == pytest.approx([x["probability"] for x in row[part]], abs=tolerance)


def test_an_export_gives_the_same_scores_without_this_package(model, trained, tmp_path):
    assert_export_is_the_stream(model, trained, tmp_path, 1e-5)


@pytest.mark.parametrize(
    ("key", "value", "tolerance"),
    [
        ("model.encoder.trains", "none", 1e-5),
        ("model.tied_actions", True, 1e-5),
        ("model.encoder.int8", True, 1e-3),
        ("model.dtype", "bfloat16", 5e-3),
        ("model.decoder.kind", "lstm", 1e-5),
    ],
)
def test_every_kind_of_run_predicts_and_exports(cache, tmp_path, key, value, tolerance):
    run = tmp_path / "run"
    arr_jax.train(tiny_config(cache, {key: value, "data.eval_crops": 1, "train.steps": 3}), run)
    model = arr_jax.load(run)

    assert_rows_are_evaluations(model, run, cache, tolerance)
    assert_export_is_the_stream(model, run, tmp_path, tolerance)


def test_predicting_imports_none_of_the_training_stack(trained, video):
    prelude = "import atexit, sys; atexit.register(lambda: print('Loaded:', *sys.modules))"

    status, output = finish(launch("predict", video, f"--workdir={trained}", prelude=prelude))

    loaded = set(output.partition("Loaded:")[2].split())
    assert status == 0 and "arr_jax.inference.model" in loaded, output
    assert not loaded & {"arr_jax.training", "arr_jax.stages", "arr_jax.data.pipeline"}
    assert not loaded & {"grain", "tensorflow_datasets", "tensorboard", "matplotlib"}
