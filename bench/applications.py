#!/usr/bin/env python3
"""Times prebuilt applications on Weft and on the peers that share MPICH's binary interface.

Figures are seconds by each program's own clock, so without start-up. `make test-clients` installs the programs.
Keep the machine otherwise idle.
"""
import argparse
import math
import os
import re
import sys
import sysconfig
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from string import Template

import peers
import rounds

INPUTS = Path(__file__).resolve().parent / "inputs"
LU_TESTER = Path("/usr/lib") / sysconfig.get_config_var("MULTIARCH") / "scalapack/mpich-tests/xdlu"
DEBIAN_NAMES = {"libmpich.so.12": "libmpi.so.12", "libmpichfort.so.12": "libmpifort.so.12"}

# Runs a command on some ranks, and returns what it printed; nothing if it failed.
Launch = Callable[[list[str]], str]


def time_lu(launch: Launch, ranks: int) -> float | None:
    rows = max(side for side in range(1, math.isqrt(ranks) + 1) if ranks % side == 0)
    Path("LU.dat").write_text(Template((INPUTS / "LU.dat").read_text()).substitute(rows=rows, columns=ranks // rows))
    output = launch([str(LU_TESTER)])
    # The rate has more digits than the time.
    passed = re.findall(r"^WALL +(\d+) .* (\S+) PASSED", output, re.M)
    seconds = sum(2 / 3 * int(order)**3 / 1e6 / float(mflops) for order, mflops in passed)
    return seconds if passed and " 0 tests completed and failed" in output else None


def time_nwchem(launch: Launch, _: int) -> float | None:
    for stale in Path().glob("water.*"):
        stale.unlink()
    found = re.search(r"Total SCF energy.*Total times .*wall: +([\d.]+)s",
                      launch(["nwchem.mpich", str(INPUTS / "water.nw")]), re.S)
    return float(found[1]) if found else None


def time_petsc(launch: Launch, _: int) -> float | None:
    found = re.search(r"^seconds (\S+)",
                      launch([str(peers.PEERS_AT / "libraries/bin/python"), str(INPUTS / "poisson.py")]), re.M)
    return float(found[1]) if found else None


APPLICATIONS = {"lu": time_lu, "nwchem": time_nwchem, "petsc": time_petsc}


def loader_settings(name: str, mpi: peers.Mpi, application: str) -> list[str]:
    """Weft's launcher puts its library in MPICH's place by itself; a peer's has to be put there."""
    folder = mpi.prefix / "lib"
    if not (folder / "libmpi.so.12").exists():
        return []
    if application == "petsc":
        # PETSc imports extensions that it never calls and that only MPICH has.
        libraries = [folder / "libmpi.so.12", folder / "libmpifort.so.12", peers.PEERS_AT / "mpich/lib/libmpi.so.12"]
        return [f"LD_PRELOAD={':'.join(map(str, libraries))}"]
    links = Path(name).resolve()
    if not links.exists():
        links.mkdir()
        for wanted, library in DEBIAN_NAMES.items():
            (links / wanted).symlink_to(folder / library)
    return [f"LD_LIBRARY_PATH={links}:{folder}"]


def run_once(name: str, mpi: peers.Mpi, application: str, ranks: int, limit: int,
             _: list[int] | None) -> dict[int, rounds.Run]:
    def launch(command: list[str]) -> str:
        settings = ["OMP_NUM_THREADS=1", "OPENBLAS_NUM_THREADS=1", *loader_settings(name, mpi, application)]
        done = mpi.run(ranks, ["env", *settings, *command], False, limit)
        return "" if done.returncode else done.stdout

    seconds = APPLICATIONS[application](launch, ranks)
    return {} if seconds is None else {ranks: rounds.Run(seconds, 0, 0)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    peers.add_options(parser)
    parser.add_argument("-n", "--ranks", type=peers.rank_counts, default=[2, 8], help="rank counts (2,8)")
    parser.add_argument("--limit", type=peers.positive, default=30, help="seconds after which a run has failed (30)")
    parser.add_argument("names", nargs="*", default=list(APPLICATIONS), help=f"some of {', '.join(APPLICATIONS)}")
    args = parser.parse_intermixed_args()
    if unknown := set(args.names) - set(APPLICATIONS):
        parser.error(f"there is no application {min(unknown)}; choose from {', '.join(APPLICATIONS)}")
    mpis = {name: mpi for name, mpi in peers.choose(args).items()
            if name not in peers.PEERS or (mpi.prefix / "lib/libmpi.so.12").exists()}

    is_behind = False
    print(f"{'seconds':12}{rounds.format_heading(list(mpis))}")
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for application in args.names:
            for ranks in args.ranks:
                compared = rounds.compare({name: partial(run_once, name, mpi, application, ranks, args.limit)
                                           for name, mpi in mpis.items()}, args.rounds)
                comparison = compared.get(ranks, rounds.Comparison({}, 0, True))
                is_behind |= not comparison.ratio or comparison.ratio > rounds.WITHIN_NOISE
                print(f"{f'{application}/n{ranks}':12}{rounds.format_figures(comparison, list(mpis))}", flush=True)
    return int(args.check and is_behind)


if __name__ == "__main__":
    sys.exit(main())
