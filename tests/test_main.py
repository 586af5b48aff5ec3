"""The command line and configs."""

import importlib.metadata
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import arr_jax
from arr_jax.cli.dispatch import default_workdir
from arr_jax.cli.flags import COMMANDS, parse
from arr_jax.config.parsing import flatten, with_values
from arr_jax.data import demo
from arr_jax.main import main
from tests.helpers import tiny_flags


@pytest.fixture
def error(capsys, tmp_path, monkeypatch):
    """Runs a command that must fail, and returns its one line."""
    monkeypatch.chdir(tmp_path)

    def error(*flags):
        assert main(flags) == 1
        out, err = capsys.readouterr()
        assert out == "" and err.startswith("error: ") and err.count("\n") == 1, err
        assert not Path("runs").exists()
        return err

    return error


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("train", "give a --config"),
        ("--config=nothing", "ablations/labels_only, "),
        ("--config=gtea", "data.annotations is not set"),
        ("--config=gtea --config.data.annotations=gone", "no annotations at gone"),
        ("--config=gtea --config.data.annotations=.", "has no groundTruth"),
        ("--config=demo --config.data.annotations=.", "set data.format to"),
        (
            "--config=demo --config.train.epoch=3",
            "no config key train.epoch. Did you mean train.epochs?",
        ),
        ("--config=demo --config.batch_size 3", "Did you mean train.batch_size?"),
        ("--config=demo --config.train.epochs=0.5", "train.epochs must be a whole number"),
        ("--config=demo --config.train.batch_size=0", "train.batch_size must be above 0"),
        ("--config=demo --config.data.anticipation_time=-1", "anticipation_time must be above 0"),
        ("--config=demo --config.data.unlabeled=skip", "must be unknown or random or previous"),
        ("--config=demo --config.data.crop_size=24", "multiple of model.encoder.patch_size"),
        ("train --workdir=elsewhere", "elsewhere holds no run. Give a --config."),
        ("evaluate --config=demo", "runs/demo has no checkpoint"),
        ("evaluate --workdir=elsewhere", "elsewhere has no checkpoint"),
        ("extract --workdir=elsewhere --output=x", "elsewhere has no checkpoint"),
        ("extract --config=demo", "give extract a place"),
        ("extract --config=demo --config.data.input=labels --output=x", "data.input is labels"),
        ("check --config=demo --output=x.zip", "check takes no --output"),
        ("predcit a.mp4", "no command predcit. Did you mean predict?"),
        ("--config=demo --wokdir=x", "train takes no --wokdir. Did you mean --workdir?"),
        ("--config=demo --all-fold", "Did you mean --all-folds?"),
        ("--config=demo --batch-size 4", "Did you mean --config.train.batch_size?"),
        ("--config=demo --confg.train.epochs=2", "Did you mean --config.train.epochs?"),
        ("--config=demo --data.fold=2", "Did you mean --config.data.fold?"),
        ("predict a.mp4 --workdir=x --ouput=a.csv", "Did you mean --output?"),
        ("evaluate runs/demo", "takes no runs/demo. Give a run's folder as --workdir."),
        ("--config", "expected one argument. See arr train --help."),
        ("predict --workdir=x", "give predict one or more videos"),
        ("export --workdir=x --output=y --config.seed=1", "Leave out --config.seed"),
        ("prepare --config=demo", "prepare.enabled=true"),
        ("prepare --config=ek100 --shard=2", "write --shard as 2/8"),
        ("prepare --config=ek100 --shard=0/2", "Shards count from 1"),
        ("--config=egtea --all-folds --config.data.fold=2", "Leave one out"),
        ("--config=ablations/labels_only --config.data.eval_split=test", "a test set has none"),
        ("--config=ek100 --config.submission.sls_pt=6", "sls_pt must be at most 5"),
    ],
)
def test_a_mistake_ends_in_one_message(error, flags, message):
    assert message in error(*flags.split())


def test_missing_and_unreadable_videos_end_in_one_message(error, cache):
    shutil.copytree(demo.render(cache, 3).parent, "data")
    flags = "--config=demo", "--config.data.annotations=data/segments.csv"
    assert "no folder gone. Check data.media" in error(*flags, "--config.data.media=gone")

    Path("data/demo_001.mp4").write_text("not a video")
    assert "cannot read the video data/demo_001.mp4" in error(*flags)

    Path("data/demo_001.mp4").unlink()
    assert "segments.csv:22: there is no video named demo_001" in error(*flags)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (
            "config.train.epoch = 3",
            "mine.py:4: there is no config key epoch. Did you mean train.epochs?",
        ),
        ("config.train.update(epoch=3)", "mine.py:4: there is no config key epoch."),
        ("config.train.epochs = 'x'", "mine.py:4: TypeError"),
        ("config.train.epochs = = 3", "SyntaxError"),
    ],
)
def test_a_mistake_in_a_config_file_ends_in_one_message(error, line, message):
    Path("mine.py").write_text(
        "import arr_jax\ndef get_config():\n"
        f"    config = arr_jax.load_config('demo')\n    {line}\n    return config\n"
    )
    assert message in error("--config=mine.py")


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("background=SIL", "no row has the class 'SIL'"),
        ("fold=2", "these annotations have no folds"),
    ],
)
def test_a_setting_that_the_data_cannot_honour_is_refused(error, cache, flag, message):
    assert message in error(*tiny_flags(cache), f"--config.data.{flag}")


@pytest.mark.parametrize(
    ("flag", "message"), [("--all-folds", "have no folds"), ("--output=a.zip", "is not EK100")]
)
def test_a_flag_that_the_data_cannot_honour_is_refused_before_training(error, cache, flag, message):
    assert message in error(*tiny_flags(cache), flag)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("ek100", "epic-kitchens-100-annotations data/ek100/annotations"),
        ("egtea", "into data/egtea/action_annotation"),
        ("salads50", "to data/50salads"),
        ("custom", "columns video, start, stop and action"),
    ],
)
def test_without_data_a_config_says_what_to_get(name, words, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main([f"--config={name}"]) == 1
    assert words in capsys.readouterr().err


def test_each_help_says_something_of_its_own_with_an_example(capsys):
    assert main([]) == 1
    pages = [capsys.readouterr().err]
    for words in [[], *([command] for command in COMMANDS)]:
        with pytest.raises(SystemExit, match="0"):
            main([*words, "--help"])
        pages.append(capsys.readouterr().out)

    assert len(set(pages)) == len(pages)
    assert all(command in pages[1] for command in COMMANDS)
    for page, command in zip(pages, ["train", "train", *COMMANDS], strict=True):
        example = re.search(r"^  arr (.*)", page, re.MULTILINE)[1]
        assert parse(example.split())[0].command == command


def test_version_and_help_need_no_jax():
    code = "import sys, arr_jax.main; sys.modules['jax'] = None; arr_jax.main.main(['--version'])"
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert printed == f"arr_jax {importlib.metadata.version('arr_jax')}\n"


@pytest.mark.parametrize(
    "words",
    [
        "predict a.mp4 b.mp4 --workdir check --config.seed 1",
        "--workdir check predict a.mp4 --config.seed=1 b.mp4",
        "--config.seed=1 predict --workdir=check -- a.mp4 b.mp4",
    ],
)
def test_the_command_and_its_paths_may_stand_among_the_flags(words):
    given, changes = parse(words.split())
    assert (given.command, given.workdir, given.paths) == ("predict", "check", ["a.mp4", "b.mp4"])
    assert changes == {"seed": "1"}


def test_every_public_name_is_there():
    assert all(callable(getattr(arr_jax, name)) for name in arr_jax.__all__)
    docs = "".join(path.read_text() for path in (Path(__file__).parents[1] / "docs").glob("*.md"))
    assert set(re.findall(r"\barr_jax\.(\w+)\(", docs)) <= set(arr_jax.__all__)


def test_check_prints_only_json(cache, capsys):
    assert main(["check", *tiny_flags(cache)]) == 0
    splits = {"train": {"videos": 2, "targets": 40}, "val": {"videos": 1, "targets": 20}}
    rare = "hold blue, hold green, lift blue, slide green, slide red"
    note = f"These classes have fewer than 5 training examples: {rare}."
    assert json.loads(capsys.readouterr().out) == {"classes": 8, "splits": splits, "notes": [note]}


def test_evaluate_takes_its_config_from_the_workdir(trained, tmp_path, capsys):
    run = shutil.copytree(trained, tmp_path / "run")
    assert main(["evaluate", f"--workdir={run}", "--config.data.eval_split=train"]) == 0
    assert "40 targets of train, which the model was trained on" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("key", "text", "value"),
    [
        ("train.steps", "7", 7),
        ("train.steps", "None", None),
        ("train.remat", "True", True),
        ("train.remat", "false", False),
        ("data.fps", "30", 30.0),
        ("data.background", "0", "0"),
        ("data.train_splits", "train,val", ("train", "val")),
        ("data.train_splits", "('train', 'val')", ("train", "val")),
    ],
)
def test_flags_take_their_keys_type(key, text, value):
    changed = with_values(arr_jax.default_config(), {key: text})[key]
    assert (changed, type(changed)) == (value, type(value))


def test_default_workdir_names_the_fold_and_seed_that_the_user_sets():
    assert default_workdir("configs/gtea.py", {"train.epochs": "1"}) == "runs/gtea"
    assert default_workdir("gtea", {"seed": "2", "data.fold": "3"}) == "runs/gtea_fold3_seed2"


def test_the_docs_list_exactly_the_config_keys():
    page = (Path(__file__).parents[1] / "docs/configs.md").read_text(encoding="utf-8")
    listed = re.findall(r"^\| `([\w.]+)` \|", page.partition("## Keys")[2], re.MULTILINE)
    assert sorted(listed) == sorted(flatten(arr_jax.default_config()))


def test_models_and_the_step_import_without_the_data_libraries():
    code = "import sys, arr_jax.training.step; print({'av', 'grain', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
