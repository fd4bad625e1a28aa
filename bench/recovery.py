#!/usr/bin/env python3
"""Times the way from a rank's death to a working shrunk communicator, beside Open MPI.

Keep the machine otherwise idle.
"""
import argparse
import itertools
import re
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import peers
import rounds

TIMER = Path(__file__).resolve().parent / "recovery_timer.c"
TARGET = 0.5


def run_once(mpi: peers.Mpi, program: Path, ranks: int, tcp: bool, victims: Iterator[int],
             _: list[int] | None) -> dict[int, rounds.Run]:
    with tempfile.NamedTemporaryFile() as clock:
        clock.truncate(8)
        done = mpi._replace(flags=(*mpi.flags, "--with-ft", "ulfm")).run(
            ranks, [str(program), clock.name, str(next(victims))], tcp, 20)
    found = re.search(r"^recovered after (\S+)", done.stdout, re.M)
    return {ranks: rounds.Run(float(found[1]), 0, 0)} if found else {}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    peers.add_options(parser)
    parser.add_argument("-n", "--ranks", type=peers.rank_counts, default=[8], help="rank counts (8)")
    parser.set_defaults(peers="openmpi", rounds=8)
    args = parser.parse_args()
    mpis = peers.choose(args)
    programs = {name: mpi.build([TIMER], peers.results_folder(args)) for name, mpi in mpis.items()}

    misses = False
    print(f"{'us':12}{rounds.format_heading(list(mpis))}")
    for transport, ranks in itertools.product(("shm", "tcp"), args.ranks):
        runners: dict[str, rounds.Runner] = {
            name: partial(run_once, mpi, programs[name], ranks, transport == "tcp", itertools.cycle(range(ranks)))
            for name, mpi in mpis.items()}
        comparison = rounds.compare(runners, args.rounds).get(ranks, rounds.Comparison({}, 0, True))
        misses |= not comparison.ratio or comparison.ratio > TARGET
        print(f"{f'{transport}/n{ranks}':12}{rounds.format_figures(comparison, list(mpis))}", flush=True)
    return int(args.check and misses)


if __name__ == "__main__":
    sys.exit(main())
