"""Debian's ScaLAPACK testers, which were built for MPICH."""
import re
import shutil

import pytest

SOLVERS = "lu dblu dtlu gblu llt pbllt ptllt inv qr brd hrd trd ls nep".split()
FOR_ANY_RANKS = [*(f"x{number}{solver}" for number in "sdcz" for solver in SOLVERS), "xcevc", "xzevc"]
# Their input files name grids of four, which these testers do not skip.
FOR_FOUR_RANKS = [*(f"x{number}{solver}" for number in "sdcz" for solver in ("sep", "gsep")),
                  *"xssyevr xdsyevr xcheevr xzheevr".split()]
JOBS = [(name, 2) for name in FOR_ANY_RANKS] + [(name, 4) for name in FOR_ANY_RANKS + FOR_FOUR_RANKS]
# Some testers read variables that they never set. With what lazy binding leaves on the stack, xsllt's ranks take
# different branches and hang, on MPICH too.
BIND_NOW = {"LD_BIND_NOW": "1"}


@pytest.fixture
def testers(pytestconfig, tmp_path):
    folder = pytestconfig.debian_libraries / "scalapack/mpich-tests"
    for data in folder.rglob("*.dat"):
        shutil.copy(data, tmp_path)
    return folder


@pytest.mark.parametrize("program, ranks", [
    pytest.param(name, ranks, marks=[pytest.mark.quick] * (name in ("xdlu", "xzqr"))) for name, ranks in JOBS])
def test_scalapack(run, testers, program, ranks):
    output = run(ranks, testers / program, env=BIND_NOW)
    passed = re.findall(r"(\d+) tests completed and passed", output)
    failed = re.findall(r"(\d+) tests completed and failed", output)
    if program.endswith("evr") and "VL or VU altered" in output:
        pytest.xfail("the tester compares a VU that it never set with itself, and the stack held a NaN")
    assert int(passed[0]) > 0 and failed == ["0"], output[-2000:]


@pytest.mark.parametrize("program", ["xssvd", "xdsvd"])
def test_singular_values(run, testers, program):
    output = run(4, testers / program)
    verdicts = re.findall(r"^ *(passed|failed) ", output.lower(), re.M)
    assert set(verdicts) == {"passed"} and "End of tests" in output, output[-2000:]


@pytest.mark.parametrize("ranks", [2, 4])
@pytest.mark.parametrize("program", [f"{number}pb{level}tst" for number in "sdcz" for level in "123"])
def test_pblas(run, testers, program, ranks):
    output = run(ranks, testers / "PBLAS" / program)
    totals = [tuple(map(int, row)) for row in re.findall(r"^ +\| +P\w+ +\d+ +(\d+) +(\d+) +\d+", output, re.M)]
    assert totals and all(passed > 0 and failed == 0 for passed, failed in totals), output[-2000:]
