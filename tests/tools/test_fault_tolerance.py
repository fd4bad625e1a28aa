"""Jobs that outlive dead ranks and nodes."""
import json
import os
import random
import re
import signal
import time

import pytest

from jobs import parent_of, pids_by_rank, process_fields, running, wait_until
from test_launchers import COMMON
from test_mpiexec_hosts import Site

TOLERANT = ["--timeout", 40, "--with-ft", "ulfm"]
TRANSPORTS = ["shm", "tcp", "verbs"]


@pytest.fixture(scope="module")
def deaths(weft):
    return weft.program("deaths")


@pytest.fixture(scope="module")
def survivors(weft):
    return weft.program("survivors", "-O2", "-lrt")


def over(weft, transports):
    double = {"LD_LIBRARY_PATH": str(weft.build / "tests/lib/verbs_double")} if transports == "verbs" else {}
    return {"WEFT_TRANSPORTS": transports, "WEFT_IFACES": "lo"} | double


def reports(errors):
    return re.findall(r"^weft: (.*)", errors, re.M)


@pytest.mark.parametrize("options", [["-n", 6, "--ranks-per-node", 2], ["-n", 3, "--faults", "all"],
                                     ["-n", 11, "--ranks-per-node", 4]])
def test_simulated_deaths_at_any_point(weft, survivors, options):
    done = weft.sim(*options, "--with-ft", "ulfm", "--kills", 3, "--seeds", 100, survivors, 1, 12)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("transports", TRANSPORTS)
def test_real_deaths_at_any_instruction(weft, survivors, transports, tmp_path):
    killed = 0
    for seed in range(25):
        chosen = random.Random(seed)
        tuning = {"WEFT_NODE_TUNING": chosen.choice(["", "coll_calls_before_segment=1"])}
        done = weft.mpiexec(*TOLERANT, "-n", chosen.choice([2, 3, 5, 8]), survivors, seed, 3, 3,
                            chosen.choice([3000, 15000]), tmp_path / "file", env=over(weft, transports) | tuning)
        assert done.returncode == 0 and "ranks agree" in done.stdout, (seed, done.stdout, done.stderr)
        killed += done.stderr.count("was killed")
    assert killed >= 25


@pytest.mark.parametrize("transports", TRANSPORTS)
def test_what_each_call_returns_and_that_a_death_is_reported_once(weft, deaths, transports):
    done = weft.mpiexec(*TOLERANT, "-n", 4, deaths, "messages", env=over(weft, transports))
    assert (done.returncode, done.stdout) == (0, "left: 0 1 2\n"), done.stderr
    [report] = reports(done.stderr)
    assert re.match(r"rank 3 on \S+ was killed by SIGKILL", report)


@pytest.mark.parametrize("abi, flags", [("mpich", ["-disable-auto-cleanup"]), ("openmpi", ["--with-ft", "mpi"])])
def test_the_other_interfaces_and_flags(weft, unsanitized, abi, flags):
    done = weft.mpiexec("--timeout", 40, *flags, "-n", 3, weft.program("deaths", f"--abi={abi}"), "messages")
    assert (done.returncode, done.stdout) == (0, "left: 0 1\n"), done.stderr


@pytest.mark.parametrize("flags", [[], ["--with-ft", "no"]])
def test_without_the_flag_a_death_ends_the_job(weft, deaths, flags):
    done = weft.mpiexec("--timeout", 40, *flags, "-n", 3, deaths, "messages")
    assert (done.returncode, done.stdout) == (128 + signal.SIGKILL, "")


@pytest.mark.parametrize("flags, message", [(["--with-ft", "magic"], "must be ulfm or no"),
                                            (["--with-ft", "ulfm", "--check"], "cannot be combined")])
def test_bad_flags(weft, flags, message):
    done = weft.mpiexec(*flags, "true")
    assert done.returncode != 0 and message in done.stderr


@pytest.mark.parametrize("case", ["half_written_message", "half_done_accumulate"])
def test_a_death_in_shared_memory_blocks_nobody(weft, unsanitized, deaths, case):
    done = weft.mpiexec(*TOLERANT, "-n", 4, deaths, case, env=over(weft, "shm"))
    assert (done.returncode, done.stdout) == (0, "left: 0 1 2\n"), done.stderr
    assert "was killed by SIGSEGV" in done.stderr


@pytest.mark.parametrize("transports", ["shm", "tcp"])
def test_a_stopped_rank_is_not_dead(weft, deaths, transports):
    with running(weft.bin / "mpiexec", *TOLERANT, "-n", 3, deaths, "stopped",
                 env=over(weft, transports) | {"WEFT_NODE_TIMEOUT": "1"}) as job:
        pid = pids_by_rank(job, 3)[2]
        wait_until(lambda: process_fields(pid)[0] == "T")
        time.sleep(3)
        os.kill(pid, signal.SIGCONT)
        assert job.wait(30) == 0, job.stdout.read() + job.stderr.read()


@pytest.mark.parametrize("case, status, text", [("all_die", 128 + signal.SIGKILL, "without calling MPI_Finalize"),
                                                ("abort_all", 5, "MPI_Abort"),
                                                ("default_handler", None, "MPI_Barrier")])
def test_a_job_that_nobody_finishes_fails(weft, deaths, case, status, text):
    done = weft.mpiexec(*TOLERANT, "-n", 3, deaths, case)
    assert done.returncode == status or status is None and done.returncode != 0
    assert text in done.stderr and "--timeout" not in done.stderr


@pytest.mark.parametrize("how", ["call", "handler"])
def test_an_abort_ends_only_its_communicator(weft, deaths, how):
    done = weft.mpiexec(*TOLERANT, "-n", 4, deaths, "abort_odd_ranks", how)
    assert (done.returncode, done.stdout) == (0, "left: 0 2\n"), done.stderr
    assert len(reports(done.stderr)) == 1 and "That ends only ranks 1,3." in done.stderr


def test_a_deadlock_among_survivors_is_proven(weft, deaths):
    done = weft.mpiexec(*TOLERANT, "-n", 3, deaths, "deadlock")
    assert done.returncode == 1 and "weft: deadlock" in done.stderr
    assert re.search(r"rank 2 .*dead", done.stderr), done.stderr


def test_the_status_shows_the_dead(weft, deaths, tmp_path):
    with running(weft.bin / "mpiexec", *TOLERANT, "-n", 3, deaths, "await_file", tmp_path / "go") as job:
        assert "rank 2" in job.stderr.readline()
        [status] = json.loads(weft.run("weft", "status", job.pid, "--json").stdout)["jobs"]
        assert [group["ranks"] for group in status["groups"] if group["state"] == "dead"] == [[[2, 2]]]
        (tmp_path / "go").touch()
        assert job.wait(30) == 0


@pytest.mark.parametrize("loss", ["agent", "relay", "cable"])
def test_a_lost_node_costs_only_its_ranks(weft, deaths, make_cluster, loss):
    site = Site(weft, make_cluster(4))
    with running(*site.command, "--with-ft", "ulfm", "-hosts", ",".join(site.cluster.names), "-ppn", 2, deaths,
                 "work", 6, env={"WEFT_SSH_FANOUT": "1", "WEFT_NODE_TIMEOUT": "3"}) as job:
        agent = parent_of(pids_by_rank(job, 8)[2])
        if loss == "cable":  # the stand-in for ssh uses pipes, so the relay is silenced by hand
            site.cluster.unplug(site.cluster[1])
            os.kill(parent_of(agent), signal.SIGSTOP)
        else:
            os.kill(agent if loss == "agent" else parent_of(agent), signal.SIGKILL)
        assert (job.wait(40), job.stdout.read()) == (0, "left: 0 1 4 5 6 7\n"), job.stderr.read()
        assert job.stderr.read().count("The job goes on without ranks 2-3.") == 1


@pytest.mark.parametrize("transports", ["shm,tcp", "tcp"])
def test_survivors_spawn_replacements(weft, deaths, transports):
    done = weft.mpiexec(*TOLERANT, "-n", 3, deaths, "replace", env=over(weft, transports))
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.splitlines() == [f"3 ranks after {count} deaths" for count in range(3)]
    assert len(reports(done.stderr)) == 2


def test_a_task_farm_outlives_disconnected_workers_without_the_flag(weft, deaths):
    done = weft.mpiexec("--timeout", 40, "-n", 1, deaths, "farm", env=over(weft, "shm,tcp"))
    assert done.returncode == 0, done.stderr
    assert sorted(done.stdout.splitlines()) == ["the farm has finished", "the worker has finished"]
    assert "SIGSEGV" in done.stderr and "MPI_Abort" in done.stderr


def test_a_disconnected_worker_outlives_its_parent(weft, deaths):
    done = weft.mpiexec("--timeout", 40, "-n", 1, deaths, "failing_parent", env=over(weft, "shm,tcp"))
    assert (done.returncode, done.stdout) == (4, "the worker has finished\n"), done.stderr


@pytest.fixture(scope="module")
def heat(weft):
    done = weft.run("mpicc", "-O2", weft.root / "examples/heat_with_checkpoints.c", "-o", weft.scratch / "heat", "-lm")
    assert done.returncode == 0, done.stderr
    return weft.scratch / "heat"


@pytest.mark.parametrize("victim", [0, 2, 4])
def test_the_example_loses_a_rank_and_gets_the_right_answer(weft, heat, victim):
    done = weft.mpiexec(*TOLERANT, "-n", 5, heat, victim)
    assert done.returncode == 0 and re.search(r"on 4 ranks.*: correct", done.stdout), done.stdout + done.stderr
    assert "4 ranks go on from step 1000" in done.stdout


def test_the_example_in_the_simulator(weft, heat):
    done = weft.sim("-n", 4, "--with-ft", "ulfm", "--kills", 1, "--seeds", 10, heat)
    assert done.returncode == 0 and done.stdout.count("correct") == 10, done.stdout + done.stderr


def test_under_slurm_a_lost_node_costs_only_its_ranks(weft, deaths, slurm):
    with running(*slurm[0].enter, "salloc", "-Q", "-N", 2, "--no-kill", weft.bin / "mpiexec", *TOLERANT, "-ppn", 2,
                 "-n", 4, deaths, "work", 2, env=COMMON | slurm.env) as job:
        os.kill(parent_of(parent_of(pids_by_rank(job, 4)[2])), signal.SIGKILL)
        assert (job.wait(50), job.stdout.read()) == (0, "left: 0 1\n"), job.stderr.read()
