"""Workdirs in a bucket, which here is a stand-in."""

import fsspec
import pytest

import arr_jax
from arr_jax import UserError
from arr_jax.runs.workdir import Workdir
from tests import bucket
from tests.helpers import assert_same_log, results, train_until_interrupted

URL = "gs://bucket/run"


@pytest.fixture(autouse=True)
def mounted(tmp_path):
    bucket.mount(tmp_path)


def test_a_run_resumes_from_a_bucket_and_predicts_from_it(trained, config):
    train_until_interrupted(config, URL, last=6)
    assert Workdir(URL).checkpoints.latest_step == 4

    assert arr_jax.train(config, URL) == results(trained)

    copy = Workdir(URL)
    assert_same_log(copy.path, trained)
    assert sorted(path.name for path in (copy.path / "checkpoints").iterdir()) == ["8", "9"]
    assert arr_jax.load(URL).actions == Workdir(trained).vocabulary().actions


def test_only_the_last_run_to_claim_a_bucket_writes_there():
    first, second = Workdir(URL), Workdir(URL)
    with first.lock(), second.lock():
        second.write({"a.json": {"by": 2}})
        with pytest.raises(UserError, match="another run has taken over"):
            first.write({"a.json": {"by": 1}})
    third = Workdir(URL)
    assert "2" in (third.path / "a.json").read_text()


def test_writing_a_folder_leaves_alone_what_others_wrote_within_it():
    def write(run, value):
        with run.lock():
            run.write({"a.json": {"value": value}})

    write(Workdir(f"{URL}/fold1"), "old")
    root = Workdir(URL)
    write(root.within("fold1"), "new")
    write(root, "root")

    fold = root.within("fold1")
    assert "new" in (fold.path / "a.json").read_text()


def test_a_name_in_a_bucket_cannot_lead_out_of_the_local_copy(monkeypatch):
    names = ["bucket/run/../outside", "bucket/run/marker/", "bucket/run"]
    monkeypatch.setattr(fsspec.filesystem("gs"), "find", lambda *_, **__: dict.fromkeys(names, 1))
    run = Workdir(URL)
    assert not list(run.path.iterdir())
