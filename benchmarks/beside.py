"""Time this checkout beside other ones, taking turns, on the weights and whole-run workloads.

git worktree add /tmp/release e554f4a && python -m benchmarks.beside /tmp/release
"""

import argparse
import multiprocessing
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path

from benchmarks.exact_problems import CATALYST, RACES
from benchmarks.solvers import measure
from benchmarks.workloads import WORKLOADS

_EXACT = RACES | {"catalyst": CATALYST}
_SECTIONS = {
    "weights": [(name, criterion) for name in WORKLOADS for criterion in "DA"],
    "runs": [(name, "D") for name in _EXACT] + [("quad4-3", "I"), ("quad3-3", "G")],
}
_TURNS = 6


def _use(checkout: Path) -> None:
    sys.path.insert(0, str(checkout))
    import designlab

    assert Path(designlab.__file__).is_relative_to(checkout), f"no designlab in {checkout}"


@cache
def _rows(section: str, name: str):
    return WORKLOADS[name]() if section == "weights" else _EXACT[name].features()


def _turn(section: str, name: str, criterion: str) -> tuple[float, float]:
    """The fastest of the calls that fit into a quarter of a second, and the value reached."""
    import designlab as dl

    rows, seconds = _rows(section, name), []
    while sum(seconds) < 0.25:
        started = time.perf_counter()
        if section == "weights":
            design = dl.optimal_design(rows, criterion)
        else:
            design = dl.exact_design(rows, _EXACT[name].n_runs, criterion)
        seconds.append(time.perf_counter() - started)
    return min(seconds), design.value


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkouts", nargs="+", type=Path)
    parser.add_argument("--section", choices=_SECTIONS)
    arguments = parser.parse_args()
    spawn = multiprocessing.get_context("spawn")
    workers = [
        ProcessPoolExecutor(1, spawn, _use, (path.resolve(),))
        for path in (Path(__file__).parents[1], *arguments.checkouts)
    ]
    for section in [arguments.section] if arguments.section else _SECTIONS:
        others = (f"Time / {path.name}'s (its value)" for path in arguments.checkouts)
        measure.print_header(section, "Workload", "", "Seconds (value)", *others)
        ratios = []
        for case in _SECTIONS[section]:
            # Each goes first in its turn, since what ran just before leaves its mark.
            order = [
                (turn + at) % len(workers) for turn in range(_TURNS) for at in range(len(workers))
            ]
            turns = [(at, *workers[at].submit(_turn, section, *case).result()) for at in order]
            (own, value), *rest = (
                min(turn[1:] for turn in turns if turn[0] == at) for at in range(len(workers))
            )
            ratios.append([own / seconds for seconds, _ in rest])
            cells = (f"{own / seconds:.2f} ({theirs:.6g})" for seconds, theirs in rest)
            measure.print_row(*case, f"{own:.3g} ({value:.6g})", *cells)
        means = (f"{measure.geometric_mean(each):.2f}" for each in zip(*ratios, strict=True))
        measure.print_row("Geometric mean", "", "", *means)


if __name__ == "__main__":
    main()
