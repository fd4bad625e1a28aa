"""Jobs on a kernel without userfaultfd, membarrier and the calls that came after Linux 5.0, such as pidfd_open."""
import pytest


@pytest.fixture
def on_old_kernel(weft):
    return lambda tool, *words, **options: weft.run(weft.program("old_kernel"), weft.bin / tool, *words, **options)


def on_the_verbs_double(weft):
    return {"LD_LIBRARY_PATH": str(weft.build / "tests/lib/verbs_double"), "WEFT_TRANSPORTS": "verbs",
            "WEFT_IFACES": "lo"}


@pytest.mark.parametrize("transport", ["shm", "tcp", "verbs"])
@pytest.mark.parametrize("program", ["p2p_long_messages", "p2p_threads", "progress_handover", "rma_windows"])
def test_messages_threads_and_windows(weft, on_old_kernel, program, transport):
    environment = on_the_verbs_double(weft) | {"WEFT_TRANSPORTS": transport}
    done = on_old_kernel("mpiexec", "-n", 2, weft.build / f"tests/bin/mpi_{program}", env=environment)
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_deadlock_is_reported(weft, on_old_kernel):
    done = on_old_kernel("mpiexec", "-n", 4, weft.program("faults"), "wrong_tag")
    assert done.returncode != 0 and "deadlock" in done.stderr and "faults.c:" in done.stderr


def test_info_says_that_the_registration_cache_is_off(weft, on_old_kernel):
    done = on_old_kernel("weft", "info", env=on_the_verbs_double(weft))
    assert "Registration cache: off, because it needs the userfaultfd" in done.stdout
