"""FEniCSx as conda-forge builds it for MPICH. Its mesh set-up counts on constructors to wait for all ranks."""
import os
from pathlib import Path

import pytest


@pytest.fixture(scope="module")
def programs(conda_forge):
    return conda_forge("fenicsx", "ffcx", ["fenics-dolfinx", "mpich"])


@pytest.fixture(scope="module")
def form_cache(tmp_path_factory):
    """Shared by all runs, so that only the first compiles the forms."""
    return tmp_path_factory.mktemp("forms")


@pytest.mark.parametrize("repetition", range(20))
@pytest.mark.parametrize("ranks", [3, 4])
def test_fenicsx_solves_a_poisson_problem(run, programs, form_cache, ranks, repetition):
    env = {"XDG_CACHE_HOME": str(form_cache), "PATH": f"{programs}:{os.environ['PATH']}"}
    output = run(ranks, programs / "python", Path(__file__).with_name("fenicsx_poisson.py"), env=env, timeout=300)
    size, error = output.split()
    assert int(size) == ranks and float(error) < 1e-9
