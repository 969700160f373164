"""D and A beside the peers that are installed."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

import designlab as dl
from benchmarks.solvers import measure, peers
from benchmarks.workloads import UNTUNED, WORKLOADS, Matrix, gaussian

_SOLVERS = ("compiled", "auto")
# A peer may take this many times as long as the fastest so far, and at least the seconds.
_GRACE, _LEAST_SECONDS = 1.5, 2.0

Points = dict[str, list[tuple[int, float]]]


def _draw(points: Points, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6.4, 4), layout="constrained")
    axes = figure.subplots()
    for (label, pairs), marker in zip(points.items(), "osD^v", strict=False):
        axes.loglog(*zip(*pairs, strict=True), marker, label=label, alpha=0.7)
    axes.set(xlabel="candidates × columns", ylabel="seconds to efficiency 1 − 10⁻⁶, D and A")
    axes.grid(alpha=0.3)
    figure.legend(loc="outside upper center", ncols=3, fontsize="small", frameon=False)
    figure.savefig(path, dpi=110)


def _own_seconds(rows: Matrix, criterion: str, solver: str, calls: int) -> float:
    solve = partial(dl.optimal_design, criterion=criterion, tol=peers.TOLERANCE, solver=solver)
    # Python, too, adapts its code over the first few calls.
    for _ in range(10):
        solve(gaussian(200, 4))
    seconds, design = measure.timed(partial(solve, rows), calls, budget=float("inf"))
    efficiency = measure.rechecked_efficiency(rows, design.weights, criterion)
    if efficiency < 1 - peers.TOLERANCE:
        raise SystemExit(f"{rows.shape}, {criterion}, {solver}: the recheck gives {efficiency}")
    return seconds


def _race(title: str, workloads: dict[str, Callable[[], Matrix]], cap: float) -> Points:
    commands, points = peers.installed(), defaultdict(list)
    ratios, warm_ups = defaultdict(list), {}
    columns = [f"{name}, s" for name in (*_SOLVERS, *commands)]
    columns += [*(f"Ratio, {name}" for name in _SOLVERS), "Scans' time, compiled"]
    measure.print_header(title, "Workload", "", *columns)
    for name, build in workloads.items():
        rows = build()
        for criterion in "DA":
            runs, limit = {}, cap
            for peer in (each for each in commands if peers.can_solve(each, rows, criterion)):
                runs[peer] = run = peers.timed(commands[peer], rows, criterion, limit)
                limit = min(limit, max(_GRACE * run.seconds, _LEAST_SECONDS))
                warm_ups[peer] = run.warm_up
                points[peer] += [(rows.size, run.seconds)] * (run.calls > 0)
            if not runs:
                continue
            best = min(runs.values(), key=lambda run: (run.seconds, -run.calls))
            own = {each: _own_seconds(rows, criterion, each, best.calls or 1) for each in _SOLVERS}
            for solver, seconds in own.items():
                ratios[criterion, solver].append(best.seconds / seconds)
                points[f"designlab, {solver}"].append((rows.size, seconds))
            measure.print_row(
                *(name, criterion, *(f"{seconds:.2g}" for seconds in own.values())),
                *(runs.get(peer, "") for peer in commands),
                *(
                    f"{'over ' * (best.calls == 0)}{best.seconds / each:,.1f}"
                    for each in own.values()
                ),
                f"{own['compiled'] / measure.scan_seconds(rows):.1f}",
            )
    print()
    for (criterion, solver), found in ratios.items():
        mean = measure.geometric_mean(found)
        print(f"{criterion}, {solver}: geometric mean {mean:.0f}×, worst {min(found):.1f}×")
    print("Warm-ups:", "; ".join(f"{peer} {seconds:.2g} s" for peer, seconds in warm_ups.items()))
    return {label: pairs for label, pairs in sorted(points.items()) if pairs}


def run(cap: float, plot: Path | None) -> None:
    points = _race("Against the peers", WORKLOADS, cap)
    if plot:
        _draw(points, plot)


def run_untuned(cap: float) -> None:
    _race("On workloads not used for tuning", UNTUNED, cap)
