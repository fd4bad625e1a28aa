"""The process around the library: signals, aborts from handlers, forks, dlclose and late sessions."""
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from slurm_cluster import installed
from test_launchers import PEERS

TRANSPORTS = ["shm,tcp", "tcp", "verbs", "ofi"]


@pytest.fixture
def settings(weft, tmp_path):
    common = {"WEFT_IFACES": "lo", "WEFT_NAMES_DIR": str(tmp_path / "names"), "ASAN_OPTIONS": "detect_leaks=0"}
    special = {"verbs": {"LD_LIBRARY_PATH": str(weft.build / "tests/lib/verbs_double")},
               "ofi": {"WEFT_OFI_PROVIDER": "tcp", "FI_UNIVERSE_SIZE": "8", "FI_OFI_RXM_MSG_RX_SIZE": "16"}}
    return lambda transport: common | special.get(transport, {}) | {"WEFT_TRANSPORTS": transport}


@pytest.fixture
def run(weft, settings):
    def launch(transport, *words, ranks=2, program=None, env=None):
        return weft.mpiexec("--timeout", 50, "-n", ranks, program or weft.program("process"), *words,
                            env=settings(transport) | (env or {}))
    return launch


def outcome(done):
    return done.returncode, done.stdout, done.stderr


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_a_timer_ticks_from_before_init_to_after_finalize(unsanitized, run, transport):
    assert outcome(run(transport, "signals")) == (0, "ok\n" * 2, "")


@pytest.mark.parametrize("interrupted", ["send", "malloc"])
@pytest.mark.parametrize("mode", ["single", "multiple", "window"])
def test_abort_from_a_handler(weft, unsanitized, run, mode, interrupted):
    done = run("shm", "abort", mode, interrupted, program=weft.program("process", "-DOWN_MALLOC"))
    assert (done.returncode, done.stdout.strip()) == (42, "unflushed")
    assert "rank 0 called MPI_Abort with error code 42" in done.stderr


@pytest.mark.parametrize("what, words", [("weft/progress", "failed: out of memory"),
                                         ("weft/tcp", "the TCP connection thread failed: out of memory"),
                                         ("descriptors", "cannot accept a connection: Too many open files")])
def test_a_thread_that_lacks_resources_ends_the_job_in_words(weft, unsanitized, run, tmp_path, what, words):
    done = run("tcp", "starve", what, tmp_path / "ready", program=weft.program("process", "-DOWN_MALLOC"),
               env={"WEFT_TCP_CONNECT_TIMEOUT": "1"} if what == "descriptors" else {})
    assert done.returncode == 1 and "rank 0 on" in done.stderr and words in done.stderr, done.stderr


@pytest.mark.parametrize("transport, cleanup", [(name, "at_exit") for name in TRANSPORTS] + [("shm,tcp", "early")])
def test_a_forked_child_runs_the_exit_handlers(unsanitized, run, transport, cleanup, tmp_path):
    done = run(transport, "forks", tmp_path / "file", cleanup)
    assert (done.returncode, done.stderr) == (0, "")
    assert sorted(done.stdout.split()) == ["finalized"] * (3 + 2) + ["ok"] * 2
    assert not (tmp_path / "file").exists()


@pytest.mark.parametrize("transport", TRANSPORTS)
@pytest.mark.parametrize("ranks, words", [(4, []), (1, ["spawn"])])
def test_a_session_after_finalize(unsanitized, run, transport, ranks, words):
    assert outcome(run(transport, "late_session", *words, ranks=ranks)) == (0, "ok\n" * ranks, "")


@pytest.mark.parametrize("launcher", [["mpiexec.hydra"], ["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe"]])
def test_a_session_after_finalize_under_another_launcher(weft, settings, launcher):
    command = installed(launcher[0], *([PEERS / "openmpi/bin/mpirun"] if launcher[1:] else []))
    done = weft.run("/usr/bin/env", command, *launcher[1:], "-n", 4, weft.program("process"), "late_session",
                    env=settings("tcp"))
    assert (done.returncode, done.stdout.count("ok")) == (0, 4), done.stderr


@pytest.mark.parametrize("end", ["_exit", "exec"])
def test_a_rank_may_skip_its_exit_handlers_under_hydra(weft, settings, end):
    done = weft.run("/usr/bin/env", installed("mpiexec.hydra"), "-launcher", "fork", "-n", 3, weft.program("process"),
                    "no_exit_handlers", end, env=settings("tcp"))
    assert outcome(done) == (0, "ok\n" * 2, "")


def test_a_stuck_session_is_reported_after_finalize(weft, unsanitized, run):
    """The verbs double has a thread, which with MPI_THREAD_MULTIPLE could be one that will send."""
    weft.program("process")
    cases = [("shm", "late"), ("tcp", "late"), ("verbs", "single"), ("tcp", "outliving"), ("shm", "dies")]
    with ThreadPoolExecutor(len(cases)) as pool:
        jobs = list(pool.map(lambda case: run(case[0], "stuck_session", case[1]), cases))
    for (_, how), done in zip(cases, jobs):
        assert done.returncode in (1, 128 + 9), done.stderr
        assert ("crashed or was killed" if how == "dies" else "deadlock: ranks 0-1") in done.stderr, done.stderr


def test_the_cases_that_sleep(weft, unsanitized, run, tmp_path):
    """dlclose on each transport, a receiver that is stopped, and a program whose name is like Weft's threads'."""
    unloading, named = tmp_path / "unloading", shutil.copy(weft.program("process"), tmp_path / "weft-test")
    subprocess.run(["cc", f"-I{weft.build}/include", Path(__file__).parent / "programs/unloading.c", "-o", unloading,
                    "-ldl"], check=True)
    with ThreadPoolExecutor(8) as pool:
        unloads = [pool.submit(run, transport, weft.build / "lib/libmpi_abi.so", program=unloading)
                   for transport in TRANSPORTS]
        others = [pool.submit(run, "ofi", "stopped_receiver"),
                  pool.submit(run, "shm", "late_thread", "multiple", program=named)]
    assert [outcome(job.result()) for job in unloads] == [(0, "2\n2\n", "")] * len(TRANSPORTS)
    assert [outcome(job.result())[:2] for job in others] == [(0, "ok\nok\n")] * 2
