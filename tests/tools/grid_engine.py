"""Debian's Grid Engine daemons on hosts of their own."""
import contextlib
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from jobs import running, wait_until

PROGRAMS = Path("/usr/lib/gridengine")
SHARED = Path("/usr/share/gridengine")

PARALLEL_ENVIRONMENT = """pe_name mpi
slots 99
user_lists NONE
xuser_lists NONE
start_proc_args NONE
stop_proc_args NONE
allocation_rule $fill_up
control_slaves TRUE
job_is_first_task FALSE
urgency_slots min
accounting_summary FALSE
qsort_args NONE
"""


def with_values(text, **values):
    """Grid Engine's objects are lines of a name and a value."""
    for name, value in values.items():
        text = re.sub(rf"(?m)^{name}\s.*$", f"{name} {value}", text)
    return text


class GridEngine:
    """The master is on the cluster's first host. Every host has two slots in the parallel environment mpi."""

    def __init__(self, cluster, folder):
        self.cluster = cluster
        self.folder = folder
        self.env = {"SGE_ROOT": str(folder), "SGE_CELL": "default", "SGE_QMASTER_PORT": "6444",
                    "SGE_EXECD_PORT": "6445", "SGE_ND": "1"}
        (folder / "hosts").write_text("127.0.0.1 localhost\n" +
                                      "".join(f"{host.address} {host.name}\n" for host in cluster.hosts))
        (folder / "nsswitch.conf").write_text("passwd: files\ngroup: files\nhosts: files\nservices: files\n")

    def on(self, host, *command):
        """The daemons resolve the hosts' names, so each command sees files of its own in /etc."""
        mounts = "".join(f"mount --bind {self.folder}/{name} /etc/{name}; " for name in ["hosts", "nsswitch.conf"])
        return [*host.enter, "unshare", "--mount", "sh", "-ec", mounts + 'exec "$@"', "sh", *map(str, command)]

    def run(self, program, *words, check=True):
        done = subprocess.run(self.on(self.cluster[0], PROGRAMS / program, *words), env=os.environ | self.env,
                              capture_output=True, text=True, timeout=60, stdin=subprocess.DEVNULL)
        assert done.returncode == 0 or not check, done.stdout + done.stderr
        return done.stdout

    def load(self, program, option, text):
        (self.folder / "object").write_text(text)
        self.run(program, option, self.folder / "object")

    def install(self):
        for name in ["default/common", "spool", "qmaster/job_scripts", "execd"]:
            (self.folder / name).mkdir(parents=True)
        for name in ["bin", "lib", "util", "utilbin"]:
            shutil.copytree(f"/var/lib/gridengine/{name}", self.folder / name, symlinks=True)
        (self.folder / "default/common/act_qmaster").write_text(self.cluster[0].name + "\n")
        (self.folder / "default/common/bootstrap").write_text(with_values(
            (SHARED / "default-bootstrap").read_text(), admin_user="none", spooling_params=self.folder / "spool",
            qmaster_spool_dir=self.folder / "qmaster"))
        self.run("spoolinit", "berkeleydb", "libspoolb", self.folder / "spool", "init")
        self.load("spooldefaults", "configuration", with_values(
            (SHARED / "default-configuration").read_text(), execd_spool_dir=self.folder / "execd", min_uid=0, min_gid=0,
            mailer="/bin/true", login_shells="none", load_report_time="00:00:01"))
        self.run("spooldefaults", "complexes", SHARED / "util/resources/centry")
        self.run("spooldefaults", "usersets", SHARED / "util/resources/usersets")
        self.run("spooldefaults", "managers", "root")

    def configure(self):
        names = ",".join(self.cluster.names)
        self.run("qconf", "-ah", names, check=False)
        self.run("qconf", "-as", names)
        self.load("qconf", "-Msconf", with_values(self.run("qconf", "-ssconf"), schedule_interval="0:0:1"))
        self.load("qconf", "-Ap", PARALLEL_ENVIRONMENT)
        self.load("qconf", "-Aq", with_values(self.run("qconf", "-sq"), qname="all.q", hostlist=names, pe_list="mpi",
                                              slots=2, load_thresholds="NONE", shell="/bin/sh", tmpdir=self.folder))


@pytest.fixture
def grid_engine(make_cluster, tmp_path_factory):
    if not (PROGRAMS / "sge_qmaster").exists():
        pytest.skip("Grid Engine is not installed")
    site = GridEngine(make_cluster(2), tmp_path_factory.mktemp("g"))
    site.install()
    with contextlib.ExitStack() as stack:
        log = stack.enter_context(open(site.folder / "log", "w"))

        def start(host, daemon):
            stack.enter_context(running(*site.on(host, PROGRAMS / daemon), env=site.env, stdout=log, stderr=log))

        start(site.cluster[0], "sge_qmaster")
        wait_until(lambda: ":6444" in site.cluster[0].shell("ss -ltn") and site.run("qconf", "-sm", check=False), 40)
        site.configure()
        for host in site.cluster.hosts:
            start(host, "sge_execd")
        yield site
