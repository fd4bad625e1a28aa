"""Debian's builds for Open MPI must give on Weft what they give on Open MPI."""
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

INPUTS = Path(__file__).with_name("inputs")

pytestmark = pytest.mark.parametrize("ranks", [2, 4])


@pytest.fixture
def on_open_mpi(tmp_path):
    def run_job(ranks, *command, env=None):
        settings = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "OMPI_MCA_btl": "self,vader",
                    "OMPI_MCA_pml": "ob1", "OMPI_MCA_oob_tcp_if_include": "lo"}
        return subprocess.run(["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "-n", str(ranks),
                               *map(str, command)], env=os.environ | settings | (env or {}), cwd=tmp_path,
                              stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=600, check=True).stdout

    return run_job


def numbers(pattern, text):
    found = [float(number) for number in re.findall(pattern, text, re.M)]
    assert found, text[-2000:]
    return found


def prepare(folder, *command, text=""):
    subprocess.run(command, cwd=folder, input=text, text=True, capture_output=True, check=True, timeout=120)


@pytest.mark.quick
def test_lammps(run, on_open_mpi, ranks):
    ours, theirs = (numbers(r"^energy (\S+)", launch(ranks, "lmp", "-in", INPUTS / "salt.lammps"))
                    for launch in (run, on_open_mpi))
    assert ours == pytest.approx(theirs, rel=1e-9)


@pytest.mark.quick
def test_mpi4py_and_hdf5(run, on_open_mpi, ranks):
    ours, theirs = (launch(ranks, "/usr/bin/python3", INPUTS / "collectives.py") for launch in (run, on_open_mpi))
    assert ours == theirs and ours.count("result") == ranks


@pytest.mark.quick
def test_petsc_with_hypre_and_mumps(run, on_open_mpi, ranks):
    folder, = Path("/usr/lib/petscdir").glob("petsc*/*-real")
    places = {"PETSC_DIR": str(folder), "PYTHONPATH": str(folder / "lib/python3/dist-packages")}
    for launch in (run, on_open_mpi):
        output = launch(ranks, "/usr/bin/python3", INPUTS.with_name("poisson.py"), env=places)
        errors = numbers(r"^(?:hypre|mumps) (\S+)", output)
        assert len(errors) == 2 and max(errors) < 1e-7


def test_hpcc(run, on_open_mpi, ranks, tmp_path):
    # Each line has a value, in the order that HPL fixes.
    values = ["", "", "out", 6, 1, 300, 1, 32, 0, 1, 2, ranks // 2, 16, 1, 2, 1, 4, 1, 2, 1, 1, 1, 1, 1, 1, 2, 64, 0,
              0, 1, 8, "", 0, 100, 0, 8]
    (tmp_path / "hpccinf.txt").write_text("".join(f"{value} \n" for value in values))
    results = []
    for launch in (run, on_open_mpi):
        launch(ranks, "hpcc")
        report = (tmp_path / "hpccoutf.txt").read_text()
        (tmp_path / "hpccoutf.txt").unlink()
        assert "\nSuccess=1\n" in report and "FAILED" not in report
        results.append(numbers(r"^(?:HPL_[AXB]normI|PTRANS_residual|MPIFFT_maxErr|MPIRandomAccess\w*_Errors)=(\S+)",
                               report))
    assert results[0] == pytest.approx(results[1], rel=1e-5, abs=1e-12)


def test_gromacs(run, on_open_mpi, ranks, tmp_path):
    (tmp_path / "water.top").write_text('#include "oplsaa.ff/forcefield.itp"\n#include "oplsaa.ff/spce.itp"\n'
                                        "[ system ]\nwater\n[ molecules ]\n")
    (tmp_path / "water.mdp").write_text("nsteps = 20\ncoulombtype = PME\nrcoulomb = 0.9\nrvdw = 0.9\n")
    prepare(tmp_path, "gmx", "solvate", "-cs", "-box", "4", "-o", "water.gro", "-p", "water.top")
    prepare(tmp_path, "gmx", "grompp", "-f", "water.mdp", "-c", "water.gro", "-p", "water.top")
    energies = []
    for launch in (run, on_open_mpi):
        launch(ranks, "gmx_mpi", "mdrun", "-reprod", "-ntomp", 1)
        log = (tmp_path / "md.log").read_text()
        assert f"Using {ranks} MPI processes" in log
        energies.append(numbers(r"Potential +Kinetic En.\n.* (\S+) +\S+$", log))
    assert energies[0] == pytest.approx(energies[1], rel=1e-5)


def test_quantum_espresso(run, on_open_mpi, ranks, tmp_path):
    for name in ("silicon.ld1", "silicon.pw"):
        shutil.copy(INPUTS / name, tmp_path)
    on_open_mpi(1, "ld1.x", "-i", "silicon.ld1")
    ours, theirs = (numbers(r"^! +total energy += +(\S+)", launch(ranks, "pw.x", "-nk", ranks // 2, "-i", "silicon.pw"))
                    for launch in (run, on_open_mpi))
    assert ours == pytest.approx(theirs, abs=1e-7)


@pytest.mark.quick
def test_a_cpp_program_that_only_includes_the_bindings(run, ranks, tmp_path):
    source = INPUTS.parents[1] / "tools/programs/version.c"
    prepare(tmp_path, "mpicxx.openmpi", "-xc++", source, "-Wl,-z,now", "-o", "program")
    assert b"ompi_mpi_cxx_op_intercept" in (tmp_path / "program").read_bytes()
    assert run(ranks, tmp_path / "program").count("Weft ") == ranks
