"""mpiexec on several hosts, which are namespaces reached through a stand-in for ssh."""
import contextlib
import os
import pty
import signal
import time
import tty
from pathlib import Path

import pytest

from jobs import count_cores, introductions, lines, parent_of, pids_by_rank, running, wait_until


class Site:
    """Runs mpiexec on node1."""

    def __init__(self, weft, cluster):
        self.weft = weft
        self.cluster = cluster
        self.launched = weft.program("launched")
        self.command = ["/usr/bin/env", f"WEFT_SSH={cluster.ssh}", "WEFT_TRANSPORTS=shm,tcp", "WEFT_IFACES=eth0",
                        *cluster[0].enter, weft.bin / "mpiexec", "--timeout", 40]

    def mpiexec(self, *words, **options):
        return self.weft.run(*self.command, *words, **options)

    def wait_until_empty(self):
        wait_until(lambda: not any(host.processes() for host in self.cluster.hosts))


@pytest.fixture
def site(weft, make_cluster):
    return Site(weft, make_cluster(4))


def nodes(numbers):
    return [f"node{number}" for number in numbers]


def test_ranks_go_where_they_are_sent(site, tmp_path):
    hostfile = tmp_path / "hosts"
    hostfile.write_bytes(b"\xef\xbb\xbf# rack 1\r\nnode2:2\r\n\r\nnode1\tslots=2 # big\r\nnode3")
    pbs = tmp_path / "pbs"
    pbs.write_text("node1\nnode1\nnode4\n")
    for words, env, expected in [
        (["-hosts", "node1,node2", "-n", 5], {}, "12121"),
        (["-hosts", "node3,node2,node4", "-ppn", 2, "-n", 5], {}, "33224"),
        (["-f", hostfile], {}, "22113"),
        (["-machinefile", hostfile, "--map-by", "node", "-n", 6], {}, "213212"),
        (["-host", "node4", site.launched, ":", "-host", "localhost:2"], {}, "411"),
        ([], {"PBS_NODEFILE": str(pbs)}, "114"),
        ([], {"SLURM_JOB_NODELIST": "node[1-2,4]", "SLURM_TASKS_PER_NODE": "2(x2),1"}, "11224"),
    ]:
        apps = [0, 1, 1] if ":" in words else None
        assert lines(site.mpiexec(*words, site.launched, env=env)) == introductions(nodes(expected), apps), words
    site.wait_until_empty()


def test_hosts_start_each_other_in_a_tree(site, tmp_path):
    ssh = tmp_path / "chatty ssh"
    ssh.write_text(f'#!/bin/sh\necho "$(hostname) $1" >> {tmp_path}/calls\necho Welcome!\n'
                   f'exec {site.cluster.ssh} "$@"\n')
    ssh.chmod(0o755)
    done = site.mpiexec("-launcher-exec", ssh, "-hosts", ",".join(site.cluster.names), site.launched,
                        env={"WEFT_SSH_FANOUT": "1"})
    assert lines(done) == introductions(nodes("1234"))
    assert (tmp_path / "calls").read_text() == "node1 node2\nnode2 node3\nnode3 node4\n"


def test_arguments_variables_and_input_arrive_intact(site, tmp_path):
    awkward = "a b 'c' \"d\" $e `f` \\ \n;*"
    done = site.mpiexec("-hosts", "node2", "sh", "-c", 'printf "%s|%s|%s" "$0" "$X" "$(pwd -P)"', awkward,
                        env={"X": awkward}, cwd=tmp_path)
    assert done.stdout == f"{awkward}|{awkward}|{tmp_path}"
    data = os.urandom(3_000_000)
    assert site.mpiexec("-hosts", "node2,node3", "cat", input=data, text=False).stdout == data


def test_input_reaches_ranks_on_several_hosts(site):
    done = site.mpiexec("-hosts", "node1,node2:2,node3", "--stdin", "0,2-3", "sh", "-c", "echo $PMI_RANK $(wc -c)",
                        input="x" * 300_000)
    assert lines(done) == ["0 300000", "1 0", "2 300000", "3 300000"]


def test_hosts_are_asked_for_their_cores_on_the_ports_named(site, tmp_path):
    """node3 has one CPU."""
    ssh = tmp_path / "ssh"
    ssh.write_text(f'#!/bin/sh\n[ "$1 $2 $3" = "-p 2222 me@node3" ] || exec {site.cluster.ssh} "$@"\n'
                   f'exec taskset -c {min(os.sched_getaffinity(0))} {site.cluster.ssh} node3 "$4"\n')
    ssh.chmod(0o755)
    (tmp_path / "hosts").write_text("node3 port=2222 user=me\nnode2\n")
    done = site.mpiexec("-launcher-exec", ssh, "--oversubscribe", "-hostfile", tmp_path / "hosts", "hostname")
    assert lines(done) == ["node2"] * count_cores() + ["node3"]


def test_files_are_preloaded_on_a_host_that_shares_no_folder(site, tmp_path):
    ssh, work, home = tmp_path / "ssh", tmp_path / "work", tmp_path / "home"
    ssh.write_text(f'#!/bin/sh\nexec unshare --mount sh -c \'mount -t tmpfs none {work}; exec "$@"\' sh '
                   f'{site.cluster.ssh} "$@"\n')
    (work / "run").mkdir(parents=True)
    home.mkdir()
    (work / "run/program").write_text("#!/bin/sh\necho $(hostname) $PWD $(cat input)\n")
    (work / "run/input").write_text("data")
    for path in [ssh, work / "run/program"]:
        path.chmod(0o755)
    words = ["-launcher-exec", ssh, "-H", "node1,node2", "--preload-binary", "--preload-files", "input", "./program"]
    done = site.mpiexec(*words, cwd=work / "run", env={"HOME": str(home), "PWD": str(work / "run")})
    assert lines(done) == [f"node1 {work}/run data", f"node2 {home} data"]
    (home / "input").write_text("precious")
    done = site.mpiexec(*words, cwd=work / "run", env={"HOME": str(home)})
    assert done.returncode != 0 and "another file of that name" in done.stderr
    assert [(path.name, path.read_text()) for path in home.iterdir()] == [("input", "precious")]


def test_the_secret_is_on_no_command_line(site):
    with running(*site.command, "-hosts", "node1,node2", "sh", "-c", "echo $WEFT_JOB_SECRET; sleep 60") as job:
        secret = job.stdout.readline().strip()
        assert len(secret) == 32 and job.stdout.readline().strip() == secret
        for pid in site.cluster[0].processes() + site.cluster[1].processes():
            assert secret not in Path(f"/proc/{pid}/cmdline").read_text()


def test_gpus_that_a_batch_system_chose_stay_on_their_host(site, tmp_path):
    ssh = tmp_path / "ssh"
    ssh.write_text(f'#!/bin/sh\nexec env -i PATH="$PATH" {site.cluster.ssh} "$@"\n')
    ssh.chmod(0o755)
    show = ["-launcher-exec", ssh, "-hosts", "node1,node2", "sh", "-c", 'echo "$PMI_RANK:$CUDA_VISIBLE_DEVICES"']
    assert lines(site.mpiexec(*show, env={"CUDA_VISIBLE_DEVICES": "3", "PBS_JOBID": "7"})) == ["0:3", "1:"]
    assert lines(site.mpiexec(*show, env={"CUDA_VISIBLE_DEVICES": "3"})) == ["0:3", "1:3"]


def test_a_job_outlives_a_stalled_file_system(site, tmp_path):
    """A terminal that is not read blocks a write although poll() has allowed it, as a stalled file does."""
    ours, theirs = pty.openpty()
    tty.setraw(theirs)
    size = 8_000_000
    script = f"touch $PMI_RANK; head -c {size} /dev/zero"
    with running(*site.command, "-hosts", "node2,node3", "sh", "-c", script, stdout=theirs, cwd=tmp_path,
                 env={"WEFT_NODE_TIMEOUT": "3", "ASAN_OPTIONS": "quarantine_size_mb=0"}) as job:
        os.close(theirs)
        wait_until(lambda: len(list(tmp_path.iterdir())) == 2)
        time.sleep(5)
        read = int(Path(f"/proc/{job.pid}/io").read_text().split()[1])
        assert job.poll() is None and read < 6_000_000
        zeros = 0
        with contextlib.suppress(OSError):
            while piece := os.read(ours, 1 << 16):
                zeros += piece.count(0)
        os.close(ours)
        assert (job.wait(30), job.stderr.read(), zeros) == (0, "", 2 * size)


@pytest.mark.parametrize("victim, message", [
    ("rank", "rank 2 on node3 was killed by SIGKILL"),
    ("agent", "lost node3"),
    ("relay", "lost node3"),
    ("launcher", ""),
])
def test_any_loss_ends_the_job_everywhere(site, victim, message):
    with running(*site.command, "-hosts", "node1,node2,node3,node4", site.launched, "wait") as job:
        rank = pids_by_rank(job, 4)[2]
        agent = parent_of(rank)
        os.kill({"rank": rank, "agent": agent, "relay": parent_of(agent), "launcher": job.pid}[victim], signal.SIGKILL)
        assert job.wait(20) != 0
        site.wait_until_empty()
        errors = job.stderr.read()
        assert message in errors and errors.count("weft:") == bool(message)


def test_a_crash_is_blamed_and_not_the_peers_that_notice_it(site, tmp_path):
    done = site.mpiexec("-hosts", "node1,node2,node3,node4", site.launched, "crash", 3, cwd=tmp_path)
    assert done.returncode == 128 + signal.SIGTRAP
    assert done.stderr.startswith("weft: rank 3 on node4 was killed by SIGTRAP") and done.stderr.count("weft:") == 1


@pytest.mark.parametrize("frozen", ["relay", "launcher"])
def test_silence_counts_as_loss(site, frozen):
    with running(*site.command, "-hosts", "node2,node3", site.launched, "wait", env={"WEFT_NODE_TIMEOUT": "2"}) as job:
        relay = parent_of(parent_of(pids_by_rank(job, 2)[1]))
        os.kill(relay if frozen == "relay" else job.pid, signal.SIGSTOP)
        if frozen == "relay":
            assert job.wait(20) == 1 and "lost node3: no answer for 2 s" in job.stderr.read()
            with contextlib.suppress(ProcessLookupError):
                os.kill(relay, signal.SIGCONT)  # a host that comes back finds its job gone
        wait_until(lambda: not site.cluster[1].processes() and not site.cluster[2].processes())


def test_a_host_that_cannot_be_reached_is_named(site, tmp_path):
    done = site.mpiexec("-hosts", "node1,node2,node9", site.launched)
    assert done.returncode == 1
    assert "cannot start the job on node9" in done.stderr and "Could not resolve hostname node9" in done.stderr
    site.wait_until_empty()

    stuck = tmp_path / "stuck"
    stuck.write_text("#!/bin/sh\nexec sleep 60\n")
    stuck.chmod(0o755)
    done = site.mpiexec("-launcher-exec", stuck, "-hosts", "node2", "true", env={"WEFT_LAUNCH_TIMEOUT": "1"})
    assert done.returncode == 1 and "cannot start the job on node2: no answer for 1 s" in done.stderr
    site.wait_until_empty()


def test_a_host_with_another_version_is_named_at_once(weft, tmp_path):
    ssh = tmp_path / "ssh"
    ssh.write_text("#!/bin/sh\nprintf 'Welcome!\\nweft relay 0.0.9\\n'\nexec sleep 600\n")
    ssh.chmod(0o755)
    done = weft.mpiexec("-launcher-exec", ssh, "-hosts", "node2", "true", env={"WEFT_LAUNCH_TIMEOUT": "600"})
    assert done.returncode == 1 and "node2 runs Weft 0.0.9, but this is Weft" in done.stderr
