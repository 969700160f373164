"""D and A on the ten workloads, beside OptimalDesign's od_REX and cvxpy + SCS."""

import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

import designlab as dl
from benchmarks.solvers import measure
from benchmarks.workloads import WORKLOADS, Matrix

TOLERANCE = 1e-6
# The direct model's constraint matrix has rows × columns² entries, and cvxpy copies it many times.
_CONE_ENTRIES = 1.2 * 10**8
_PEERS = Path(__file__).parents[1] / "peers"


@dataclass(frozen=True)
class PeerRun:
    seconds: float
    is_capped: bool
    efficiency: float | None = None

    def __str__(self) -> str:
        if self.is_capped:
            return f"over {self.seconds:.3g}"
        is_short = self.efficiency is not None and self.efficiency < 1 - TOLERANCE
        return f"{self.seconds:.3g}" + (f" (gap {1 - self.efficiency:.0e})" if is_short else "")


def _run_peer(command: list[str], rows: Matrix, criterion: str, cap: float) -> PeerRun:
    with tempfile.TemporaryDirectory() as folder:
        rows_file, weights_file = Path(folder, "rows"), Path(folder, "weights")
        rows.tofile(rows_file)
        arguments = [rows_file, rows.shape[1], criterion, 2 * cap, weights_file]
        with subprocess.Popen([*command, *map(str, arguments)], stdout=subprocess.PIPE) as peer:
            peer.stdout.readline()
            try:
                peer.wait(cap + 0.5)
            except subprocess.TimeoutExpired:
                peer.kill()
                return PeerRun(cap, is_capped=True)
            seconds = float(peer.stdout.read())
        weights = np.fromfile(weights_file)
    return PeerRun(seconds, False, measure.rechecked_efficiency(rows, weights, criterion))


def _rex_command() -> list[str] | None:
    probe = ["Rscript", "-e", "library(OptimalDesign)"]
    if shutil.which("Rscript") and subprocess.run(probe, capture_output=True).returncode == 0:
        return ["Rscript", str(_PEERS / "rex.R")]
    return None


def _draw(points: dict[str, list[tuple[int, float]]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6.4, 4), layout="constrained")
    axes = figure.subplots()
    for (label, pairs), marker in zip(points.items(), "osD^", strict=True):
        if pairs:
            axes.loglog(*zip(*pairs, strict=True), marker, label=label, alpha=0.7)
    axes.set(xlabel="candidates × columns", ylabel="seconds to efficiency 1 − 10⁻⁶, D and A")
    axes.grid(alpha=0.3)
    figure.legend(loc="outside upper center", ncols=4, fontsize="small", frameon=False)
    figure.savefig(path, dpi=110)


def run(cap: float, plot: Path | None) -> None:
    rex, cone = _rex_command(), [sys.executable, "-m", "benchmarks.peers.direct_cone"]
    ratios: dict[str, list[float]] = {"D": [], "A": []}
    points: dict[str, list[tuple[int, float]]] = {
        label: [] for label in ("designlab", "od_REX", "cvxpy + SCS", "od_REX, stopped unfinished")
    }
    columns = ("Workload", "", "designlab, s", "Gap", "od_REX, s", "cvxpy + SCS, s", "Ratio")
    measure.print_header("Against the peers", *columns, "Scans' time", "Full scans", "Peak MB")
    for name, build in WORKLOADS.items():
        rows = build()
        for criterion, found in ratios.items():
            solve = partial(dl.optimal_design, rows, criterion, tol=TOLERANCE)
            scan = measure.scan_seconds(rows)
            seconds, design = measure.timed(solve)
            efficiency = measure.rechecked_efficiency(rows, design.weights, criterion)
            if efficiency < 1 - TOLERANCE:
                raise SystemExit(f"{name}, {criterion}: the recheck gives only {efficiency}")
            by_rex = _run_peer(rex, rows, criterion, cap) if rex else None
            # A peer that is already slower than the other cannot change the ratio.
            by_cone, limit = None, min(cap, by_rex.seconds) if by_rex else cap
            if rows.size * rows.shape[1] <= _CONE_ENTRIES:
                by_cone = _run_peer(cone, rows, criterion, limit)
            runs = [run for run in (by_rex, by_cone) if run]
            fastest = min(runs, key=lambda run: (run.seconds, run.is_capped), default=None)
            ratio = "no peer"
            if fastest:
                found.append(fastest.seconds / seconds)
                ratio = f"{'at least ' * fastest.is_capped}{found[-1]:.0f}"
            measure.print_row(
                *(name, criterion, f"{seconds:.3g}", f"{1 - efficiency:.0e}"),
                *(by_rex or "not installed", by_cone or "too large", ratio),
                *(f"{seconds / scan:.1f}", design.scans, f"{measure.peak_bytes(solve) / 1e6:.0f}"),
            )
            points["designlab"].append((rows.size, seconds))
            if by_rex:
                label = "od_REX" + ", stopped unfinished" * by_rex.is_capped
                points[label].append((rows.size, by_rex.seconds))
            if by_cone and not by_cone.is_capped:
                points["cvxpy + SCS"].append((rows.size, by_cone.seconds))
    for criterion, found in ratios.items():
        mean = measure.geometric_mean(found)
        print(f"\n{criterion}: geometric mean {mean:.0f}×, worst {min(found):.0f}×")

    rows = WORKLOADS["gauss-1e4x20"]()
    seconds = measure.timed(partial(dl.optimal_design, rows, "G"))[0]
    direct = _run_peer(cone, rows, "D", cap)
    print(f"\nG on gauss-1e4x20: {seconds:.3g} s; cvxpy + SCS {direct} s", end="")
    print(f", {'at least ' * direct.is_capped}{direct.seconds / seconds:.0f}×")
    if plot:
        _draw(points, plot)
