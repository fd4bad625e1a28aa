"""A job that tolerates faults outlives a guest that is switched off."""
import subprocess

from conftest import ROOT, Lab

# The ranks print a line each once they work together. A guest's kernel then stops without a word to the others.
SCRIPT = """
mpiexec --timeout 200 --with-ft ulfm -hosts node0,node1,node2 -ppn 2 ./deaths work 4 | {
    for rank in 0 1 2 3 4 5; do read -r line; done
    ssh -n node1 'echo o > /proc/sysrq-trigger' >/dev/null 2>&1 &
    cat
}"""


def test_the_others_finish(folder):
    subprocess.run([folder / "bin/mpicc", ROOT / "tests/tools/programs/deaths.c", "-o", folder / "deaths"],
                   check=True, timeout=120)
    lab = Lab(folder, "lost")
    try:
        job = lab.run("bash", "-o", "pipefail", "-c", SCRIPT, TRANSPORTS="shm,verbs", NODE_TIMEOUT=15)
    finally:
        lab.control("down")
    assert (job.status, job.output) == (0, "left: 0 1 4 5\n"), job.errors
    assert job.errors.count("The job goes on without ranks 2-3.") == 1, job.errors
