"""mpiexec inside a Slurm batch job, and the secrets of jobs under Slurm."""
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

from jobs import introductions, lines, running, wait_until
from test_launchers import COMMON

# Debian's Slurm is 22.05. This puts in front of it how srun reads a batch job's environment from 23.11 on
# (src/srun/opt.c, launch.c and stepmgr.c): a size for each task implies --exact, unless the step is an external
# launcher's. It then runs each task as a gres plug-in would, with the GPUs of its node.
NEW_SRUN = """#!/usr/bin/env python3
import os, sys
exact = {"SLURM_CPUS_PER_TASK", "SRUN_CPUS_PER_TASK", "SLURM_TRES_PER_TASK", "SLURM_CPUS_PER_GPU", "SLURM_EXACT"}
if exact & set(os.environ) or os.environ.get("SLURM_EXTERNAL_LAUNCHER") != "1":
    sys.exit("srun: the step gets one task's CPUs, memory and GPUs")
task = next(i for i, word in enumerate(sys.argv) if i > 0 and not word.startswith("-"))
gres = 'export CUDA_VISIBLE_DEVICES=$SLURM_NODEID SLURM_GPUS_ON_NODE=1; exec "$@"'
os.execv("%s", [*sys.argv[:task], "/bin/sh", "-c", gres, "sh", *sys.argv[task:]])
"""

# Records every packet of its host until its input closes.
SNIFFER = """import select, socket, sys
tap = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(3))
tap.setsockopt(socket.SOL_SOCKET, 33, 1 << 25)  # SO_RCVBUFFORCE
print("listening", flush=True)
with open(sys.argv[1], "wb") as record:
    while tap in select.select([tap, 0], [], [])[0]:
        record.write(tap.recv(1 << 17))
"""

# As PMIx 5 does where a host's name is not Slurm's name for it. It also reports each question about a rank's node.
RENAMING_PMIX = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pmix.h>
pmix_status_t PMIx_Get(const pmix_proc_t* process, const char key[], const pmix_info_t info[], size_t count,
                       pmix_value_t** value) {
  const pmix_status_t status = ((typeof(PMIx_Get)*)dlsym(RTLD_NEXT, "PMIx_Get"))(process, key, info, count, value);
  if (status == PMIX_SUCCESS && !strcmp(key, PMIX_HOSTNAME) && process->rank == atoi(getenv("PMIX_RANK")))
    (*value)->data.string = strdup("own.example.org");
  if (!strcmp(key, "weft.node")) fprintf(stderr, "%s asks about %d\n", getenv("PMIX_RANK"), process->rank);
  return status;
}
"""

RANK = """trap 'echo warned $PMI_RANK' USR1
trap 'sleep 1; echo saved $PMI_RANK; exit' TERM
echo ready $PMI_RANK
while :; do sleep 9 & wait; done
"""


def run(weft, slurm, *command, env=None, **options):
    return weft.run("/usr/bin/env", *slurm[0].enter, *command, env=COMMON | slurm.env | (env or {}), **options)


def check_resources(weft, slurm, tmp_path):
    (tmp_path / "srun").write_text(NEW_SRUN % shutil.which("srun"))
    (tmp_path / "srun").chmod(0o755)
    show = "echo $(hostname) $CUDA_VISIBLE_DEVICES $SLURM_GPUS_ON_NODE $SLURM_CPUS_PER_TASK $SLURM_EXTERNAL_LAUNCHER"
    done = run(weft, slurm, "salloc", "-Q", "-N", 2, "-c", 2, "--ntasks-per-node=1", "env", "CUDA_VISIBLE_DEVICES=7",
               "SLURM_GPUS_ON_NODE=4", "SLURM_TRES_PER_TASK=cpu=2", "SRUN_CPUS_PER_TASK=1", weft.bin / "mpiexec",
               "sh", "-c", show, env={"PATH": f"{tmp_path}:{os.environ['PATH']}"})
    assert lines(done) == ["node1 0 1 2", "node2 1 1 2"]


def check_one_node_is_as_the_script_left_it(weft, slurm, tmp_path):
    """Also when srun fails, which a job of one node can do without."""
    cpu = max(os.sched_getaffinity(0))
    output, refusing = tmp_path / "one_node", tmp_path / "refusing"
    refusing.mkdir()
    (refusing / "srun").write_text("#!/bin/sh\necho Step limit reached >&2; exit 1")
    (refusing / "srun").chmod(0o755)
    show = "'echo $CUDA_VISIBLE_DEVICES $TMPDIR $(taskset -pc $$ | cut -d: -f2) $(cat)'"
    start = f"echo input | CUDA_VISIBLE_DEVICES=3 TMPDIR=/var/tmp taskset -c {cpu} {weft.bin}/mpiexec -n 1 sh -c {show}"
    run(weft, slurm, "sbatch", "-N", 1, "-n", 2, "-o", output, "--wrap",
        f"{start}; PATH={refusing}:$PATH; {start}; echo done")
    wait_until(lambda: output.exists() and "done" in output.read_text(), 40)
    first, *notes, second, _ = output.read_text().splitlines()
    assert first == second == f"3 /var/tmp {cpu} input"
    assert "Step limit reached" in "".join(notes) and "starts the ranks itself" in notes[-1]


def check_signals(weft, slurm, tmp_path, nodes, flags=""):
    output = tmp_path / f"output{nodes}"
    output.touch()
    (tmp_path / "rank").write_text(RANK)
    job = run(weft, slurm, "sbatch", "--parsable", "-N", nodes, "-n", 2, "-o", output, "--wrap",
              f"{weft.bin}/mpiexec {flags} --timeout 60 bash {tmp_path}/rank",
              env={"WEFT_SIGNAL_GRACE": "0"}).stdout.strip()

    def have_said(word):
        return sorted(line for line in output.read_text().splitlines() if word in line) == [f"{word} 0", f"{word} 1"]

    def step_task_is_ready():
        for pid in slurm[0].processes():
            try:
                if open(f"/proc/{pid}/comm").read() == "mpiexec\n" and "--re" in open(f"/proc/{pid}/cmdline").read():
                    return any("signalfd" in os.readlink(fd) for fd in os.scandir(f"/proc/{pid}/fd"))
            except OSError:
                pass
        return False

    wait_until(lambda: have_said("ready") and step_task_is_ready(), 40)
    run(weft, slurm, "scancel", "--signal=USR1", job)  # to steps only, as for sbatch --signal
    wait_until(lambda: have_said("warned"))
    run(weft, slurm, "scancel", "--signal=TERM", job)
    wait_until(lambda: have_said("saved"))
    assert have_said("warned")


def check_checkpoint_outlives_the_script(weft, slurm, tmp_path, nodes):
    """scancel ends a job as its time limit does: the script dies of SIGTERM, and Slurm then kills mpiexec."""
    log = tmp_path / f"log{nodes}"
    log.touch()
    (tmp_path / "logged").write_text(f"exec >>{log}\n{RANK}")
    job = run(weft, slurm, "sbatch", "--parsable", "-N", nodes, "-n", 2, "-o", "/dev/null", "--wrap",
              f"{weft.bin}/mpiexec --timeout 60 bash {tmp_path}/logged; true").stdout.strip()
    wait_until(lambda: log.read_text().count("ready") == 2, 40)
    # The second node hears of the end a second after mpiexec has died.
    late_daemon = int((Path(slurm.env["SLURM_CONF"]).parent / "node2.pid").read_text())
    os.kill(late_daemon, signal.SIGSTOP)
    try:
        run(weft, slurm, "scancel", job)
        time.sleep(1)
    finally:
        os.kill(late_daemon, signal.SIGCONT)
    wait_until(lambda: log.read_text().count("saved") == 2)


def check_secrets(weft, slurm, tmp_path):
    launched, record = weft.program("launched"), tmp_path / "packets"
    with running(*slurm[1].enter, sys.executable, "-c", SNIFFER, record, stdin=subprocess.PIPE) as sniffer:
        assert sniffer.stdout.readline() == "listening\n"
        done = run(weft, slurm, "salloc", "-Q", "-N", 2, "--ntasks-per-node=1", "env", "TOKEN=hunter2hunter2",
                   weft.bin / "mpiexec", "sh", "-c", "echo $WEFT_JOB_SECRET $TOKEN")
        secret, token = lines(done)[1].split()
        assert len(lines(run(weft, slurm, "srun", "--mpi=pmi2", "-N", 2, "-n", 4, launched))) == 4
        sniffer.communicate(timeout=30)
    packets = record.read_bytes()
    assert b"--relay" in packets and b"weft.secret1" in packets
    assert token == "hunter2hunter2" and token.encode() not in packets and secret.encode() not in packets
    assert b"secret=".hex().encode() not in packets


def check_node_ids(weft, slurm, tmp_path):
    flags = weft.run("/usr/bin/pkg-config", "--cflags", "--libs", "pmix").stdout.split()
    built = weft.run("/usr/bin/cc", "-shared", "-fPIC", "-xc", "-", "-Wl,--no-as-needed", *flags, "-o",
                     tmp_path / "pmix.so", input=RENAMING_PMIX)
    assert built.returncode == 0, built.stderr
    done = run(weft, slurm, "srun", "--mpi=pmix", "-N", 2, "-n", 4, weft.program("launched"),
               env={"WEFT_PMIX_LIBRARY": str(tmp_path / "pmix.so")})
    assert lines(done) == introductions(["node1", "node1", "node2", "node2"])
    assert [line for line in done.stderr.splitlines() if "asks about" in line] == ["0 asks about 0", "0 asks about 2"]


def check_heterogeneous_job(weft, slurm):
    allocate = ["salloc", "-Q", "-N", 1, "-n", 1, "-w", "node1", ":", "-N", 2, "--ntasks-per-node=2"]
    done = run(weft, slurm, *allocate, weft.bin / "mpiexec", weft.program("launched"))
    assert lines(done) == introductions(["node1", "node2", "node2", "node3", "node3"])


def check_spawn(weft, slurm):
    done = run(weft, slurm, "salloc", "-Q", "-N", 3, "--ntasks-per-node=1", weft.bin / "mpiexec", "-n", 1,
               weft.program("spawning"), "place")
    assert lines(done) == ["first node2 3", "first node3 3"]


def test_jobs_under_slurm(weft, slurm, tmp_path):
    """One test, since starting Slurm takes longer than all the checks."""
    check_resources(weft, slurm, tmp_path)
    check_heterogeneous_job(weft, slurm)
    check_spawn(weft, slurm)
    check_secrets(weft, slurm, tmp_path)
    check_node_ids(weft, slurm, tmp_path)
    check_signals(weft, slurm, tmp_path, nodes=2)
    check_signals(weft, slurm, tmp_path, nodes=1, flags="--launcher fork")
    check_one_node_is_as_the_script_left_it(weft, slurm, tmp_path)
    check_checkpoint_outlives_the_script(weft, slurm, tmp_path, nodes=2)
    check_checkpoint_outlives_the_script(weft, slurm, tmp_path, nodes=1)
