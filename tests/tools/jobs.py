"""Helpers for tests that watch a job while it runs."""
import contextlib
import os
import subprocess
import time
from pathlib import Path


def wait_until(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)


def process_fields(pid):
    """The state, the parent and so on, from /proc/PID/stat."""
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def is_running(pid):
    try:
        return process_fields(pid)[0] != "Z"
    except OSError:
        return False


def parent_of(pid):
    return int(process_fields(pid)[1])


@contextlib.contextmanager
def running(*command, env=None, **options):
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    with subprocess.Popen(list(map(str, command)), env=os.environ | (env or {}), text=True, **options) as job:
        try:
            yield job
        finally:
            job.kill()


def pids_by_rank(job, ranks):
    """Reads what `launched wait` prints."""
    return dict(map(int, job.stdout.readline().split()) for _ in range(ranks))


def introductions(hosts, apps=None):
    """What `launched` prints when rank i runs on hosts[i]."""
    return sorted(f"{rank}/{len(hosts)} {host} app={apps[rank] if apps else 0} mates={hosts.count(host)}"
                  for rank, host in enumerate(hosts))


def lines(done):
    assert done.returncode == 0, done.stderr
    return sorted(done.stdout.splitlines())


def count_cores():
    """Of those that this process may use."""
    return len({Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list").read_text()
                for cpu in os.sched_getaffinity(0)})
