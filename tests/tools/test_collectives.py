"""The MPI tests of collectives again: with each algorithm forced, and across nodes."""
import re

import pytest

from slurm_cluster import installed

CASES = {
    "barrier": ["movement", "barrier_holds_everyone_until_the_last_has_come"],
    "bcast": ["movement", "broadcast"],
    "gather": ["movement", "gather_and_scatter"],
    "scatter": ["movement", "gather_and_scatter"],
    "gatherv": ["movement", "gatherv_and_scatterv"],
    "scatterv": ["movement", "gatherv_and_scatterv"],
    "allgather": ["movement", "allgather"],
    "allgatherv": ["movement", "allgatherv", "broadcast"],
    "alltoall": ["movement", "alltoall"],
    "alltoallv": ["movement", "alltoallv"],
    "reduce": ["reductions", "reduce"],
    "allreduce": ["reductions", "allreduce", "sums_have_the_same_bits_on_every_rank_at_every_size_in_every_form"],
    "reduce_scatter": ["reductions", "reduce_scatter", "reduce_scatter_block", "allreduce"],
    "scan": ["reductions", "scan"],
}


def run_cases(weft, options, program, *cases, env=None):
    done = weft.mpiexec("--timeout", 200, *options, weft.build / "tests/bin" / f"mpi_coll_{program}", *cases,
                        env=env, timeout=220)
    assert done.returncode == 0, done.stderr
    return done


def algorithms(weft, collective):
    """The error for a bad value lists the good ones."""
    done = weft.mpiexec("-n", 1, weft.build / "tests/bin/mpi_coll_mistakes", env={"WEFT_COLL_ALGORITHMS": "fastest"})
    assert done.returncode != 0
    return [name for name in re.findall(rf"\b{collective}:\w+", done.stderr) if not name.endswith(":nodes")]


@pytest.mark.parametrize("collective", CASES)
def test_each_algorithm_at_1_to_9_ranks(weft, collective):
    names = algorithms(weft, collective)
    assert names
    for name in names:
        run_cases(weft, ["-n", 9], *CASES[collective], env={"WEFT_COLL_ALGORITHMS": name})


@pytest.mark.parametrize("program", ["movement", "reductions"])
def test_ranks_with_a_core_each(weft, unsanitized, program):
    """Under Hydra the ranks count the cores themselves. Weft's mpiexec is static, and ignores the preload."""
    shim = weft.program("many_cores", "-shared", "-fPIC", "-Wl,--as-needed")
    done = weft.run(installed("mpiexec.hydra"), "-launcher", "fork", "-n", 5, "-genv", "LD_PRELOAD", shim,
                    weft.build / "tests/bin" / f"mpi_coll_{program}", env={"MPIEXEC_TIMEOUT": "200"}, timeout=220)
    assert done.returncode == 0, done.stderr


def test_more_ranks_than_one_step_in_shared_memory_serves(weft):
    done = weft.mpiexec("-n", 35, weft.program("collectives"), "rounds")
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("layout", [["-hosts", "node1:3,node2:3,node3:3"], ["-hosts", "node1:2,node2:1,node3:1"]])
@pytest.mark.parametrize("program", ["movement", "reductions", "larger_receives"])
def test_nodes_that_are_filled_in_order_and_in_turn(weft, make_cluster, layout, program):
    cluster = make_cluster(3)
    command = [*cluster[0].enter, weft.bin / "mpiexec", "--timeout", 200, "-n", 7, *layout,
               weft.build / "tests/bin" / f"mpi_coll_{program}"]
    done = weft.run("/usr/bin/env", *command, env={"WEFT_SSH": str(cluster.ssh)}, timeout=220)
    assert done.returncode == 0, done.stderr


def test_a_mismatch_ends_the_job_or_only_warns(weft):
    program = weft.program("collectives")
    done = weft.mpiexec("-n", 4, program, "mixed_operations")
    assert done.returncode != 0
    assert "disagree on the operation of MPI_Allreduce on MPI_COMM_WORLD" in done.stderr and "MPI_MAX" in done.stderr
    done = weft.mpiexec("-n", 4, program, "mixed_operations", env={"WEFT_COLL_MISMATCH": "warn"})
    assert done.returncode == 0 and "warning" in done.stderr


@pytest.mark.parametrize("names", [
    "bcast:split,gather:tree,gatherv:tree,scatter:tree,scatterv:tree,"
    "allgather:ring,allgatherv:ring,alltoall:bruck,alltoallv:bruck", ""])
def test_larger_receives_with_the_algorithms_of_large_jobs(weft, names):
    run_cases(weft, ["-n", 6 if names else 9], "larger_receives", "within_a_group",
              env={"WEFT_COLL_ALGORITHMS": names, "WEFT_COLL_SHARED": "0"})


@pytest.mark.parametrize("mismatch", ["error", "warn"])
def test_a_larger_receive_draws_one_warning(weft, mismatch):
    done = weft.mpiexec("-n", 4, weft.program("collectives"), "larger_receive", env={"WEFT_COLL_MISMATCH": mismatch})
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("warning") == 1 and "rank 0 sent 4 bytes where this rank expected 160000" in done.stderr


def test_calls_after_a_warning_are_right(weft):
    done = weft.mpiexec("-n", 2, weft.program("collectives"), "mismatch_then_rounds",
                        env={"WEFT_COLL_MISMATCH": "warn"})
    assert done.returncode == 0 and "warning" in done.stderr, done.stderr


def test_all_ranks_use_messages_if_one_cannot_map_the_segment(weft, unsanitized):
    done = weft.mpiexec("-n", 3, weft.program("collectives"), "no_space_to_map")
    assert done.returncode == 0, done.stderr


def test_a_block_for_a_rank_that_expects_none_is_not_lost_in_silence(weft):
    done = weft.mpiexec("-n", 2, weft.program("collectives"), "unexpected_block")
    assert done.returncode != 0
    assert "this rank sent 4 bytes where rank 1 expected 0" in " ".join(done.stderr.split())


def test_freed_communicators_give_their_shared_memory_back(weft):
    done = weft.mpiexec("-n", 2, weft.program("collectives"), "short_lives")
    assert done.returncode == 0, done.stderr


def run_scripts(weft, *scripts):
    """Runs a script on each rank, after a nonblocking call that sets up the shared segment."""
    steps = [" ".join(step if "," in step else f"{step},0,0,0,1" for step in ["ibarrier", "waitall", *script])
             for script in scripts]
    return weft.mpiexec("--timeout", 30, "-n", len(steps), weft.program("scripted"), *steps,
                        env={"WEFT_NODE_TUNING": "coll_calls_before_segment=1"})


@pytest.mark.parametrize("ranks, count", [(2, 1), (3, 1), (2, 200000)])
def test_a_deadlock_in_a_nonblocking_call_in_shared_memory_is_reported(weft, ranks, count):
    done = run_scripts(weft, [f"iallreduce,0,0,0,{count}", "ibarrier", "waitall"], *[["recv"]] * (ranks - 1))
    words = " ".join(done.stderr.split())
    assert done.returncode != 0 and "deadlock" in words and "for a nonblocking MPI_Allreduce" in words, words


def test_a_pending_call_in_shared_memory_keeps_its_rank_active(weft):
    """Ranks 0 and 1 wait for each other, but rank 0 makes room in the full segment once rank 2 has come."""
    many = ["ibarrier"] * 70
    done = run_scripts(weft, [*many, "recv,0,1,0,1", "waitall"], [*many, "waitall", "send"],
                       ["sleep,0,0,0,3000", *many, "waitall"])
    assert done.returncode == 0 and not done.stderr, done.stderr


@pytest.mark.parametrize("sizes", [(1, 100), (1, 4000), (100, 4000), (1, 200000), (100, 200000), (4000, 200000),
                                   (200000, 300000)])
def test_a_mismatch_is_found_whichever_way_each_size_takes(weft, sizes):
    """These go in a ping-pong slot, in a data buffer, as messages, and in several steps."""
    done = run_scripts(weft, *[[f"iallreduce,0,0,0,{size}", "waitall"] for size in sizes])
    assert done.returncode != 0 and "disagree" in done.stderr and "deadlock" not in done.stderr, done.stderr
