#!/usr/bin/env python3
"""Prints the speed table: each row of yardstick/rows.txt on Weft and its peers, with Weft's ratio to the best.

Lower is better everywhere. The floor is the same job with no MPI. Keep the machine otherwise idle.
"""
import argparse
import re
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

import peers
import rounds

SOURCES = Path(__file__).resolve().parent / "yardstick"
LIMIT_SECONDS = 20
FLOORS = {"shm/latency/8/n2": "line", "tcp/latency/8/n2": "tcp"}
UNITS = {"startup": "ms", "memory": "MiB"}


class Row(NamedTuple):
    group: str
    kernel: str
    size: int
    ranks: int
    target: float  # Weft / best peer

    @property
    def name(self) -> str:
        return f"{self.group}/{self.kernel}/{self.size}/n{self.ranks}"


def read_rows() -> list[Row]:
    lines = (line.split() for line in (SOURCES / "rows.txt").read_text().splitlines() if line and line[0] != "#")
    return [Row(group, kernel, int(size), int(ranks), float(target)) for group, kernel, size, ranks, target in lines]


def time_floor(floor: Path, kind: str) -> float:
    return float(subprocess.check_output([floor, kind]).split()[1])


def run_row(mpi: peers.Mpi, program: Path, floor: Path, row: Row, _: list[int] | None) -> dict[int, rounds.Run]:
    before = time_floor(floor, "line")
    start = time.perf_counter()
    done = mpi.run(row.ranks, [str(program), row.kernel, str(row.size)], row.group == "tcp", LIMIT_SECONDS)
    elapsed_ms = (time.perf_counter() - start) * 1e3
    printed = re.search(r"^figure (\S+)", done.stdout, re.M)
    if done.returncode or not printed:
        return {}
    figure = elapsed_ms if row.kernel == "startup" else float(printed[1])
    return {row.size: rounds.Run(figure, before * 1e3, time_floor(floor, "line") * 1e3)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    peers.add_options(parser)
    parser.add_argument("only", nargs="*", help="beginnings of row names, such as shm or crowded/halo")
    args = parser.parse_args()
    rows = [row for row in read_rows() if not args.only or row.name.startswith(tuple(args.only))]
    if not rows:
        parser.error(f"no row's name begins with {' or '.join(args.only)}")
    if peers.is_oversubscribed(2):
        parser.error("the table needs two cores")
    mpis = peers.choose(args)
    cache = peers.results_folder(args) / "programs"
    programs = {name: mpi.build([SOURCES / "yardstick.c", SOURCES / "patterns.h"], cache) for name, mpi in mpis.items()}
    floor = cache / "floor"
    subprocess.run(["cc", "-O2", SOURCES / "floor.c", "-o", floor], check=True)

    missed, ratios = [], []
    print(f"{'row':32}{'unit':5}{rounds.format_heading(list(mpis))} target   floor")
    for row in rows:
        compared = rounds.compare({name: partial(run_row, mpi, programs[name], floor, row)
                                   for name, mpi in mpis.items()}, args.rounds)
        comparison = compared.get(row.size, rounds.Comparison({}, 0, True))
        if comparison.ratio:
            ratios.append(comparison.ratio)
        if not comparison.ratio or comparison.ratio > row.target:
            missed.append(row.name)
        print(f"{row.name:32}{UNITS.get(row.kernel, 'us'):5}{rounds.format_figures(comparison, list(mpis))}"
              f"{row.target:7.2f}" + (f"{time_floor(floor, FLOORS[row.name]):8.3g}" if row.name in FLOORS else ""),
              flush=True)
    print(f"{rounds.format_mean(ratios)}; {len(rows) - len(missed)} of {len(rows)} rows on target", *missed)
    return int(args.check and bool(missed))


if __name__ == "__main__":
    sys.exit(main())
