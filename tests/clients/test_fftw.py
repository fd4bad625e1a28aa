"""A user's own program, built with Weft's mpicc for the ABI of a prebuilt FFTW."""
import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.quick


@pytest.fixture
def build(request, tmp_path):
    def build_for(abi, *flags):
        mpicc = request.config.getoption("--build").resolve() / "bin/mpicc"
        subprocess.run([mpicc, f"--abi={abi}", Path(__file__).parent / "inputs/transform.c", *flags, "-lfftw3_mpi",
                        "-lfftw3", "-lm", "-o", tmp_path / abi], check=True, timeout=60)
        return tmp_path / abi

    return build_for


@pytest.fixture
def conda_flags(conda_forge):
    prefix = conda_forge("fftw", "fftw-wisdom", ["fftw=*=mpi_mpich*"]).parent
    return [f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib"]


@pytest.mark.parametrize("ranks", [2, 4])
def test_conda_forges_fftw_with_mpichs_abi(run, build, conda_flags, ranks):
    assert run(ranks, build("mpich", *conda_flags)) == "4096 at 50 3\n"


@pytest.mark.parametrize("ranks", [2, 4])
def test_debians_fftw_with_open_mpis_abi(run, build, ranks):
    assert run(ranks, build("openmpi")) == "4096 at 50 3\n"


def test_the_wrong_abi_is_named(request, build, conda_flags):
    mpiexec = request.config.getoption("--build").resolve() / "bin/mpiexec"
    done = subprocess.run([mpiexec, "-n", "2", build("standard", *conda_flags)], capture_output=True, text=True,
                          timeout=60)
    assert done.returncode != 0 and "libfftw3_mpi" in done.stderr and "--abi=mpich" in done.stderr
