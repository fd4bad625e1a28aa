"""Published names: which job's entry a lookup finds, and what other users can see of a spawn."""
import contextlib
import os
import subprocess

import pytest


class Job:
    """A job of one rank that runs programs/names.c."""

    def __init__(self, process):
        self.process = process

    def ask(self, command):
        print(command, file=self.process.stdin, flush=True)
        return self.process.stdout.readline().strip()


@pytest.fixture
def start(weft, tmp_path):
    with contextlib.ExitStack() as jobs:
        def start_job(allocation="", **settings):
            env = {"WEFT_IFACES": "lo", "WEFT_NAMES_DIR": str(tmp_path / "names"), "SLURM_JOB_ID": "",
                   "PBS_JOBID": allocation, "LSB_JOBID": "", "JOB_ID": ""} | settings
            return Job(jobs.enter_context(subprocess.Popen(
                ["timeout", "-sKILL", "60", weft.program("names")], env=os.environ | env, stdin=subprocess.PIPE,
                stdout=subprocess.PIPE, text=True)))

        yield start_job


def test_a_lookup_tries_the_job_then_the_allocation_then_the_user(start):
    jobs = {"first": start("1"), "second": start("1"), "third": start("2")}
    for port, job in jobs.items():
        assert job.ask(f"publish {port}") == "done"
    assert [job.ask("lookup") for job in jobs.values()] == list(jobs)
    assert [start(allocation).ask("lookup") for allocation in ("1", "2", "3", "")] == ["second"] + 3 * ["third"]
    assert jobs["first"].ask("spawn") == "first"
    assert jobs["second"].ask("unpublish second") == "done"
    assert [job.ask("lookup") for job in jobs.values()] == ["first", "third", "third"]


def test_the_first_port_of_a_job_stays_until_it_is_unpublished(start):
    job = start()
    commands = ["publish a", "publish b", "lookup", "unpublish b", "lookup", "unpublish a", "publish c", "lookup"]
    assert list(map(job.ask, commands)) == ["done", "done", "a", "done", "none", "refused", "done", "c"]


def test_a_crashed_job_leaves_no_name(start, tmp_path):
    crashed, later = start("1"), start("2")
    assert (crashed.ask("publish old"), crashed.ask("crash")) == ("done", "")
    crashed.process.wait()
    assert list(map(later.ask, ["lookup", "publish new", "unpublish new"])) == ["none", "done", "done"]
    assert not list((tmp_path / "names").iterdir())


@pytest.mark.parametrize("host", ["same", "other"])
@pytest.mark.parametrize("allocation, settings", [("1", {}), ("2", {}), ("1", {"WEFT_JOB_FAMILY": "7"})])
def test_a_restarted_server_is_found(start, tmp_path, host, allocation, settings):
    crashed, restarted, client = start("1", **settings), start(allocation, **settings), start("1")
    old, new = crashed.ask("open"), restarted.ask("open")
    assert (crashed.ask(f"publish {old}"), client.ask("lookup"), crashed.ask("crash")) == ("done", old, "")
    crashed.process.wait()
    if host == "other":
        for entry in (tmp_path / "names").iterdir():
            entry.write_text(f"the boot id of another host\n{old}")
    assert restarted.ask(f"publish {new}") == "done"
    assert [job.ask("lookup") for job in (client, restarted)] == [new, new]


def test_an_open_port_is_not_displaced(start):
    near, far, client = start("1"), start("2"), start("1")
    ports = [(job, job.ask("open")) for job in (near, near, far)]
    assert [job.ask(f"publish {port}") for job, port in ports] == 3 * ["done"]
    assert [job.ask("lookup") for job in (near, client)] == 2 * [ports[0][1]]


def children_of(pid):
    """The pid and the command line of each."""
    return subprocess.run(["ps", "-ww", "-o", "pid=,args=", "--ppid", str(pid)], capture_output=True, text=True).stdout


def test_the_port_of_a_spawn_is_on_no_command_line(start):
    job = start()
    assert job.ask("spawn") == "none"
    launcher = children_of(children_of(job.process.pid).split()[0])
    assert "--lifeline" in launcher and "weft:" not in launcher
