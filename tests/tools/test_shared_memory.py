"""One node under pressure, and in a bare container."""
import json
import os
import re
import resource
import subprocess
from pathlib import Path

import pytest

ONE_CORE = ["/usr/bin/taskset", "-c", min(os.sched_getaffinity(0))]


def passed(done):
    assert (done.returncode, done.stdout) == (0, "ok\n"), done.stderr
    return done


def run_under(limit, weft, ranks, program, case, **options):
    return weft.run("/bin/bash", "-c", limit + '\nexec "$@"', "bash", weft.bin / "mpiexec", "-n", ranks,
                    weft.program(program), case, **options)


@pytest.mark.parametrize("case, ranks", [("idle", 2), ("idle", 5), ("flood", 3), ("all_pairs", 40),
                                         ("many_objects", 2), ("past_two_gib", 2)])
def test_hardship(weft, case, ranks):
    passed(weft.mpiexec("-n", ranks, weft.program("hardship"), case, timeout=120))


def test_cross_memory_attach_may_be_forbidden_midway(weft):
    passed(weft.run(*ONE_CORE, weft.bin / "mpiexec", "-n", 4, weft.program("hardship"), "attach_lost"))


@pytest.mark.parametrize("setting", [{"WEFT_UNEXPECTED_LIMIT": "0"}, {"WEFT_SHM_CMA": "off"}])
def test_settings_change_the_way_and_not_the_result(weft, setting):
    passed(weft.mpiexec("-n", 3, weft.program("hardship"), "attach_lost", env=setting))
    passed(weft.mpiexec("-n", 3, weft.program("hardship"), "all_pairs", env=setting))


def test_a_send_that_was_copied_ahead_needs_nothing_more_of_its_sender(weft):
    passed(weft.mpiexec("-n", 2, weft.program("hardship"), "sender_stopped",
                        env={"WEFT_SHM_CMA": "off", "WEFT_NODE_TUNING": "ranks_per_core=1"}))


def test_container_without_dev_shm_network_or_known_name(weft):
    container = ["/usr/bin/unshare", "--map-root-user", "--mount", "--uts", "--net"]
    if subprocess.run([*container, "true"], timeout=10).returncode:
        pytest.skip("namespaces are not allowed here")
    script = 'mount -t tmpfs -o size=4k,ro none /dev/shm && hostname no-such-name && exec "$@"'
    passed(weft.run(*container, "sh", "-c", script, "sh", weft.bin / "mpiexec", "-n", 4, weft.program("hardship"),
                    "all_pairs"))


@pytest.mark.parametrize("case, limit, ranks", [
    ("alloc_mem_fork", "", 2), ("alloc_mem_many", "", 2), ("alloc_mem_loop", "ulimit -v 2000000", 2),
    ("window_fork", "", 2), ("window_reuse", "ulimit -f 131072", 3), ("segment_reuse", "ulimit -f 65536", 3),
    ("window_refused", "ulimit -f 131072", 3), ("window_unmappable", "", 3)])
def test_memory(weft, unsanitized, case, limit, ranks):
    passed(run_under(limit, weft, ranks, "node_memory", case))


def test_full_node_fits_in_a_gigabyte(weft, unsanitized):
    passed(run_under("ulimit -v 1000000 -f 1048576", weft, 192, "full_node", "communicate", timeout=120))


def test_only_the_programs_own_shared_memory_is_marked_for_core_files(weft):
    passed(weft.mpiexec("-n", 3, weft.program("full_node"), "core_flags"))


def test_core_file_is_small(weft, unsanitized, tmp_path):
    if not re.fullmatch(r"core[^/]*", Path("/proc/sys/kernel/core_pattern").read_text()):
        pytest.skip("core files do not go to the working directory here")
    if resource.getrlimit(resource.RLIMIT_CORE)[1] != resource.RLIM_INFINITY:
        pytest.skip("core files are limited here")
    assert run_under("ulimit -c 131072", weft, 32, "full_node", "crash", cwd=tmp_path).returncode != 0
    sizes = [core.stat().st_blocks * 512 for core in tmp_path.glob("core*")]
    assert len(sizes) == 1 and sizes[0] < 32 << 20


def test_rings_change_hands_between_processes(weft):
    tuning = "private_ring_memory=400K,private_ring_after=2,ring_review_interval=8"  # one ring for each rank
    passed(weft.mpiexec("-n", 5, weft.program("full_node"), "changing_neighbours", env={"WEFT_NODE_TUNING": tuning}))


@pytest.mark.parametrize("namespaces", [["--net"], ["--pid", "--fork"], ["--net", "--pid", "--fork", "--mount-proc"]])
def test_each_rank_in_a_container_of_its_own(weft, namespaces):
    container = ["/usr/bin/unshare", "--map-root-user", *namespaces]
    if subprocess.run([*container, "true"], timeout=10).returncode:
        pytest.skip("namespaces are not allowed here")
    # Without address randomization, a copy from or to the wrong process would find memory there.
    passed(weft.mpiexec("-n", 3, *container, "setarch", "-R", weft.program("hardship"), "attach_lost",
                        env={"WEFT_NODE_TUNING": "single_copy_min=1"}))


def test_report_counts_what_the_ranks_moved(weft):
    done = passed(weft.mpiexec("-n", 2, weft.program("hardship"), "attach_lost", env={"WEFT_REPORT": "1"}))
    assert all(line.startswith("weft: ") for line in done.stderr.splitlines())
    assert re.search(r"^weft: Weft \d+\.\d+", done.stderr, re.M)
    sent = re.findall(r"^weft: rank \d on .*: shm: \d+ messages, (\d+) bytes", done.stderr, re.M)
    # A direct copy counts for the rank that makes it, which depends on the processor.
    assert len(sent) == 2 and min(map(int, sent)) >= 1 << 20 and 8 << 20 <= sum(map(int, sent)) < 9 << 20


@pytest.mark.parametrize("name, value, words", [
    ("WEFT_TRANSPORTS", "smh", "WEFT_TRANSPORTS is 'smh', but must be a list drawn from shm,"),
    ("WEFT_REPORT", "2", "WEFT_REPORT is '2', but must be 0 or 1"),
    ("WEFT_UNEXPECTED_LIMIT", "99999999999999G", "WEFT_UNEXPECTED_LIMIT is '99999999999999G', but must be bytes")])
def test_bad_setting_is_refused_in_words(weft, name, value, words):
    done = weft.mpiexec("-n", 2, weft.program("hardship"), "all_pairs", env={name: value})
    assert done.returncode != 0 and done.stderr.count(words) == 1, done.stderr


def test_info_shows_the_policy_that_was_forced(weft):
    env = {"WEFT_NODE_POLICY": "zen4", "WEFT_NODE_TUNING": "eager_limit=16K"}
    policy = json.loads(weft.run("weft", "info", "--json", env=env).stdout)["node_policy"]
    assert (policy["preset"], policy["eager_limit"], policy["single_copy_min"]) == ("zen4", 16384, "never")
    assert re.search(r"the zen4 preset.*\n +eager_limit +16K\n", weft.run("weft", "info", env=env).stdout, re.S)


def test_ranks_that_would_pick_different_collectives_are_refused(weft):
    job = [weft.program("hardship"), "all_pairs"]
    done = weft.mpiexec("-n", 1, "env", "WEFT_NODE_TUNING=coll_small_block=1K", *job, ":", "-n", 1, *job)
    assert done.returncode != 0 and "coll_* values in WEFT_NODE_TUNING differ" in done.stderr
    passed(weft.mpiexec("-n", 1, "env", "WEFT_NODE_POLICY=zen4", *job, ":",
                        "-n", 1, "env", "WEFT_NODE_POLICY=xeon", *job))


def test_ranks_that_would_lay_out_rings_differently_are_refused(weft):
    job = [weft.program("hardship"), "all_pairs"]
    done = weft.mpiexec("-n", 1, "env", "WEFT_NODE_TUNING=private_ring_memory=1M", *job, ":", "-n", 1, *job)
    assert done.returncode != 0 and "private_ring_memory or the coll_* values" in done.stderr


def test_misspelt_setting_gets_its_spelling(weft):
    done = passed(weft.mpiexec("-n", 3, weft.program("hardship"), "all_pairs", env={"WEFT_TRANSPORT": "tcp"}))
    assert done.stderr.count("did you mean WEFT_TRANSPORTS?") == 1


@pytest.mark.parametrize("ranks", [1, 4, 7])
def test_heat_example_finds_the_known_answer(weft, tmp_path, ranks):
    built = weft.run("mpicc", "-O2", weft.root / "examples/heat.c", "-o", tmp_path / "heat", "-lm")
    assert built.returncode == 0, built.stderr
    done = weft.mpiexec("-n", ranks, tmp_path / "heat")
    assert done.returncode == 0 and done.stdout.endswith(": correct\n"), done.stdout + done.stderr
