"""Runs of two real processes, on loopback."""

import re
import shutil
import socket
from pathlib import Path

import numpy as np

import arr_jax
from arr_jax.cli.flags import parse
from arr_jax.config.parsing import with_values
from arr_jax.runs.workdir import Workdir
from tests.helpers import assert_same_log, at_step, finish, launch, results, tiny_config, tiny_flags


def on_two_hosts(*arguments, prelude="", patience=300, **environment):
    """The second host has `patience` seconds to end, once the first has."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    keys = [f"coordinator=127.0.0.1:{port}", "num_processes=2"]
    hosts = [
        launch(
            *arguments,
            *(f"--config.distributed.{key}" for key in (*keys, f"process_id={i}")),
            prelude=prelude,
            **environment,
        )
        for i in range(2)
    ]
    return [finish(hosts[0]), finish(hosts[1], patience)]


def assert_both_succeed(hosts):
    assert [status for status, _ in hosts] == [0, 0], "\n".join(output for _, output in hosts)


# Audit hooks see only Python's sockets. The table of open files also has gRPC's and Gloo's.
WATCH_SOCKETS = """
import atexit, contextlib, os, socket, stat, threading, time
found = []
def watch():
    while True:
        for number in map(int, os.listdir("/dev/fd")):
            with contextlib.suppress(OSError):
                if stat.S_ISSOCK(os.fstat(number).st_mode):
                    with socket.socket(fileno=os.dup(number)) as copy:
                        listens = copy.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN)
                        if copy.family != socket.AF_UNIX and (listens or copy.getpeername()):
                            found.append(number)
        time.sleep(0.02)
threading.Thread(target=watch, daemon=True).start()
atexit.register(lambda: print("Sockets:", bool(found), flush=True))
"""
COUNT_READS = """
import atexit
from arr_jax.data.windows import Windows
example, reads = Windows.example, []
Windows.example = lambda self, *arguments: reads.append(1) or example(self, *arguments)
atexit.register(lambda: print("Read", len(reads), flush=True))
"""


def test_two_hosts_with_sharded_weights_go_on_from_one_and_read_half_each(run, trained, cache):
    shutil.rmtree(run / "checkpoints/9")
    shutil.rmtree(run / "scores")
    flags = *tiny_flags(cache), f"--workdir={run}", "--config.distributed.shard_weights=true"

    hosts = on_two_hosts(*flags, prelude=COUNT_READS + WATCH_SOCKETS, JAX_NUM_CPU_DEVICES="2")

    assert_both_succeed(hosts)
    assert all("Sockets: True" in output for _, output in hosts)
    assert_same_log(run, trained, 1e-4)
    assert results(run) == results(trained)
    # Three more reads give the shapes of padding.
    reads = [int(re.search(r"Read (\d+)", output)[1]) - 3 for _, output in hosts]
    assert sum(reads) == 6 + 20 and max(reads) <= 4 + 12


def test_a_host_outlives_a_dead_one_only_briefly_and_one_host_goes_on(
    trained, cache, config, tmp_path
):
    flags = *tiny_flags(cache), f"--workdir={tmp_path}"

    (first, _), (second, output) = on_two_hosts(
        *flags,
        prelude=at_step(6, "os.kill(os.getpid(), 9)"),
        patience=90,  # Twice the silence.
    )

    assert first == -9 and second != 0, output
    assert arr_jax.train(config, tmp_path) == results(trained)
    assert_same_log(tmp_path, trained, 1e-4)


def test_two_hosts_share_preparing_and_extraction_and_pretrain_as_one_does(cache, tmp_path):
    changes = {"pretrain.steps": 3, "prepare.enabled": True, "model.encoder.trains": "none"}
    changes |= {"data.eval_crops": 1, "train.steps": 2}
    flags = [f"--config.{key}={value}" for key, value in changes.items()]

    hosts = on_two_hosts(*tiny_flags(tmp_path / "cache"), *flags, f"--workdir={tmp_path / 'two'}")
    arr_jax.train(tiny_config(cache, changes), tmp_path / "one")

    assert_both_succeed(hosts)
    assert sorted(re.findall(r"Preparing frames: (\d)", hosts[0][1] + hosts[1][1])) == ["1", "2"]
    assert all("features of 1 of the videos" in output for _, output in hosts)
    for stage in ("pretrain", "."):
        assert_same_log(tmp_path / "two" / stage, tmp_path / "one" / stage, 1e-4)
    ours, theirs = (
        np.load(tmp_path / x / "scores/val.npz")["probabilities"] for x in ("one", "two")
    )
    np.testing.assert_allclose(ours, theirs, atol=1e-4)


def test_two_hosts_stop_and_resume_in_a_bucket_that_keeps_its_listings(trained, cache, tmp_path):
    flags, mount = tiny_flags(cache), f"from tests import bucket; bucket.mount({str(tmp_path)!r})\n"
    signal = at_step(1, "import jax; jax.process_index() and os.kill(os.getpid(), signal.SIGTERM)")
    run = tmp_path / "bucket/run"
    programs = {"JAX_COMPILATION_CACHE_DIR": str(tmp_path / "programs")}

    stopped = on_two_hosts(*flags, "--workdir=gs://bucket/run", prelude=mount + signal, **programs)
    assert [status for status, _ in stopped] == [130, 130], stopped
    assert Workdir(run).checkpoints.latest_step == 4  # Where the hosts next meet.
    resumed = on_two_hosts(*flags, "--workdir=gs://bucket/run", prelude=mount, **programs)

    assert_both_succeed(resumed)
    assert not list(tmp_path.glob("programs/*"))
    assert all("Resuming after step 4" in output for _, output in resumed)
    assert_same_log(run, trained, 1e-4)
    assert results(run) == results(trained)


def test_hosts_wait_for_one_that_writes_alone(trained, tmp_path):
    slow_copy = """
import time
from arr_jax.data.sources import feature_folder
from arr_jax.parallel import hosts
hosts._LEAVING_SECONDS, write = 6, feature_folder.write
feature_folder.write = lambda *arguments: time.sleep(9) or write(*arguments)
"""
    flags = "extract", f"--workdir={trained}", f"--output={tmp_path}"

    assert_both_succeed(on_two_hosts(*flags, prelude=slow_copy))
    assert len(list(tmp_path.glob("*.npy"))) == 3


def test_the_documented_cluster_commands_have_cores_and_data():
    page = (Path(__file__).parents[1] / "docs/hosts.md").read_text().replace("\\\n", " ")
    slurm, pod = (re.search(f"^{name} .*", page, re.MULTILINE)[0] for name in ("srun", "gcloud"))

    assert int(re.search(r"--cpus-per-task=(\d+)", slurm)[1]) > 1
    _, changes = parse(pod.partition('--command="arr')[2].rstrip('"').split())
    config = with_values(arr_jax.load_config("ek100"), changes)
    assert all(Path(config.data[key]).is_absolute() for key in ("annotations", "media"))


def test_one_host_opens_no_connection(cache, tmp_path):
    watch = """
import os, sys
sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo") and os._exit(7))
import atexit, jax
atexit.register(lambda: print("Joined:", jax.distributed.is_initialized(), flush=True))
"""
    status, output = finish(
        launch(*tiny_flags(cache), f"--workdir={tmp_path}", prelude=watch + WATCH_SOCKETS)
    )
    assert status == 0 and "Joined: False" in output and "Sockets: False" in output, output
