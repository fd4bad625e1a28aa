"""MPI-IO across two clients of a network file system, with the programs of tests/mpi/io."""
import subprocess
from pathlib import Path

import pytest

TESTS = Path(__file__).resolve().parents[1]
CASES_ON_DATA = ("adjacent", "sync_barrier_sync", "sizes_follow_another_ranks_writes",
                 "separate_opens_write_neighbouring_bytes")


@pytest.fixture(scope="module")
def run_on_two_nodes(guests, folder):
    for program in ("consistency", "views"):
        subprocess.run([folder / "bin/mpicxx", "-std=c++20", "-O1", "-I", TESTS, TESTS / f"mpi/io/{program}.cpp",
                        TESTS / "mpi/harness.cpp", "-o", folder / program], check=True, timeout=300)
    guests.shell("lab-nfs")

    def run(*command, ranks, **variables):
        words = [f"{name}={value}" for name, value in ({"TMPDIR": "/run/nfs"} | variables).items()]
        job = guests.mpiexec("env", *words, *command, ranks=ranks, TRANSPORTS="shm,tcp")
        assert (job.status, job.errors) == (0, "")
        # No hidden file of Weft's, and no .nfs file, which stands for one deleted while open.
        assert guests.shell("ls -A /run/export") == ""
    return run


@pytest.mark.parametrize("ranks", [2, 5])
def test_consistency(run_on_two_nodes, ranks):
    run_on_two_nodes("./consistency", ranks=ranks)


@pytest.mark.parametrize("ranks, first_seed, seeds, largest", [
    (2, 0, 12, 300), (5, 12, 4, 300), pytest.param(5, 16, 16, 4000, marks=pytest.mark.long)])
def test_random_views_and_access_methods(run_on_two_nodes, ranks, first_seed, seeds, largest):
    run_on_two_nodes("./views", "random_views_agree_with_a_serial_model", ranks=ranks,
                     FIRST_SEED=first_seed, SEEDS=seeds, LARGEST_ACCESS=largest)


def test_a_rank_on_the_server_uses_the_file_as_a_local_one(run_on_two_nodes):
    local_on_server = 'if [ "$(hostname)" = node0 ]; then TMPDIR=/run/export; fi; exec "$@"'
    run_on_two_nodes("sh", "-c", local_on_server, "sh", "./consistency", *CASES_ON_DATA, ranks=2)


def test_the_labs_own_9p_folder(run_on_two_nodes, folder):
    run_on_two_nodes("./consistency", *CASES_ON_DATA, ranks=2, TMPDIR=folder)
