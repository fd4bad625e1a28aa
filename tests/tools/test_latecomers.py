"""MPI_Init and the constructors of communicators wait for all ranks, and reports name the call that waits."""
import re

import pytest


@pytest.mark.parametrize("transports", ["shm", "tcp"])
def test_init_waits_for_all_ranks(weft, tmp_path, transports):
    done = weft.mpiexec("-n", 3, weft.program("latecomers"), tmp_path / "made",
                        env={"WEFT_IFACES": "lo", "WEFT_TRANSPORTS": transports})
    assert (done.returncode, done.stdout) == (0, "found\n" * 3), done.stderr


def test_a_deadlock_in_a_constructor_is_reported_under_its_name(weft):
    done = weft.mpiexec("-n", 3, weft.program("latecomers"))
    assert done.returncode != 0 and "deadlock" in done.stderr
    assert re.search(r"ranks 0,2 +MPI_Comm_dup on MPI_COMM_WORLD, missing rank 1", done.stderr), done.stderr
