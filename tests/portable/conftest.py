"""Tests of what `make portable` writes, and of builds on machines that have little installed."""
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest


def pytest_addoption(parser):
    parser.addoption("--build", type=Path, default=Path("build"), help="as BUILD in `make portable`")


@pytest.fixture(scope="session")
def scratch():
    """A folder that an ordinary user can enter, as pytest's own cannot be."""
    if os.geteuid() != 0 or subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode != 0:
        pytest.skip("becoming another user in a private mount namespace needs root")
    if not shutil.which("micromamba"):
        pytest.skip("micromamba is missing")
    with tempfile.TemporaryDirectory(prefix="weft-portable-") as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)
