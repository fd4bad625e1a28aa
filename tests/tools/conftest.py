"""Fixtures for tests that drive the built tools."""
import os
import subprocess
from pathlib import Path

import pytest

from hosts import Cluster
from slurm_cluster import slurm  # noqa: F401

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = Path(__file__).resolve().parent / "programs"


def pytest_addoption(parser):
    parser.addoption("--build", type=Path, default=ROOT / "build", help="the build folder under test")
    parser.addoption("--failures", type=int, default=12, help="runs for each test of test_exhaustion.py; 0 is all")


class Weft:
    root = ROOT

    def __init__(self, build, scratch):
        self.build = build
        self.bin = build / "bin"
        self.scratch = scratch

    def run(self, tool, *args, env=None, timeout=60, **options):
        """Runs one of Weft's tools, or any program given by its absolute path."""
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        options.setdefault("text", True)
        return subprocess.run([self.bin / tool, *map(str, args)], env=os.environ | (env or {}),
                              capture_output=True, timeout=timeout, **options)

    def mpiexec(self, *args, **options):
        return self.run("mpiexec", *args, **options)

    def sim(self, *args, **options):
        return self.run("weft", "sim", *args, timeout=600, **options)

    def program(self, name, *flags):
        """Compiles programs/NAME.c with mpicc, once."""
        binary = self.scratch / "".join([name, *flags]).replace("/", "_")
        if not binary.exists():
            done = self.run("mpicc", "-g", "-pthread", PROGRAMS / f"{name}.c", "-o", binary, *flags)
            assert done.returncode == 0, done.stderr
        return binary


@pytest.fixture(scope="session")
def weft(request, tmp_path_factory):
    return Weft(request.config.getoption("--build").resolve(), tmp_path_factory.mktemp("programs"))


@pytest.fixture
def unsanitized(weft):
    if "-fsanitize" in weft.run("mpicc", "-show").stdout:
        pytest.skip("sanitized code cannot be mixed with other programs and libraries")


@pytest.fixture
def make_cluster(tmp_path_factory):
    """make_cluster(4) gives four hosts, which are removed after the test with all that runs on them."""
    if subprocess.run(["unshare", "--net", "--uts", "true"], capture_output=True).returncode != 0:
        pytest.skip("making network namespaces needs root")
    made = []

    def make(count, **options):
        made.append(Cluster(count, tmp_path_factory.mktemp("cluster"), **options))
        return made[-1]

    yield make
    for cluster in made:
        cluster.remove()
