"""Spawned jobs: the slots that they get, the universe size, and what they leave behind."""
import re
import resource

import pytest

from jobs import count_cores, lines
from slurm_cluster import installed
from test_mpiexec_hosts import Site

LOCAL = {"WEFT_IFACES": "lo"}


@pytest.fixture(scope="module")
def spawning(weft):
    return weft.program("spawning")


@pytest.mark.parametrize("words, size", [
    (["-n", 1], count_cores()),
    (["-n", 1, "-usize", 4], 4),
    (["-n", 1, "-usize", "INFINITE"], -1),
    (["-n", 1, "-hosts", "localhost:3,unused:4"], 7),
    (["-n", 3, "-hosts", "localhost:2"], 3),
])
def test_the_universe_size(weft, spawning, words, size):
    assert set(lines(weft.mpiexec(*words, spawning, "universe"))) == {str(size)}


def test_the_universe_size_without_wefts_launcher(weft, spawning):
    assert lines(weft.run(spawning, "universe", env={"NSLOTS": "12"})) == ["12"]
    hydra = ["/usr/bin/env", installed("mpiexec.hydra"), "-n", 1]
    assert lines(weft.run(*hydra, "-usize", 5, spawning, "universe")) == ["5"]
    assert lines(weft.run(*hydra, spawning, "universe")) == ["-1"]


def test_the_initial_error_handler(weft, spawning):
    assert lines(weft.mpiexec("-initial-errhandler", "mpi_errors_return", spawning, "bad_rank")) == ["1"]
    assert weft.mpiexec("-initial-errhandler", "mpi_errors_abort", spawning, "bad_rank").returncode != 0


def test_spawned_processes_go_to_free_slots(weft, spawning, make_cluster, tmp_path):
    site = Site(weft, make_cluster(4))
    hosts = ["-hosts", "localhost:1,node2:2,node3:2,node4:1"]
    assert lines(site.mpiexec(*hosts, "-n", 2, spawning, "place")) == [
        "first node2 6", "first node3 6", "second node3 6", "second node4 6"]
    assert lines(site.mpiexec("-hosts", "localhost,node2,node3,node4", "-n", 1, spawning, "nest")) == [
        "grandchild node1 4", "grandchild node4 4", "named node3 4", "nesting node2 4"]
    assert lines(site.mpiexec("-hosts", "node2,node1,node3", "-n", 1, spawning, "again")) == ["again node1 3"] * 3

    (tmp_path / "allocation").write_text("node1\nnode2\nnode3\n")
    alone = weft.run(*site.command[:site.command.index(weft.bin / "mpiexec")], spawning, "place",
                     env={"PBS_NODEFILE": str(tmp_path / "allocation")})
    assert lines(alone) == ["first node2 3", "first node3 3"]
    site.wait_until_empty()


@pytest.mark.parametrize("transports", ["shm,tcp", "shm,verbs"])
def test_a_long_run_of_spawns_leaks_nothing(weft, unsanitized, spawning, transports):
    """The links of the last few jobs may still be there, but not those of 28."""
    double = {"LD_LIBRARY_PATH": str(weft.build / "tests/lib/verbs_double")} if "verbs" in transports else {}
    done = weft.mpiexec("-n", 2, spawning, "loop", 56, env=LOCAL | double | {"WEFT_TRANSPORTS": transports},
                        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (96, 96)))
    assert len(lines(done)) == 2
    for line in lines(done):
        descriptors, heap = map(int, line.split())
        assert descriptors < 16 and heap < 40_000, done.stdout


def test_the_report_counts_the_traffic_to_past_jobs(weft, spawning):
    def most_messages(rounds):
        done = weft.mpiexec(spawning, "loop", rounds, env=LOCAL | {"WEFT_TRANSPORTS": "shm,tcp", "WEFT_REPORT": "1"})
        return max(map(int, re.findall(r"tcp.*: (\d+) messages", done.stderr)))

    assert most_messages(12) > 8 * most_messages(1)


def test_a_job_that_fails_after_it_has_disconnected_is_only_reported(weft, spawning):
    done = weft.mpiexec(spawning, "outlive", env=LOCAL)
    assert done.returncode == 0 and "slow" in done.stdout
    assert done.stderr.count("was killed by SIGKILL") == 1
