"""Jobs that hang or die are explained, and slow ones are left alone. The jobs mostly sleep, so they run together."""
import os
import re
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from jobs import pids_by_rank, running
from random_programs import WAYS_TO_BLOCK, Step, misjudgement, threaded_misjudgement, threaded_program
from slurm_cluster import installed
from verdicts import CORRECT, DEADLOCKS, DEATHS, FAULTS, check_fault, check_report

NETWORK = {"WEFT_TRANSPORTS": "shm,tcp", "WEFT_IFACES": "eth0"}

STUCK = {
    "wildcards": ("deadlock: ranks 0-3", r"ranks 0-3 +MPI_Recv from any rank, any tag"),
    "big_sends": ("deadlock", "MPI_Send to rank 1", "1048576 bytes, too large for MPI_Send to buffer"),
    "flood": ("deadlock", "flow control", "WEFT_UNEXPECTED_LIMIT"),
    "wait_all": ("deadlock: ranks 0-1 wait", r"MPI_Waitall for a message from ranks 1-2, tag 3"),
    "finished_sender": ("deadlock: ranks 0-1 wait", r"rank 0 +MPI_Finalize"),
    "wrong_communicator": (r"with tag 6 \(4 bytes\) on halo\?\?\. Is one of the communicators wrong",),
    "locks": ("deadlock", r"MPI_Win_lock for a lock that another holds"),
    "epochs": ("deadlock", r"ranks 0-3 +MPI_Win_start"),
    "file": ("deadlock", r"MPI_File_write_at_all on the file '.*scratch'", r"rank 1 +MPI_Finalize"),
    "late_skip": ("deadlock", r"ranks 0-1,3 +MPI_Allreduce .* missing rank 2"),
    "unused_threads": ("deadlock: ranks 0-3",),
    "late_ops": ("the operation of MPI_Allreduce", "rank 2 is the odd one", "call number 41"),
    "sizes": ("the size of MPI_Allreduce", "rank 3 is the odd one", "8 bytes"),
    "tardy_ops": ("rank 3 is the odd one",),
    "last_root": ("the root of MPI_Bcast", "rank 1 is the odd one"),
}


@pytest.fixture(scope="module")
def faults(weft):
    return weft.program("faults")


@pytest.fixture(scope="module")
def stuck(weft):
    return weft.program("stuck")


def together(run, cases):
    with ThreadPoolExecutor(8) as pool:
        return dict(zip(cases, pool.map(run, cases)))


def check_faults(run, cases):
    for case, done in together(run, cases).items():
        if case in CORRECT:
            assert (done.returncode, done.stderr) == (0, "")
        else:
            check_fault(case, done.returncode, done.stderr)


def read_until(stream, words):
    text = ""
    while words not in text:
        line = stream.readline()
        assert line, text
        text += line
    return text


def test_shared_memory(weft, faults):
    check_faults(lambda case: weft.mpiexec("--timeout", 50, "-n", 4, faults, case, 4), [*CORRECT, *FAULTS])


def test_reports_are_whole_under_a_timer_signal(weft):
    ticking = weft.program("faults", str(weft.root / "tests/tools/programs/ticking.c"))
    check_faults(lambda case: weft.mpiexec("--timeout", 50, "-n", 4, ticking, case, 4),
                 ["wrong_tag", "mixed_ops", "truncated"])


def test_tcp_between_hosts(weft, faults, stuck, make_cluster, tmp_path):
    cluster = make_cluster(4)

    def run(*command):
        return weft.run("/usr/bin/env", *cluster[0].enter, weft.bin / "mpiexec", "--timeout", 50, "-hosts",
                        ",".join(cluster.names), *command, env=NETWORK | {"WEFT_SSH": str(cluster.ssh)})

    check_faults(lambda case: run(faults, case, 4), [*CORRECT, *FAULTS])
    outcomes = together(lambda case: run(stuck, case, tmp_path / "scratch"), ["locks", "epochs", "file"])
    for case, done in outcomes.items():
        check_report(done.returncode, done.stderr, *STUCK[case])


def test_srun(weft, faults, slurm):
    def run(case):
        return weft.run("/usr/bin/env", *slurm[0].enter, "srun", "--mpi=pmi2", "--jobid", job, "--overlap", "-N", 2,
                        "-n", 4, faults, case, env=NETWORK | slurm.env)

    granted = weft.run("/usr/bin/env", *slurm[0].enter, "salloc", "--no-shell", "-N", 2, env=slurm.env)
    job = re.search(r"allocation (\d+)", granted.stderr)[1]
    check_faults(run, [*DEADLOCKS, "mixed_ops", *DEATHS])


def test_hydra(weft, faults):
    hydra = installed("mpiexec.hydra")
    check_faults(lambda case: weft.run(hydra, "-launcher", "fork", "-n", 4, faults, case),
                 ["wrong_tag", "partial_cycle", "mixed_roots", *DEATHS])


def test_a_rank_tells_of_its_own_crash_under_hydra(weft):
    hydra, crashes = installed("mpiexec.hydra"), weft.program("crashes")
    deaths = {"abort": r"rank 1 on \S+ was killed by SIGABRT", "overflow": r"rank 1 on \S+ was killed by SIGSEGV",
              "all": r"rank \d on \S+ was killed by SIGBUS"}
    outcomes = together(lambda case: weft.run(hydra, "-launcher", "fork", "-n", 4, crashes, case),
                        [*deaths, "handled", "child"])
    for case, done in outcomes.items():
        if case in deaths:
            check_report(done.returncode, done.stderr, deaths[case], r"MPI_Barrier +crashes\.c:\d+",
                         r"from crashes\.c:\d+ \(main\)|crashes\.c:\d+ \(descend\), repeatedly")
        else:
            assert (done.returncode, done.stderr) == (0, "")


def test_other_ways_to_be_stuck(weft, stuck, tmp_path):
    slow = ["slow_wait_any", "slow_background", "slow_operation_in_threads"]
    outcomes = together(lambda case: weft.mpiexec("--timeout", 50, "-n", 4, stuck, case, tmp_path / "scratch"),
                        [*slow, *STUCK])
    for case in slow:
        assert (outcomes[case].returncode, outcomes[case].stderr) == (0, "")
    for case, patterns in STUCK.items():
        check_report(outcomes[case].returncode, outcomes[case].stderr, *patterns)


def test_without_a_launcher_or_debug_information(weft):
    done = weft.run(weft.program("stuck", "-g0"), "ring")
    check_report(done.returncode, done.stderr, "rank 0 waits for itself", r"receive \(stuck-g0\+0x\w+\)")


def test_a_stall_is_shown_once_and_the_job_goes_on(weft, stuck, tmp_path):
    def run(case):
        with running(weft.bin / "mpiexec", "--timeout", 50, "-n", 4, stuck, case, tmp_path / case,
                     env={"WEFT_STALL_TIME": "2.5"}) as job:
            shown = read_until(job.stderr, "WEFT_STALL_TIME")
            (tmp_path / case).touch()
            assert (job.wait(50), job.stderr.read()) == (0, "")
            return shown

    shown = together(run, ["test_loop", "threads", "held_up"])
    assert all(text.startswith("weft: stall: no traffic for") for text in shown.values())
    assert re.search(r"a loop of MPI_Test for a message from rank 1, tag 11.* stuck\.c:\d+", shown["test_loop"])
    assert "MPI_Recv from rank 1, tag 42" in shown["threads"]
    assert "missing rank 2" in shown["held_up"]


def test_a_stopped_rank_prevents_the_proof(weft, stuck):
    script = f'echo $PMI_RANK $$; exec "{stuck}" ring'
    with running(weft.bin / "mpiexec", "--timeout", 50, "-n", 2, "sh", "-c", script,
                 env={"WEFT_STALL_TIME": "3"}) as job:
        stopped = pids_by_rank(job, 2)[1]
        os.kill(stopped, signal.SIGSTOP)
        assert "deadlock:" not in read_until(job.stderr, "WEFT_STALL_TIME")
        os.kill(stopped, signal.SIGCONT)
        assert job.wait(50) == 1 and "deadlock: ranks 0-1" in job.stderr.read()


def test_verdicts_can_be_warnings(weft, faults):
    done = weft.mpiexec("-n", 4, faults, "mixed_ops", env={"WEFT_COLL_MISMATCH": "warn"})
    assert done.returncode == 0 and "warning" in done.stderr
    with running(weft.bin / "mpiexec", "--timeout", 50, "-n", 4, faults, "recv_cycle",
                 env={"WEFT_DEADLOCK": "warn"}) as job:
        read_until(job.stderr, "The cycle")
        job.terminate()
        assert "mpiexec received SIGTERM" in job.stderr.read()


@pytest.fixture
def simulator(weft):
    if not (weft.build / "lib/weft/sim").exists():
        pytest.skip("this build has no simulator")
    return weft.bin / "weft"


@pytest.mark.parametrize("case, patterns", [
    ("ring", ["deadlock: ranks 0-999 wait", r"ranks 0-999 +MPI_Recv from the next rank, tag 42"]),
    ("wildcards", ["deadlock: ranks 0-999 wait"]),
    ("one_missing", [r"ranks 0-499,501-999 +MPI_Allreduce .* missing rank 500"]),
    ("late_ops", ["rank 500 is the odd one"]),
    ("far_pair", ["deadlock: ranks 777-778 wait", r"ranks 777-778 +MPI_Recv", r"ranks 0-776,779-999 +no answer"]),
])
def test_a_thousand_ranks_fit_on_a_screen(weft, simulator, stuck, case, patterns):
    done = weft.run(simulator, "sim", "-n", 1000, "--time-limit", 5, stuck, case)
    check_report(done.returncode, done.stderr, *patterns)


# The small ring is proven by one of its members, and the large one by the digests of the whole job.
@pytest.mark.parametrize("ranks", [8, 300])
def test_a_slow_network_only_delays_the_proof(weft, simulator, stuck, ranks):
    done = weft.run(simulator, "sim", "-n", ranks, "--ranks-per-node", 1, "--latency", 600000, stuck, "ring")
    check_report(done.returncode, done.stderr, f"deadlock: ranks 0-{ranks - 1} wait")


def test_the_messages_of_a_proof_grow_as_the_ranks_do(weft, simulator, stuck, tmp_path):
    def messages(ranks):
        done = weft.run(simulator, "sim", "-n", ranks, "--trace", tmp_path / "trace", stuck, "big_sends")
        check_report(done.returncode, done.stderr, f"deadlock: ranks 0-{ranks - 1} wait")
        return (tmp_path / "trace").read_text().count(" send ")

    assert messages(512) < 16 * messages(64)


def test_flow_control_is_not_blamed_for_a_first_message(weft, simulator):
    scripts = [f"send,0,{1 - rank},0,100" for rank in range(2)]
    done = weft.run(simulator, "sim", "-n", 2, "--seed", 4, weft.program("scripted"), *scripts)
    assert "100 bytes, too large for MPI_Send to buffer" in done.stderr and "flow control" not in done.stderr


def test_programs_with_threads(weft):
    """In the first ones, only rank 0's blocked thread will send, and all else waits or is idle."""
    cases = [([[Step("irecv", peer=1), Step("sleep", tag=how, amount=3500), Step("send", peer=1), Step("waitall")],
               [Step("recv"), Step("send")]], "correct") for how in range(WAYS_TO_BLOCK)]
    cases.append(([[Step("irecv", peer=1 - rank), Step("irecv", peer=1 - rank), Step("waitall")] for rank in range(2)],
                  "broken"))
    cases += [(threaded_program(seed, wanted), wanted) for seed in range(4) for wanted in ("correct", "broken")]
    scripted = weft.program("scripted")
    with ThreadPoolExecutor(len(cases)) as pool:
        failures = pool.map(lambda case: threaded_misjudgement(weft.bin / "mpiexec", scripted, *case), cases)
    assert list(filter(None, failures)) == []


@pytest.mark.parametrize("verdict", ["correct", "broken"])
def test_random_programs(weft, simulator, verdict):
    scripted = weft.program("scripted")
    assert [failure for seed in range(1, 61) if (failure := misjudgement(simulator, scripted, seed, verdict))] == []
