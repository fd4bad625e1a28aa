"""Sessions, spawned jobs and jobs that meet: who starts, waits for and ends whom."""
import os
import subprocess
import time
from pathlib import Path

import pytest

LOCAL = {"WEFT_IFACES": "lo"}


@pytest.fixture
def program(weft):
    return weft.program("lifetimes")


@pytest.mark.parametrize("transports", ["shm", "tcp"])
@pytest.mark.parametrize("case, counts", [("twice", 2), ("before_world", 1), ("around_world", 1), ("forking", 2)])
def test_sessions_come_and_go(weft, program, case, counts, transports):
    done = weft.mpiexec("-n", 3, program, case, env=LOCAL | {"WEFT_TRANSPORTS": transports})
    assert (done.returncode, done.stdout, done.stderr) == (0, "counted 3\n" * 3 * counts, "")


def test_a_lone_program_spawns_and_waits_and_arguments_stay_text(weft, program):
    words = [":", "", "a b", "$HOME", "-n", "\\:"]
    done = weft.run(program, "spawn_outlives", *words, env=LOCAL)
    assert (done.returncode, done.stdout) == (0, "".join(f"[{word}]\n" for word in words))


@pytest.mark.parametrize("case, is_connected", [("spawn_child_dies", True), ("spawn_fails_late", False)])
def test_the_failure_of_a_spawned_job_fails_connected_parents(weft, program, case, is_connected):
    done = weft.mpiexec("-n", 2, program, case, env=LOCAL)
    assert (done.returncode != 0) == is_connected and "weft:" in done.stderr


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[0] != "Z"
    except OSError:
        return False


def test_a_spawned_job_ends_when_its_parent_is_killed(weft, program):
    child = int(weft.run(program, "spawn_parent_dies", env=LOCAL, timeout=20).stdout)
    deadline = time.monotonic() + 10
    while is_running(child) and time.monotonic() < deadline:
        time.sleep(0.02)
    assert not is_running(child)


def test_jobs_that_were_started_apart_meet_by_name(weft, program, tmp_path):
    env = LOCAL | {"WEFT_NAMES_DIR": str(tmp_path / "names")}
    command = [weft.bin / "mpiexec", "--timeout", "30", "-n", "2", program, "serve"]
    with subprocess.Popen(command, env=os.environ | env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                          text=True) as server:
        assert server.stdout.readline() == "published\n"
        assert {entry.stat().st_mode & 0o077 for entry in (tmp_path / "names").iterdir()} == {0}
        assert weft.mpiexec("-n", 3, program, "call", env=env).stdout == "counted 2\n" * 3
        assert server.stdout.read() == "counted 3\n" * 2
    assert server.returncode == 0 and not list((tmp_path / "names").iterdir())
