#!/usr/bin/env python3
"""Runs `weft bench` on Weft and its peers, prints Weft's ratio to the best peer at each size, and draws the curves.

Figures are microseconds on the slowest rank. Keep the machine otherwise idle.
"""
import argparse
import json
import subprocess
import sys
from functools import partial
from pathlib import Path

import peers
import plot
import rounds

SOURCES = sorted((Path(__file__).resolve().parent / "program").glob("*.[ch]"))
PASSED_ON = ("min", "max", "steps", "sizes", "time", "buffer", "threads", "compute", "window")
FOR_TWO_RANKS = {"latency", "echo", "bandwidth", "two_way_bandwidth", "threads", "rma", "overlap_send",
                 "overlap_receive"}


def read_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    peers.add_options(parser)
    parser.add_argument("-n", "--ranks", type=peers.rank_counts, default=[2], help="rank counts, such as 2,3,8 (2)")
    parser.add_argument("--tcp", action="store_true", help="use TCP in place of shared memory")
    parser.add_argument("--limit", type=peers.positive, default=60, help="seconds after which a run has failed (60)")
    for name in PASSED_ON:
        parser.add_argument(f"--{name}", help="as for weft bench")
    parser.add_argument("names", nargs="*", default=["p2p", "threads", "coll", "rma", "io"],
                        help="benchmarks and groups, as for weft bench (all but nonblocking and overlap)")
    return parser.parse_intermixed_args()


def bench_options(args: argparse.Namespace, sizes: list[int] | None) -> list[str]:
    values = {name: getattr(args, name) for name in PASSED_ON}
    if sizes is not None:
        values["sizes"] = ",".join(map(str, sizes))
    return [f"--{name}={value}" for name, value in values.items() if value is not None]


def choose_benchmarks(program: Path, args: argparse.Namespace) -> dict[str, str]:
    """Names, with their groups. The program itself judges the names and the options."""
    done = subprocess.run([str(program), "--list", *bench_options(args, None), *args.names], stdout=subprocess.PIPE,
                          text=True)
    if done.returncode:
        sys.exit(done.returncode)
    known = [line.split()[:2] for line in done.stdout.splitlines()]
    return {name: group for wanted in args.names for name, group in known if wanted in (name, group, "all")}


def run_benchmark(name: str, mpi: peers.Mpi, program: Path, args: argparse.Namespace, benchmark: str, ranks: int,
                  sizes: list[int] | None) -> dict[int, rounds.Run]:
    output = program.with_suffix(".json")
    done = mpi.run(ranks, [str(program), benchmark, *bench_options(args, sizes), f"--json={output}",
                           f"--directory={program.parent}"], args.tcp, args.limit)
    if done.returncode:
        why = "ran out of time" if done.returncode == 124 else done.stderr.strip().partition("\n")[0]
        print(f"# {name} failed: {why}", flush=True)
        return {}
    return {figure["bytes"]: rounds.Run(figure["max_us"], *figure.get("line_ns", (0, 0)))
            for figure in json.loads(output.read_text())["benchmarks"][0]["figures"]}


def save(stem: Path, title: str, curve: dict[int, rounds.Comparison], names: list[str]) -> None:
    stem.with_suffix(".svg").write_text(plot.draw(title, curve, names))
    stem.with_suffix(".json").write_text(json.dumps([
        {"bytes": size, "us": point.figures, "ratio": point.ratio, "line_ns": point.distance, "fair": point.is_fair}
        for size, point in curve.items()], indent=1) + "\n")


def main() -> int:
    args = read_arguments()
    mpis = peers.choose(args)
    folder = peers.results_folder(args)
    programs = {name: mpi.build(SOURCES, folder / "programs") for name, mpi in mpis.items()}
    benchmarks = choose_benchmarks(programs[peers.WEFT], args)

    ratios: list[float] = []
    missed = []
    for ranks in args.ranks:
        for benchmark, group in benchmarks.items():
            if ranks != min(args.ranks) and {benchmark, group} & FOR_TWO_RANKS:
                continue
            title = f"{benchmark} on {ranks} ranks" + " over TCP" * args.tcp
            print(f"\n# {title}\n{'bytes':>11}{rounds.format_heading(list(mpis))}", flush=True)
            curve = rounds.compare({name: partial(run_benchmark, name, mpi, programs[name], args, benchmark, ranks)
                                    for name, mpi in mpis.items()}, args.rounds)
            behind = [size for size, point in curve.items()
                      if peers.WEFT not in point.figures or (point.ratio or 0) > rounds.WITHIN_NOISE]
            for size, point in curve.items():
                print(f"{size:11}{rounds.format_figures(point, list(mpis))}" + "  behind" * (size in behind))
            ratios += [point.ratio for point in curve.values() if point.ratio]
            if behind or not curve:
                missed.append(f"{title}: {' '.join(map(str, behind)) or 'no figures'}")
            if curve:
                save(folder / (f"{benchmark}-n{ranks}" + "-tcp" * args.tcp), title, curve, list(mpis))
    print(f"\n{rounds.format_mean(ratios)} over {len(ratios)} sizes; the curves are in {folder}")
    if missed:
        print(f"More than {rounds.WITHIN_NOISE - 1:.0%} behind the best peer, or failed:", *missed, sep="\n  ")
    return int(args.check and bool(missed))


if __name__ == "__main__":
    sys.exit(main())
