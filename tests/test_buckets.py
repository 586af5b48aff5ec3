"""Workdirs in a bucket, which here is fsspec's file system in memory."""

import fsspec
import pytest
from etils.epath import backend
from fsspec.implementations.memory import MemoryFileSystem

import arr_jax
from arr_jax import UserError
from arr_jax.runs.workdir import Workdir
from tests.helpers import assert_same_log, results, train_until_interrupted

URL = "s3://bucket/run"


@pytest.fixture(autouse=True)
def bucket(monkeypatch):
    class Bucket(MemoryFileSystem):
        protocol, store, pseudo_dirs = "s3", {}, [""]

        @classmethod
        def _strip_protocol(cls, path):
            return super()._strip_protocol(str(path).removeprefix("s3://"))

        def info(self, path, **options):
            found = super().info(path, **options)
            return found | {"mtime": found.get("created", 0)}

    memory, local = Bucket(skip_instance_cache=True), fsspec.filesystem("file")
    monkeypatch.setattr(
        type(backend.fsspec_backend), "fs", lambda _, x: memory if "://" in str(x) else local
    )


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
