"""mpiexec in the allocations of Grid Engine, LSF, Flux and the Kubernetes MPI operator.

Grid Engine is Debian's. The others are stand-ins that refuse whatever their manuals do not describe."""
import json
import os
import sys

import pytest

from grid_engine import grid_engine  # noqa: F401
from jobs import introductions, lines, wait_until

NETWORK = {"WEFT_TRANSPORTS": "shm,tcp", "WEFT_IFACES": "eth0"}
FOUR_SLOTS = ["node1", "node2", "node2", "node3"]

# blaunch [-n] HOST COMMAND: only on the job's hosts, through a shell, with the caller's environment and the
# host's GPUs. Like `flux exec` it carries text, and nothing else is asked of it.
BLAUNCH = """#!/bin/sh
[ $# = 3 ] && [ "$1" = -n ] && [ -n "$LSB_JOBID" ] || { echo "blaunch: usage" >&2; exit 255; }
case " $LSB_MCPU_HOSTS " in *" $2 "*) ;; *) echo "lsb_launch(): Bad host name $2" >&2; exit 255;; esac
[ -z "$WEFT_JOB_SECRET" ] || exit 99
CUDA_VISIBLE_DEVICES=${2#node} exec %s "$2" "$3" </dev/null
"""

FLUX = """#!%s
import argparse, os, shlex, subprocess, sys
words, job = sys.argv[1:], os.environ.get("FLUX_JOB_ID")
if words == (["job", "info", job, "R"] if job else ["kvs", "get", "resource.R"]):
    sys.exit(print(os.environ["RESOURCES"]))
assert words[0] == "exec"
parser = argparse.ArgumentParser(allow_abbrev=False)
parser.add_argument("--noinput", action="store_true")
parser.add_argument("--rank", required=True)
parser.add_argument("--jobid")
parser.add_argument("command", nargs=argparse.REMAINDER)
given = parser.parse_args(words[1:])
assert given.jobid == job
hosts = {"0": "node1", "1": "node2", "2": "node3"} if job else {"4": "node1", "6": "node2", "7": "node3"}
tasks = [subprocess.Popen(["%s", hosts[rank], shlex.join(given.command)], stdin=subprocess.DEVNULL,
                          env=os.environ | {"FLUX_URI": "local://" + hosts[rank]}) for rank in given.rank.split(",")]
sys.exit(max(task.wait() for task in tasks))
"""


@pytest.fixture
def cluster(make_cluster):
    return make_cluster(3)


@pytest.fixture
def run(weft, cluster, tmp_path):
    """Runs on node1, where ssh fails unless the test replaces it."""
    def install(name, script):
        (tmp_path / name).write_text(script)
        (tmp_path / name).chmod(0o755)

    def run_on_first_host(command, *words, env):
        return weft.run("/usr/bin/env", *cluster[0].enter, weft.bin / command, "--timeout", 40, *words,
                        env=NETWORK | {"PATH": f"{tmp_path}:{os.environ['PATH']}"} | env)

    install("ssh", "#!/bin/sh\necho ssh is forbidden >&2; exit 255")
    run_on_first_host.install = install
    return run_on_first_host


def test_lsf(weft, cluster, run):
    run.install("blaunch", BLAUNCH % cluster.ssh)
    job = {"LSB_JOBID": "7", "LSB_MCPU_HOSTS": "node1 1 node2 2 node3 1 ", "CUDA_VISIBLE_DEVICES": "1"}
    assert lines(run("mpirun", weft.program("launched"), env=job)) == introductions(FOUR_SLOTS)
    assert lines(run("mpirun", "printenv", "CUDA_VISIBLE_DEVICES", env=job)) == ["1", "2", "2", "3"]
    assert lines(run("mpirun", "-n", 1, weft.program("spawning"), "place", env=job)) == ["first node2 4"] * 2

    done = run("mpirun", "-host", "node2,node9", "true", env=job)
    assert done.returncode == 1 and "cannot start the job on node9: blaunch exited with status 255" in done.stderr
    assert "Bad host name node9" in done.stderr
    assert "ssh is forbidden" in run("mpirun", "--launcher", "ssh", "true", env=job).stderr
    wait_until(lambda: not any(host.processes() for host in cluster.hosts))


@pytest.mark.parametrize("task", [{}, {"FLUX_JOB_ID": "f2Ab"}])
def test_flux(weft, cluster, run, task):
    run.install("flux", FLUX % (sys.executable, cluster.ssh))
    resources = {"version": 1, "execution": {"nodelist": ["node[1-3]"], "R_lite": [
        {"rank": "4,7", "children": {"core": "3"}}, {"rank": "6", "children": {"core": "0-1"}}]}}
    job = task | {"FLUX_URI": "local://node1", "RESOURCES": json.dumps(resources), "SLURM_JOB_NODELIST": "outer"}
    assert lines(run("mpirun", weft.program("launched"), env=job)) == introductions(FOUR_SLOTS)
    assert lines(run("mpirun", "-N", 1, "printenv", "FLUX_URI", env=job)) == [f"local://node{n}" for n in "123"]


def test_flux_that_does_not_answer_is_named(weft):
    done = weft.mpiexec("-n", 2, "/bin/true", env={"FLUX_URI": "local:///gone", "PATH": "/nowhere"})
    assert done.returncode == 0 and "the allocation is not used: FLUX_URI is set" in done.stderr


@pytest.mark.parametrize("line, variables", [
    ("{} slots=2", {"OMPI_MCA_orte_default_hostfile": None, "OMPI_MCA_orte_keep_fqdn_hostnames": "true",
                    "OMPI_MCA_plm_rsh_args": "-o ConnectionAttempts=10", "OMPI_MCA_orte_set_default_slots": "2"}),
    ("{}:2", {"I_MPI_HYDRA_HOST_FILE": None, "I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS": "-o ConnectionAttempts=10",
              "I_MPI_PERHOST": "2"}),
    ("{}:2", {"HYDRA_HOST_FILE": None, "HYDRA_LAUNCH_EXTRA_ARGS": "-o ConnectionAttempts=10"}),
])
def test_the_kubernetes_mpi_operator(cluster, run, tmp_path, line, variables):
    """These are the operator's variables and host files for Open MPI, Intel MPI and MPICH. The launcher's pod
    hides its GPUs."""
    run.install("ssh", '#!/bin/sh\n[ "$1 $2" = "-o ConnectionAttempts=10" ] || exit 255\nexec env -i PATH="$PATH" '
                       f'NVIDIA_VISIBLE_DEVICES=all {cluster.ssh} "${{3%.pi.default.svc}}" "$4"\n')
    hostfile = tmp_path / "hostfile"
    hostfile.write_text("".join(line.format(f"{name}.pi.default.svc") + "\n" for name in ["node2", "node3"]))
    env = {name: value or str(hostfile) for name, value in variables.items()}
    done = run("mpirun", "sh", "-c", "echo $PMI_RANK $(hostname) $NVIDIA_VISIBLE_DEVICES",
               env=env | {"K_MPI_JOB_ROLE": "launcher", "NVIDIA_VISIBLE_DEVICES": ""})
    assert lines(done) == ["0 node2 all", "1 node2 all", "2 node3 all", "3 node3 all"] and not done.stderr


def test_grid_engine(weft, grid_engine, tmp_path):  # noqa: F811
    script, output = tmp_path / "job", tmp_path / "output"
    mpirun = f"{weft.bin}/mpirun --timeout 60"
    ancestors = "'p=$$; while [ $p != 1 ]; do cat /proc/$p/comm; p=$(ps -o ppid= $p | tr -d \" \"); done'"
    script.write_text(f"""{mpirun} {weft.program("launched")}
        {mpirun} -N 1 sh -c {ancestors} | grep -c sge_shepherd
        {mpirun} -n 2 {weft.program("spawning")} place | cut -d' ' -f1,3
        echo end""")
    grid_engine.run("qsub", "-pe", "mpi", 4, "-j", "y", "-o", output, "-wd", tmp_path, "-v", "WEFT_IFACES=eth0", script)
    wait_until(lambda: output.exists() and "end" in output.read_text(), 90)
    printed = output.read_text().splitlines()
    first, second = (sorted(printed[:4])[rank].split()[1] for rank in [0, 2])
    assert sorted(printed[:4]) == introductions([first, first, second, second]) and first != second, printed
    assert printed[4] == "2" and sorted(printed[5:]) == ["end", "first 4", "first 4", "second 4", "second 4"], printed
