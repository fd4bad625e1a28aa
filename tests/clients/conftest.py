"""Other people's prebuilt programs, run on Weft without a rebuild. Those marked `quick` are for every change."""
import os
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PEERS = Path(os.environ.get("MPI_PEERS", Path.home() / ".cache/mpi-peers"))


def pytest_addoption(parser):
    parser.addoption("--build", type=Path, default=ROOT / "build", help="the build folder under test")


def pytest_configure(config):
    config.addinivalue_line("markers", "quick: takes a few seconds")
    config.debian_libraries = Path("/usr/lib") / sysconfig.get_config_var("MULTIARCH")


@pytest.fixture(scope="session")
def conda_forge():
    """conda_forge(NAME, PROGRAM, PACKAGES) returns an environment's bin folder. It installs if PROGRAM is missing."""
    def install(name, program, packages):
        prefix = PEERS / name
        if not (prefix / "bin" / program).exists():
            if not shutil.which("micromamba"):
                pytest.skip(f"install conda-forge's {' '.join(packages)} in {prefix}")
            subprocess.run(["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", *packages], check=True,
                           timeout=1200)
        return prefix / "bin"

    return install


@pytest.fixture
def run(request, tmp_path):
    """run(RANKS, PROGRAM, ARGUMENT...) runs a job in tmp_path, checks that it used Weft, and returns its output."""
    mpiexec = request.config.getoption("--build").resolve() / "bin/mpiexec"

    def run_job(ranks, *command, env=None, timeout=600, status=0):
        settings = {"WEFT_REPORT": "1", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        done = subprocess.run([mpiexec, "-n", str(ranks), *map(str, command)], env=os.environ | settings | (env or {}),
                              cwd=tmp_path, stdin=subprocess.DEVNULL, capture_output=True, text=True,
                              errors="replace", timeout=timeout)
        assert done.returncode == status, done.stdout[-2000:] + done.stderr[-2000:]
        assert "weft:" in done.stderr
        return done.stdout

    return run_job
