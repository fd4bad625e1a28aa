"""Debian's Slurm daemons on hosts of their own."""
import contextlib
import os
import shutil
import subprocess

import pytest

from jobs import running, wait_until


def installed(*candidates):
    found = next(filter(None, map(shutil.which, candidates)), None)
    return found or pytest.skip(f"{candidates[0]} is not installed")


def slurm_configuration(cluster, folder):
    nodes = "".join(f"NodeName={host.name} NodeAddr={host.address} CPUs=4\n" for host in cluster.hosts)
    return f"""ClusterName=weft
SlurmctldHost=node1({cluster[0].address})
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/pgid
SelectType=select/linear
SchedulerParameters=bf_interval=1
SlurmdParameters=config_overrides
StateSaveLocation={folder}
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/%n.pid
SlurmdSpoolDir={folder}/%n
TmpFS={folder}/%n
{nodes}PartitionName=all Nodes=ALL Default=YES
"""


@pytest.fixture
def slurm(make_cluster, tmp_path_factory):
    """Three hosts, with the controller on node1. Slurm's commands run there, with the variables in `env`."""
    controller, daemon = installed("slurmctld", "/usr/sbin/slurmctld"), installed("slurmd", "/usr/sbin/slurmd")
    cluster, folder = make_cluster(3), tmp_path_factory.mktemp("s")
    (folder / "slurm.conf").write_text(slurm_configuration(cluster, folder))
    cluster.env = {"SLURM_CONF": str(folder / "slurm.conf")}

    def states():
        return subprocess.run([*cluster[0].enter, "sinfo", "-hNo", "%t"], env=os.environ | cluster.env,
                              capture_output=True, text=True, timeout=30).stdout.split()

    with contextlib.ExitStack() as stack:
        log = stack.enter_context(open(folder / "log", "w"))
        for host, program in [(cluster[0], controller)] + [(host, daemon) for host in cluster.hosts]:
            stack.enter_context(running(*host.enter, program, "-D", env=cluster.env, stdout=log, stderr=log))
            wait_until(lambda: ":681" in host.shell("ss -ltn"))
        wait_until(lambda: states() == ["idle"] * 3, 40)
        yield cluster
