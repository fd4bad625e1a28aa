"""The library at sizes that only `weft sim` reaches. With ALL_SIZES=1 it takes minutes, and leaves none out."""
import math
import os
import re
import sys

import pytest

ALL_SIZES = os.environ.get("ALL_SIZES") == "1"
ALGORITHMS = {
    "barrier": "nodes dissemination", "bcast": "nodes split tree", "gather": "tree direct", "gatherv": "tree direct",
    "scatter": "tree direct", "scatterv": "tree direct", "allgather": "nodes ring dissemination",
    "allgatherv": "ring dissemination", "alltoall": "nodes bruck direct", "alltoallv": "nodes bruck direct",
    "reduce": "nodes split tree", "allreduce": "nodes split doubling", "reduce_scatter": "direct halving",
    "scan": "pipeline doubling",
}
NAMES = [f"{collective}:{name}" for collective, names in ALGORITHMS.items() for name in names.split()]
# Each rank has a block for every rank.
QUADRATIC = ("allgather", "alltoall", "reduce_scatter")


def stats(weft, ranks, *arguments, each=64, env=None):
    """The mean and the greatest value of each row of --stats."""
    done = weft.sim("-n", ranks, "--ranks-per-node", each, "--stats", weft.program("crowd", "-O2"), *arguments, env=env)
    assert (done.returncode, done.stdout) == (0, "ok\n"), done.stderr
    return {label: (float(mean), int(most))
            for label, mean, most in re.findall(r"^  (\S.*?) +\d+ +([\d.]+) +(\d+)$", done.stderr, re.M)}


def check(weft, name, fewest, ranks, each, *counts, pattern="dense"):
    done = weft.sim("-n", ranks, "--ranks-per-node", each, weft.program("reference", "-O2"), name.split(":")[0],
                    pattern, fewest, *counts, env={"WEFT_COLL_ALGORITHMS": name})
    assert (done.returncode, done.stdout) == (0, f"{(ranks - fewest + 1) * len(counts)} checks\n"), done.stderr


@pytest.mark.parametrize("ranks", [8100, 8192, 8193, 8200] if ALL_SIZES else [8193])
def test_a_collective_read_past_8192_ranks(weft, tmp_path, ranks):
    done = weft.sim("-n", ranks, weft.program("field", "-O2"), "read_all", tmp_path / "data")
    assert (done.returncode, done.stdout) == (0, "ok\n"), done.stderr


def test_a_dynamic_window_on_16_nodes(weft):
    done = weft.sim("-n", 128, "--ranks-per-node", 8, weft.program("field", "-O2"), "dynamic_window")
    assert (done.returncode, done.stdout) == (0, "ok\n"), done.stderr


def test_a_shrink_of_10000_ranks_takes_under_10_ms(weft):
    done = weft.sim("-n", 10_000, "--with-ft", "ulfm", weft.program("crowd", "-O2"), "shrink")
    assert done.returncode == 0, done.stderr
    assert 0 < int(done.stdout.split()[0]) < 10_000


def test_512_real_processes_read_together(weft, tmp_path):
    done = weft.mpiexec("-n", 512, weft.program("field", "-O2"), "read_all", tmp_path / "data", timeout=300)
    assert (done.returncode, done.stdout) == (0, "ok\n"), done.stderr


@pytest.mark.parametrize("case, ranks", [("basics", 100_000 if ALL_SIZES else 20_000), ("split", 16_384),
                                         ("communicators", 8000), ("windows", 8000), ("file", 8000)])
def test_a_rank_costs_no_more_in_a_larger_job(weft, tmp_path, case, ranks):
    small, large = (stats(weft, count, case, tmp_path / "data") for count in (1000, ranks))
    assert large["library memory, peak bytes"][0] <= 1.5 * small["library memory, peak bytes"][0]
    assert large["connections"][0] <= small["connections"][0] * math.log(ranks) / math.log(1000) * 1.1
    if case == "basics":
        assert large["library memory, peak bytes"][1] <= 1.5 * small["library memory, peak bytes"][1]
        assert large["connections"][1] <= 3 * math.log2(ranks)


@pytest.mark.parametrize("case, ranks", [("inter_allgather", 256), ("sparse", 64)])
def test_no_rank_connects_to_all_for_small_or_empty_blocks(weft, case, ranks):
    assert stats(weft, ranks, case)["connections"][1] <= 3 * math.log2(ranks)


def test_a_deadlock_of_10000_ranks_fits_one_screen(weft):
    done = weft.sim("-n", 10_000, weft.program("crowd", "-O2"), "deadlock")
    lines = done.stderr.splitlines()
    assert done.returncode != 0 and "deadlock" in lines[0] and "tag 42" in done.stderr
    assert len(lines) <= 24 and max(map(len, lines)) <= 200, done.stderr


def test_no_algorithm_is_left_out(weft):
    offered = re.findall(r"\b(?:%s):\w+" % "|".join(ALGORITHMS), weft.run("weft", "info", "--json").stdout)
    assert set(offered) == set(NAMES)


@pytest.mark.parametrize("name", NAMES)
def test_each_algorithm_at_every_size_to_70_and_around_128(weft, name):
    counts = (1, 7, 90) if name.startswith(QUADRATIC) else (1, 7, 90, 9000)
    check(weft, name, 1, 70, 6, 0, *counts)
    check(weft, name, 127, 129, 16, *counts)


@pytest.mark.parametrize("name", NAMES)
def test_each_algorithm_around_1024(weft, name):
    is_quick = ALL_SIZES or not name.startswith(QUADRATIC)
    check(weft, name, 1023 if is_quick else 1025, 1025, 32, 3, pattern="dense" if is_quick else "sparse")


@pytest.mark.parametrize("name", [name for name in NAMES if name != "alltoall:direct"
                                  and (ALL_SIZES or not name.startswith(QUADRATIC))])
def test_each_algorithm_around_8192(weft, name):
    """alltoall:direct would open 67 million connections. alltoallv:direct runs the same code on fewer blocks."""
    is_sparse = name.endswith(":direct") and name.startswith(QUADRATIC) or name.startswith("allgatherv")
    check(weft, name, 8191 if ALL_SIZES else 8193, 8193, 64, 1, pattern="sparse" if is_sparse else "dense")


def test_the_choice_between_nodes_is_near_the_best(weft):
    done = weft.run(sys.executable, weft.root / "bench/selection.py", "--prefix", weft.build, "--layouts",
                    "7x1,48x1,4x8", "--step", 2, "--memory", 16, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
