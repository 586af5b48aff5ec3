"""No command replaces a file, except an earlier output of its own."""

import shutil
import zipfile

import pytest

import arr_jax
from arr_jax import UserError
from arr_jax.main import main
from tests.datasets import feature_dataset, on_features, write_noise_video
from tests.helpers import numbered_frames, tiny_config, write_files, write_video


def write_foreign(path):
    """A user's own file of the kind that its suffix says."""
    texts = {".csv": "video,start,stop,action\r\na,1,2,cut", ".jsonl": '{"video": "a", "time": 1}'}
    if path.suffix == ".mp4":
        write_video(path, numbered_frames(3), codec="mpeg4", pixel_format="yuv420p")
    elif path.suffix == ".zip":
        with zipfile.ZipFile(path, "w") as file:
            file.writestr("test.json", "{}")
    else:
        path.write_text(texts.get(path.suffix, "<!doctype html><title>Mine</title>"))
    return path.read_bytes()


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("predict a.avi", "out.csv"),
        ("predict a.avi", "out.jsonl"),
        ("predict a.avi", "out.mp4"),
        ("export", "out.zip"),
        ("report", "out.html"),
    ],
)
def test_only_an_earlier_output_is_replaced(trained, tmp_path, monkeypatch, capsys, command, name):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("arr_jax.reporting.page.of_run", lambda *_: [])  # Plots take seconds.
    write_video(tmp_path / "a.avi", numbered_frames(3))
    arguments, output = (
        [*command.split(), f"--workdir={trained}", f"--output={name}"],
        tmp_path / name,
    )
    mine = write_foreign(output)

    assert main(arguments) == 1
    assert "is not an earlier output" in capsys.readouterr().err
    assert output.read_bytes() == mine

    output.unlink()
    assert [main(arguments), main(arguments)] == [0, 0]


def test_no_copy_of_several_replaces_a_video(trained, tmp_path):
    for name in "ab":
        write_noise_video(tmp_path / f"{name}.avi", name)
    mine = write_foreign(tmp_path / "out_b.mp4")

    with pytest.raises(UserError, match=r"out_b\.mp4 exists"):
        arr_jax.predict(trained, [tmp_path / "a.avi", tmp_path / "b.avi"], tmp_path / "out.mp4")

    assert (tmp_path / "out_b.mp4").read_bytes() == mine and not (tmp_path / "out_a.mp4").exists()


@pytest.mark.parametrize("name", ["model.onnx", "mine.mp4", "model"])
def test_an_export_must_be_named_as_a_zip(trained, tmp_path, name):
    with pytest.raises(UserError, match=r"ends in \.zip"):
        arr_jax.export(trained, tmp_path / name)
    assert not any(tmp_path.iterdir())


def test_a_submission_replaces_no_other_zip(epic, tmp_path):
    changes = {"data.format": "epic", "data.annotations": epic, "data.input": "labels"}
    mine = write_foreign(tmp_path / "mine.zip")

    with pytest.raises(UserError, match="is not an earlier output"):
        arr_jax.train(tiny_config(changes=changes), tmp_path / "run", tmp_path / "mine.zip")

    assert (tmp_path / "mine.zip").read_bytes() == mine


def test_found_segments_do_not_replace_those_that_a_module_learned_from(tmp_path):
    feature_dataset(tmp_path, ["a", "b"])
    table = tmp_path / "table.csv"
    table.write_bytes(b"video,start,stop,node,action\r\na,2,9,0,cut\r\nb,2,9,0,cut\r\n")
    arr_jax.subactions(on_features(tmp_path, {"subactions.steps": 1}), tmp_path / "run")
    earlier = shutil.copy(table, tmp_path / "earlier.csv")

    with pytest.raises(UserError, match="would replace the input"):
        arr_jax.find_subactions(tmp_path / "run", [tmp_path / "a.npy"], table)
    arr_jax.find_subactions(tmp_path / "run", [tmp_path / "a.npy"], earlier)

    assert "whole video" in earlier.read_text() and "whole video" not in table.read_text()


def test_all_folds_leaves_a_users_own_list_of_folds(shared, tmp_path):
    config = arr_jax.load_config("ablations/labels_only_salads50")
    config.data.annotations, config.train.steps = str(shared / "data/50salads"), 1
    write_files(tmp_path, {"folds.json": '{"1": ["a"]}'})
    with pytest.raises(UserError, match=r"has its own folds\.json"):
        arr_jax.train_folds(config, tmp_path)
