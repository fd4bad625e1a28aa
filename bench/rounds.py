"""Runs the MPIs in turn, and compares only runs that were made under the same conditions.

A virtual machine's cores move between cache domains every few seconds, which shifts figures fourfold. So every
run carries the time of a cache line's trip between the cores, called the distance, and only runs at the same
distance are compared.
"""
import statistics
from collections.abc import Callable
from typing import NamedTuple

from peers import WEFT

FAR_BEHIND = 2  # a peer this many times slower than the best is not run again
PASSES_PER_ROUND = 3  # the extra ones make up for runs at another distance
WITHIN_NOISE = 1.1  # a ratio up to this does not count as behind


class Run(NamedTuple):
    figure: float
    before: float  # nanoseconds for the trip; 0 if it is not known
    after: float

    def is_at(self, distance: float) -> bool:
        return alike(self.before, distance) and alike(self.after, distance)


class Comparison(NamedTuple):
    figures: dict[str, float]  # medians; an MPI that failed has none
    distance: float
    is_fair: bool  # every MPI has a run at that distance

    @property
    def ratio(self) -> float | None:
        theirs = [figure for name, figure in self.figures.items() if name != WEFT]
        return self.figures[WEFT] / min(theirs) if theirs and WEFT in self.figures else None


Runs = dict[str, list[Run]]
# Runs these sizes, or all for None. What it does not return has failed.
Runner = Callable[[list[int] | None], dict[int, Run]]


def alike(a: float, b: float) -> bool:
    return a == b or max(a, b) < 2 * min(a, b)


def figures_at(runs: Runs, distance: float) -> dict[str, list[float]]:
    return {name: [run.figure for run in own if run.is_at(distance)] for name, own in runs.items()}


def choose_distance(runs: Runs, usual: float) -> float:
    """The one at which most MPIs have run; if there is a choice, the usual one, which keeps a curve smooth."""
    def merit(distance: float) -> tuple[int, bool, int]:
        counts = [len(figures) for figures in figures_at(runs, distance).values()]
        return sum(map(bool, counts)), alike(distance, usual), sum(counts)
    return max((run.after for own in runs.values() for run in own), key=merit)


def usual_distance(runs_by_size: dict[int, Runs]) -> float:
    return statistics.median_low([run.after for runs in runs_by_size.values() for own in runs.values() for run in own]
                                 or [0])


def wants_another(name: str, runs: Runs, usual: float, rounds: int) -> bool:
    kept = figures_at(runs, choose_distance(runs, usual))
    if name not in kept or len(kept[name]) >= rounds:
        return False
    if name == WEFT or not kept[name]:
        return True
    return min(kept[name]) <= FAR_BEHIND * min(statistics.median(own) for n, own in kept.items() if own and n != WEFT)


def conclude(runs: Runs, usual: float) -> Comparison:
    distance = choose_distance(runs, usual)
    kept = figures_at(runs, distance)
    return Comparison({name: statistics.median(kept[name] or [run.figure for run in own])
                       for name, own in runs.items()}, distance, all(kept.values()))


def compare(runners: dict[str, Runner], rounds: int) -> dict[int, Comparison]:
    """A comparison for each size. An MPI that fails at a size, in any round, is left out there."""
    runs_by_size: dict[int, Runs] = {}
    for name, runner in runners.items():
        for size, run in runner(None).items():
            runs_by_size.setdefault(size, {})[name] = [run]
    for _ in range(PASSES_PER_ROUND * rounds - 1):
        for name, runner in runners.items():
            usual = usual_distance(runs_by_size)
            due = sorted(size for size, runs in runs_by_size.items()
                         if runs and wants_another(name, runs, usual, rounds))
            done = runner(due) if due else {}
            for size in due:
                if size in done:
                    runs_by_size[size][name].append(done[size])
                else:
                    del runs_by_size[size][name]
    usual = usual_distance(runs_by_size)
    return {size: conclude(runs, usual) for size, runs in sorted(runs_by_size.items()) if runs}


def format_heading(names: list[str]) -> str:
    return "".join(f"{name:>11}" for name in names) + "   ratio  line/ns"


def format_figures(comparison: Comparison, names: list[str]) -> str:
    figures, ratio = comparison.figures, comparison.ratio
    return ("".join(f"{figures[name]:11.4g}" if name in figures else f"{'failed':>11}" for name in names)
            + (f"{ratio:8.2f}" if ratio else f"{'-':>8}") + (" " if comparison.is_fair else "?")
            + (f"{comparison.distance:8.0f}" if comparison.distance else f"{'-':>8}"))


def format_mean(ratios: list[float]) -> str:
    if not ratios:
        return "no ratio"
    return f"geometric mean {statistics.geometric_mean(ratios):.2f}, median {statistics.median(ratios):.2f}"
