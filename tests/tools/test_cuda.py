"""GPU buffers on the double of the driver: errors that end the job, the checker, and the queries for support."""
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from jobs import lines

KINDS = "mpi,system,cuda,cuda:device,cuda:host,cuda:managed"


@pytest.fixture
def run(weft):
    def run(*arguments, options=(), program=None):
        return weft.mpiexec(*options, "--timeout", 50, "-n", 2, program or weft.program("gpu"), *arguments,
                            env={"LD_LIBRARY_PATH": str(weft.build / "tests/lib/cuda_double")})

    return run


def check_silent(done):
    assert (done.returncode, done.stderr) == (0, "")


def check_ended(done, words):
    assert done.returncode == 1 and re.search(words, done.stderr), done.stderr


def test_a_program_without_cuda_does_not_load_the_driver(run):
    check_silent(run("without_cuda"))


def test_the_link_marker_may_be_missing(weft, run, tmp_path):
    assert (weft.build / "lib/weft/libweft_link_marker.so").exists()
    shutil.copytree(weft.build / "include", tmp_path / "include")
    for name in ["bin/mpicc", "lib/libmpi_abi.so", "lib/libmpi_abi.so.1"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(weft.build / name, tmp_path / name, follow_symlinks=False)
    program = tmp_path / "gpu"
    check_silent(weft.run(tmp_path / "bin/mpicc", Path(__file__).parent / "programs/gpu.c", "-o", program))
    assert f"=> {tmp_path}/lib/libmpi_abi.so.1" in subprocess.check_output(["ldd", program], text=True, timeout=60)
    for case in ["without_cuda", "correct"]:
        check_silent(run(case, program=program))


def test_the_checker_reads_gpu_buffers(run):
    check_silent(run("correct", options=["--check"]))
    check_ended(run("changed_send", options=["--check"]), r"buf of the MPI_Isend at .* was changed")


@pytest.mark.parametrize("size", [1000, 9 << 20])
@pytest.mark.parametrize("rank, direction", [(0, "from"), (1, "to")])
def test_a_count_that_runs_past_the_allocation(run, rank, direction, size):
    done = run("overrun", rank, size)
    words = rf"rank {rank}: cannot copy (\d+) bytes {direction} GPU memory at 0x\w+: the allocation ends after (\d+)\. "
    check_ended(done, words + "Check the count and the datatype")
    wanted, there = map(int, re.search(words, done.stderr).groups())
    assert wanted - there == 100


@pytest.mark.parametrize("size", [1000, 9 << 20])
def test_a_context_in_which_a_kernel_has_failed(run, size):
    check_ended(run("failed_context", size), r"rank 1: CUDA's \w+ failed on a GPU buffer: .* \(error 700\)\. "
                "One of the program's own kernels has probably failed earlier")


@pytest.mark.parametrize("name, vendor", [("libamdhip64.so.6", "AMD's HIP"),
                                          ("libze_intel_gpu.so.1", "Intel's Level Zero")])
def test_the_memory_of_another_vendor(run, tmp_path, name, vendor):
    subprocess.run(["cc", "-shared", "-xc", "-", "-o", tmp_path / name], input=b"int unused;", check=True, timeout=60)
    errors = lines(run("other_vendor", tmp_path / name))
    assert [error.split(":")[0] for error in errors] == ["MPI_Recv", "MPI_Send"]
    assert all(f"which is probably GPU memory of {vendor}. Weft takes only CUDA's" in error for error in errors)


@pytest.mark.parametrize("abi, answers", [
    ("standard", ["mpi-ext.h 1 1 0"]),
    ("mpich", ["MPIX_GPU_query_support 1 0 0", "others 0 0"]),
    ("openmpi", ["mpi-ext.h 1 1 0", "others 0"])])
def test_the_queries_report_cuda_and_no_other_gpu(weft, abi, answers):
    program = weft.program("gpu_queries", f"--abi={abi}", "-Werror=implicit-function-declaration")
    kinds = [f"{name} {KINDS}" for name in ["communicator", "window", "session"]]
    assert lines(weft.mpiexec("-n", 1, program)) == sorted(["MPIX_Query_cuda_support 1", *answers, *kinds])


def test_the_run_on_a_gpu_refuses_a_machine_without_one(weft):
    if Path("/dev/nvidiactl").exists() or Path("/dev/dxg").exists():
        pytest.skip("this machine has a GPU")
    check_ended(weft.run(weft.root / "tests/cuda/run-on-gpu", weft.build), "this machine has no NVIDIA driver")
