"""Programs that are linked with `mpicc -static`."""
import re

import pytest

pytestmark = pytest.mark.usefixtures("unsanitized")

WITH_PROFILING_AND_EXCEPTIONS = """#include <mpi.h>
#include <iostream>
#include <stdexcept>
#include <thread>
int barriers = 0;
extern "C" int MPI_Barrier(MPI_Comm comm) { return ++barriers, PMPI_Barrier(comm); }
int main() {
  MPI_Init(nullptr, nullptr);
  std::thread([] {}).join();
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  try {
    if (MPI_Send(nullptr, 0, MPI_INT, 99, 0, MPI_COMM_WORLD) != MPI_SUCCESS) throw std::runtime_error("refused");
  } catch (const std::exception& error) {
    std::cout << error.what() << ' ' << barriers << std::endl;
  }
  MPI_Finalize();
}"""


@pytest.mark.parametrize("flag, transport", [("-static", "shm"), ("-static", "tcp"), ("-static-pie", "shm")])
def test_a_job_runs(weft, flag, transport):
    program = weft.program("hardship", flag)
    assert b"ld-linux" not in program.read_bytes()[:4096]
    done = weft.mpiexec("-n", 4, program, "all_pairs", env={"WEFT_TRANSPORTS": transport, "WEFT_REPORT": "1"})
    assert done.returncode == 0 and len(re.findall(rf"rank \d on .*: {transport}", done.stderr)) == 4, done.stderr


def test_cxx_keeps_its_own_runtime_and_can_use_the_profiling_interface(weft, tmp_path):
    linked = weft.run("mpicxx", "-static", "-xc++", "-", "-o", tmp_path / "a", input=WITH_PROFILING_AND_EXCEPTIONS)
    assert (linked.returncode, linked.stderr) == (0, "")
    assert weft.mpiexec("-n", 2, tmp_path / "a").stdout == "refused 1\n" * 2
    assert weft.run(tmp_path / "a").stdout == "refused 1\n"


def test_a_deadlock_is_reported_with_its_line(weft):
    done = weft.mpiexec("-n", 4, weft.program("faults", "-static"), "wrong_tag")
    assert done.returncode != 0 and re.search(r"MPI_Recv from rank 0.*faults.c:\d+", done.stderr), done.stderr


def test_what_needs_a_shared_library_is_refused_in_words(weft):
    program = weft.program("hardship", "-static")
    for words in [["--check"], ["-genv", "WEFT_TRANSPORTS", "verbs"]]:
        done = weft.mpiexec(*words, "-n", 2, program, "all_pairs")
        assert done.returncode != 0 and "linked statically cannot load" in done.stderr, done.stderr
    assert "cannot load the simulator" in weft.sim("-n", 2, program, "all_pairs").stderr
    for words in [["mpifort"], ["mpicc", "--abi=mpich"]]:
        assert "-static works only for C and C++" in weft.run(*words, "-static", "a.o").stderr
