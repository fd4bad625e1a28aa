"""Boots three guests with the kernel's RDMA stack, once for all tests, and runs jobs between them."""
import os
import re
import shlex
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
RAILS = ("rxe0", "rxe1")
PEERS = Path(os.environ.get("MPI_PEERS", Path.home() / ".cache/mpi-peers"))
# Prints lines such as "#rxe0/ports/1/hw_counters/sent_pkts:5" and "#/proc/vmstat:nr_foll_pin_acquired 9".
READ_COUNTERS = ("(cd /sys/class/infiniband; grep -E '^([0-9]|nr_foll_pin_acq)' rxe?/ports/1/hw_counters/* /proc/vmstat"
                 " | sed 's/^/#=/')")


def pytest_addoption(parser):
    parser.addoption("--build", type=Path, default=ROOT / "build", help="the build folder under test")
    parser.addoption("--imb", type=Path, default=PEERS / "impi_rt/bin",
                     help="the folder with the prebuilt Intel MPI Benchmarks")
    parser.addoption("--siw", type=Path, help="siw.ko, the kernel's software iWARP, built for the guests' kernel")
    parser.addoption("--long", action="store_true", help="also run the tests that take long")


def pytest_configure(config):
    config.addinivalue_line("markers", "long: runs only with --long")


def pytest_collection_modifyitems(config, items):
    items[:] = [item for item in items if config.getoption("--long") or not item.get_closest_marker("long")]


class Job:
    """`counts` are what node0's kernel counted meanwhile, on both rails together."""

    def __init__(self, done):
        self.status, self.errors = done.returncode, done.stderr
        self.output = re.sub(r"^#=.*\n", "", done.stdout, flags=re.M)
        before, self.counts, by_rail = {}, Counter(), Counter()
        for rail, name, value in re.findall(r"^#=(\w*).*?(\w+)[: ](\d+)$", done.stdout, re.M):
            change = int(value) - before.setdefault((rail, name), int(value))
            self.counts[name] += change
            by_rail[rail] += change if name in ("sent_pkts", "rcvd_pkts") else 0
        self.packets = [by_rail[rail] for rail in RAILS]

    def notices(self):
        """What Weft said during a job that ended well."""
        assert (self.status, self.output) == (0, "ok\n"), self.errors
        return re.findall(r"^weft: (.*)", self.errors, re.M)


class Lab:
    def __init__(self, folder, name="test"):
        self.folder = folder
        self.name = f"{name}-{os.getpid()}"
        self.spoilt = set()
        booted = self.control("up", "--nodes", 3, "--lifetime", 1800)
        assert booted.returncode == 0, booted.stderr

    def control(self, verb, *args):
        return subprocess.run([ROOT / "tests/lab/rdma-lab", verb, "--name", self.name, *map(str, args)],
                              cwd=self.folder, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=600)

    def shell(self, script):
        done = self.control("run", "-t", 120, "--", "sh", "-ec", script)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def spoil(self, *faults):
        """Returns the command that injects the faults, such as "1 0 drop", and sees to their undoing."""
        self.spoilt |= {" ".join(fault.split()[:2]) for fault in faults}
        return "; ".join(f"lab-rail {fault}" for fault in faults)

    def restore(self):
        if self.spoilt:
            self.shell("; ".join(f"lab-rail {port} restore" for port in self.spoilt))
        self.spoilt.clear()

    def run(self, *command, user="root", **settings):
        """Runs a command on node0, with Weft on the PATH and the keywords as WEFT_ settings."""
        words = ["env", *(f"WEFT_{name}={value}" for name, value in settings.items()), *map(str, command)]
        script = f"PATH=$PWD/bin:$PATH; {READ_COUNTERS}; {shlex.join(words)}; status=$?; {READ_COUNTERS}; exit $status"
        return Job(self.control("run", "-t", 400, "-u", user, "--", "sh", "-c", script))

    def mpiexec(self, *command, ranks=2, hosts="node0,node1", **options):
        return self.run("mpiexec", "-hosts", hosts, "-n", ranks, *command, **{"TRANSPORTS": "verbs"} | options)


@pytest.fixture(scope="session")
def folder(request, tmp_path_factory):
    """A copy of Weft and the test programs, where the guests' unprivileged user can reach them."""
    made = tmp_path_factory.mktemp("lab")
    made.chmod(0o755)
    for part in ("bin", "include", "lib"):
        shutil.copytree(request.config.getoption("--build") / part, made / part, symlinks=True)
    for program in ("field", "fabric"):
        subprocess.run([made / "bin/mpicc", "-O2", ROOT / f"tests/tools/programs/{program}.c", "-o", made / program],
                       check=True, timeout=120)
    return made


@pytest.fixture(scope="session")
def guests(folder):
    booted = Lab(folder)
    yield booted
    booted.control("down")


@pytest.fixture
def lab(guests):
    yield guests
    guests.restore()


@pytest.fixture
def imb(request):
    """Gives the path of one of the prebuilt Intel MPI Benchmarks."""
    def find(name):
        program = request.config.getoption("--imb") / name
        return program if program.exists() else pytest.skip(f"{program} is not there; --imb names its folder")
    return find
