import os
import shutil
from pathlib import Path

import jax
import pytest

import arr_jax
from tests.helpers import QUICK_COMPILING, tiny_config

jax.config.update("jax_default_matmul_precision", "highest")  # Accelerators default to fewer bits.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # Two workers share any GPU.

# Tiny models take far longer to compile than to run.
jax.config.update(QUICK_COMPILING, True)


@pytest.fixture(autouse=True)
def optimise_for_real_data(request):
    jax.config.update(QUICK_COMPILING, "shared" not in request.fixturenames)
    yield
    jax.config.update(QUICK_COMPILING, True)


@pytest.fixture(scope="session")
def shared():
    """The folder of real data and reference outputs."""
    if not os.environ.get("ARR_TEST_DATA"):
        pytest.skip("ARR_TEST_DATA does not name the folder of real data and reference outputs")
    return Path(os.environ["ARR_TEST_DATA"]).absolute()


@pytest.fixture
def epic(shared, tmp_path):
    """A copy of EK100's official files, whose training file has a quarter of the rows."""
    official = shared / "data/ek100/epic-kitchens-100-annotations"
    folder = tmp_path / "annotations"
    folder.mkdir()
    for path in official.glob("*.csv"):
        shutil.copyfile(path, folder / path.name)
    part = official / "UDA_annotations/EPIC_100_uda_source_train.csv"
    shutil.copyfile(part, folder / "EPIC_100_train.csv")
    return folder


@pytest.fixture(scope="session", autouse=True)
def compile_each_program_once(tmp_path_factory, worker_id):
    own = tmp_path_factory.getbasetemp()
    common = own if worker_id == "master" else own.parent
    settings = {
        "jax_compilation_cache_dir": str(common / "compiled"),
        "jax_persistent_cache_min_compile_time_secs": 0,  # A run has sixty tiny programs.
    }
    for name, value in settings.items():
        jax.config.update(name, value)


@pytest.fixture(scope="session")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def config(cache):
    return tiny_config(cache)


@pytest.fixture(scope="session")
def trained(cache, tmp_path_factory):
    """The workdir of a finished tiny run. Tests copy it before they change it."""
    workdir = tmp_path_factory.mktemp("trained")
    arr_jax.train(tiny_config(cache), workdir)
    return workdir


@pytest.fixture
def run(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "run")
