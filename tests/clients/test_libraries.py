"""HDF5, h5py and PETSc as conda-forge builds them for MPICH."""
import re
from pathlib import Path

import pytest

PACKAGES = ["mpich", "mpi4py", "h5py=*=mpi_mpich*", "petsc4py", "pytest-mpi"]

pytestmark = pytest.mark.parametrize("ranks", [2, 4])


@pytest.fixture(scope="module")
def programs(conda_forge):
    return conda_forge("libraries", "h5perf", PACKAGES)


def test_h5py_passes_its_mpi_tests(run, programs, ranks):
    output = run(ranks, programs / "python", "-m", "pytest", "-q", "-p", "no:cacheprovider", "--with-mpi", "-k",
                 "TestMPI", "--pyargs", "h5py.tests.test_file")
    assert len(re.findall(r"\d+ passed, \d+ deselected", output)) == ranks


@pytest.mark.parametrize("pattern", ["", "-I -C", "-g -I -C -e 256"], ids=["plain", "interleaved", "2d"])
def test_h5perf_reads_back_what_it_wrote(run, programs, ranks, pattern):
    output = run(ranks, programs / "h5perf", "-A", "mpiio,phdf5", "-c", "-p", ranks, *pattern.split())
    assert output.count("Read (1 iteration") >= 2 and "fail" not in output.lower()


def test_petsc_solves_with_hypre_and_mumps(run, programs, ranks):
    output = run(ranks, programs / "python", Path(__file__).with_name("poisson.py"))
    errors = dict(line.split() for line in output.splitlines())
    assert list(errors) == ["hypre", "mumps"] and max(map(float, errors.values())) < 1e-7
