"""Whichever request for memory or for a descriptor fails, a job gives right results or an error in words.

Each test makes a seeded sample of the requests fail, one run for each. `--failures N` sets the size of the sample, and
`--failures 0` takes them all.
"""
import random
import re

import pytest

RANKS = 3
CAUSE = re.compile(r"memory|MPI_ERR_NO_MEM|Too many open files")
FAULT = re.compile(r"WRONG|terminate|SIG[A-Z]+|signal|[Aa]ssertion|timeout|time limit|deadlock")


def run(weft, folder, transports, victim, failure, handler):
    """`failure` is RESOURCE N HOW, for rank `victim` alone."""
    words = []
    for rank in range(RANKS):
        resource, number, how = failure
        words += [":", "-n", 1, weft.program("exhausted"), resource, number if rank == victim else 0, how, handler]
    return weft.mpiexec("--timeout", 30, *words[1:], cwd=folder,
                        env={"WEFT_TRANSPORTS": transports, "WEFT_IFACES": "lo"})


def is_sound(done):
    output = done.stdout + done.stderr
    if FAULT.search(output):
        return False
    return done.stdout.count("done") == RANKS if done.returncode == 0 else bool(CAUSE.search(output))


@pytest.mark.parametrize("transports", ["shm", "tcp"])
@pytest.mark.parametrize("resource", ["memory", "descriptors"])
def test_each_request_can_fail(weft, unsanitized, request, tmp_path, transports, resource):
    unharmed = run(weft, tmp_path, transports, 0, (resource, 0, "once"), "fatal")
    assert unharmed.returncode == 0 and is_sound(unharmed), unharmed.stdout + unharmed.stderr
    most = max(map(int, re.findall(r"done (\d+)", unharmed.stdout)))
    cases = [(victim, (resource, number, how), handler) for number in range(1, most + 1) for victim in (0, RANKS - 1)
             for how, handler in (("once", "return"), ("onward", "return"), ("onward", "fatal"))]
    wanted = request.config.getoption("--failures") or len(cases)
    faults, errors = [], 0
    for case in sorted(random.Random(1).sample(cases, min(wanted, len(cases)))):
        done = run(weft, tmp_path, transports, *case)
        errors += done.returncode != 0
        if not is_sound(done):
            faults.append(f"{case}: status {done.returncode}\n{done.stdout}{done.stderr}")
    assert not faults, "\n".join(faults)
    assert errors > 0
