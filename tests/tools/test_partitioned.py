"""Partitioned requests that fail."""


def test_a_receive_without_memory_fails_its_own_request(weft):
    done = weft.mpiexec("-n", 2, weft.program("partition_memory"))
    assert (done.returncode, done.stdout) == (0, "ok\n"), done.stderr
