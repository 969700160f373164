"""Time this checkout beside other ones, taking turns.

git worktree add /tmp/release e554f4a && python -m benchmarks.beside /tmp/release
"""

import argparse
import multiprocessing
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import lru_cache
from pathlib import Path

from benchmarks.beside_cases import SECTIONS, Call
from benchmarks.solvers import measure

_TURNS = 6
_PATIENCE_SECONDS = 10


def _use(checkout: Path) -> None:
    sys.path.insert(0, str(checkout))
    import designlab

    assert Path(designlab.__file__).is_relative_to(checkout), f"no designlab in {checkout}"


@lru_cache(maxsize=1)
def _prepared(section: str, name: str) -> Call:
    return SECTIONS[section][name]()


def _turn(section: str, name: str) -> tuple[float, float]:
    """The seconds of one call, and the value reached."""
    call, started = _prepared(section, name), time.perf_counter()
    value = call()
    return time.perf_counter() - started, value


def _best_turns(workers: list[ProcessPoolExecutor], *case: str) -> list[tuple[float, float]]:
    """Each has as many turns, and goes first in its turn: what ran just before leaves its mark."""
    turns, started = [[] for _ in workers], time.perf_counter()
    for turn in range(_TURNS):
        for at in ((turn + step) % len(workers) for step in range(len(workers))):
            turns[at].append(workers[at].submit(_turn, *case).result())
        elapsed = time.perf_counter() - started
        if elapsed > _PATIENCE_SECONDS * (1 if turn else 6):
            break
    return [min(each) for each in turns]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkouts", nargs="+", type=Path)
    parser.add_argument("--section", choices=SECTIONS)
    arguments = parser.parse_args()
    spawn = multiprocessing.get_context("spawn")
    workers = [
        ProcessPoolExecutor(1, spawn, _use, (path.resolve(),))
        for path in (Path(__file__).parents[1], *arguments.checkouts)
    ]
    for section in [arguments.section] if arguments.section else SECTIONS:
        others = (f"Times faster than {path.name} (its value)" for path in arguments.checkouts)
        measure.print_header(section, "Workload", "Seconds (value)", *others)
        ratios = []
        for name in SECTIONS[section]:
            (own, value), *rest = _best_turns(workers, section, name)
            ratios.append([seconds / own for seconds, _ in rest])
            cells = (f"{seconds / own:.2f} ({theirs:.6g})" for seconds, theirs in rest)
            measure.print_row(name, f"{own:.3g} ({value:.6g})", *cells)
        means = (f"{measure.geometric_mean(each):.2f}" for each in zip(*ratios, strict=True))
        measure.print_row("Geometric mean", "", *means)


if __name__ == "__main__":
    main()
