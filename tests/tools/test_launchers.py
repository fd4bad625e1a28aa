"""Weft programs under other people's launchers: Hydra, Open MPI's mpirun and Slurm."""
import os
import shutil
import socket
from pathlib import Path

import pytest

from jobs import introductions, lines
from slurm_cluster import installed

PEERS = Path(os.environ.get("MPI_PEERS", Path.home() / ".cache/mpi-peers"))
# Neither PMIx nor Slurm is written with a leak checker in mind.
COMMON = {"WEFT_TRANSPORTS": "shm,tcp", "WEFT_IFACES": "eth0", "WEFT_REPORT": "1", "ASAN_OPTIONS": "detect_leaks=0"}


@pytest.fixture(scope="module")
def launched(weft):
    return weft.program("launched")


def run_on(weft, host, *command, env=None):
    return weft.run("/usr/bin/env", *host.enter, *command, env=COMMON | (env or {}))


def test_hydra(weft, launched, make_cluster):
    cluster = make_cluster(2)
    ssh = cluster.ssh.with_name("plain")
    ssh.symlink_to(cluster.ssh)
    hydra = [installed("mpiexec.hydra"), "-iface", "eth0", "-launcher", "rsh", "-launcher-exec", ssh]
    done = run_on(weft, cluster[0], *hydra, "-hosts", "node1:2,node2:1", "-n", 2, launched, ":", "-n", 3, launched)
    assert lines(done) == introductions(["node1", "node1", "node2", "node1", "node1"], apps=[0, 0, 1, 1, 1])
    assert "shm" in done.stderr and "tcp" in done.stderr

    done = run_on(weft, cluster[0], *hydra, "-n", 4, launched, "abort")
    assert done.returncode == 7 and done.stderr.count("MPI_Abort") == 1


def test_open_mpi(weft, launched, make_cluster):
    host = make_cluster(1)[0]
    mpirun = [installed("mpirun.openmpi", PEERS / "openmpi/bin/mpirun"), "--allow-run-as-root", "--oversubscribe"]
    done = run_on(weft, host, *mpirun, "-n", 2, launched, ":", "-n", 1, launched)
    assert lines(done) == introductions(["node1"] * 3, apps=[0, 0, 1]) and "shm" in done.stderr

    done = run_on(weft, host, *mpirun, "-n", 3, launched, "abort", 1)
    assert done.returncode == 7 and "MPI_Abort" in done.stderr

    done = run_on(weft, host, *mpirun, "-n", 2, launched, env={"WEFT_PMIX_LIBRARY": "libabsent.so"})
    assert done.returncode != 0 and "WEFT_PMIX_LIBRARY" in done.stderr and not done.stdout


@pytest.mark.parametrize("env, remedy", [
    ({"SLURM_STEP_NUM_TASKS": "4"}, "--mpi=pmi2"),
    ({"SLURM_STEP_NUM_TASKS": "4", "PMI_SIZE": "4", "PALS_RANKID": "1", "PMI_CONTROL_PORT": "7"}, "--mpi=pmi2"),
    ({"PMI_PORT": "node1:7", "MPI_LOCALNRANKS": "2"}, "leave out -pmi-port"),
    ({"PALS_RANKID": "1", "PALS_LOCAL_SIZE": "1"}, "Weft's mpiexec"),
    ({"OMPI_COMM_WORLD_SIZE": "2"}, "Weft's mpiexec"),
    ({"PMI_FD": "77", "PMI_RANK": "0", "PMI_SIZE": "2"}, "PMI_FD=77, is closed"),
    ({"WEFT_JOB_AGENT": "gone", "WEFT_JOB_AGENT_FD": "77", "WEFT_JOB_RANK": "0"}, "cannot reach the mpiexec"),
])
def test_a_launch_that_cannot_be_joined_is_an_error(weft, launched, env, remedy):
    done = weft.run(launched, env=env)
    assert done.returncode != 0 and remedy in done.stderr and not done.stdout
    alone = weft.run(launched, env=env | {"WEFT_BOOTSTRAP": "singleton"})
    assert lines(alone) == introductions([socket.gethostname()])


# Connects to the port that mpiexec names to srun, as a port scanner would, before the relays do.
STRAYS = """#!/usr/bin/env python3
import os, socket, sys
port = int(sys.argv[sys.argv.index("--relay") + 1])
for noise in [b"", b"GET / HTTP/1.0\\r\\n\\r\\n", bytes(32), os.urandom(93)] * 30:
    stray = socket.create_connection(("127.0.0.1", port))
    stray.send(noise)
    os.set_inheritable(stray.detach(), True)
os.execv("%s", sys.argv)
"""


def test_slurm(weft, launched, slurm, tmp_path):
    def run(*command, env=None):
        return run_on(weft, slurm[0], *command, env=slurm.env | (env or {}))

    for plugin in ["pmi2", "pmix"]:
        done = run("srun", f"--mpi={plugin}", "-N", 2, "-n", 5, "-m", "cyclic", launched)
        assert lines(done) == introductions(["node1", "node2", "node1", "node2", "node1"])
        assert "shm" in done.stderr and "tcp" in done.stderr
        done = run("srun", f"--mpi={plugin}", "-N", 2, "-n", 4, launched, "abort", 3)
        assert done.returncode != 0 and "MPI_Abort" in done.stderr

    # Rank 0 waits for rank 1, so the step ends only if rank 1 asks Slurm to end it.
    done = run("srun", "--mpi=pmi2", "-N", 1, "-n", 2, "/usr/bin/unshare", "--net", launched)
    assert done.returncode != 0 and "must share a network namespace" in done.stderr

    done = run("srun", "--mpi=none", "-n", 2, launched)
    assert done.returncode != 0 and "--mpi=pmi2" in done.stderr and not done.stdout

    (tmp_path / "srun").write_text(STRAYS % shutil.which("srun"))
    (tmp_path / "srun").chmod(0o755)
    allocate = ["salloc", "-Q", "-N", 3, "--ntasks-per-node=2", weft.bin / "mpiexec"]
    done = run(*allocate, launched, env={"PATH": f"{tmp_path}:{os.environ['PATH']}"})
    assert lines(done) == introductions(["node1", "node1", "node2", "node2", "node3", "node3"])

    done = run(*allocate, "-hosts", "node2,node9", launched)
    assert done.returncode != 0 and "cannot start the job on node2 and 1 more: srun exited" in done.stderr
