"""Time another program in a process of its own."""

import queue
import shutil
import subprocess
import sys
import tempfile
import threading
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.solvers import measure
from benchmarks.workloads import Matrix

TOLERANCE = 1e-6
# The direct model's constraint matrix has rows × columns² entries, and cvxpy copies it many times.
_CONE_ENTRIES = 1.2 * 10**8
_SCRIPTS = Path(__file__).parents[1] / "peers"
JULIA, REX, CONE = "MinimumVolumeEllipsoids.jl", "od_REX", "cvxpy + SCS"


@dataclass(frozen=True)
class PeerRun:
    seconds: float
    warm_up: float
    calls: int
    """With none finished, `seconds` is when it was stopped."""
    efficiency: float = 1.0

    def __str__(self) -> str:
        short = f" (gap {1 - self.efficiency:.0e})" * (self.efficiency < 1 - TOLERANCE)
        return f"{'over ' * (self.calls == 0)}{self.seconds:.3g}{short}"


def installed() -> dict[str, list[str]]:
    scripted = {
        JULIA: ("julia", "using MinimumVolumeEllipsoids", "minvol.jl"),
        REX: ("Rscript", "library(OptimalDesign)", "rex.R"),
    }
    return {
        name: [program, str(_SCRIPTS / script)]
        for name, (program, probe, script) in scripted.items()
        if shutil.which(program)
        and subprocess.run([program, "-e", probe], capture_output=True).returncode == 0
    } | {CONE: [sys.executable, "-m", "benchmarks.peers.direct_cone"]}


def can_solve(name: str, rows: Matrix, criterion: str) -> bool:
    is_too_large = name == CONE and rows.size * rows.shape[1] > _CONE_ENTRIES
    return not is_too_large and (name != JULIA or criterion == "D")


def calls_after(first_seconds: float) -> int:
    return 7 if first_seconds < 1 else 2


def timed(command: list[str], rows: Matrix, criterion: str, cap: float) -> PeerRun:
    """The best of its calls. It is stopped if the first takes longer than `cap`."""
    lines: queue.Queue[float] = queue.Queue()
    seconds, weights = [], []
    with tempfile.TemporaryDirectory() as folder:
        rows_file, weights_file = Path(folder, "rows"), Path(folder, "weights")
        rows.tofile(rows_file)
        arguments = map(str, [rows_file, rows.shape[1], criterion, 3 * cap + 60, weights_file])
        with subprocess.Popen(
            [*command, *arguments], stdout=subprocess.PIPE, stdin=subprocess.PIPE
        ) as peer:
            reader = threading.Thread(
                target=lambda: [lines.put(float(each)) for each in peer.stdout]
            )
            reader.start()
            try:
                warm_up = lines.get(timeout=300)
                while not seconds or len(seconds) < calls_after(seconds[0]):
                    peer.stdin.write(b"\n")
                    peer.stdin.flush()
                    seconds.append(lines.get(timeout=3 * cap if seconds else cap))
                    weights.append(np.fromfile(weights_file))
            except queue.Empty:
                if peer.poll() is not None:
                    raise SystemExit(f"{command[-1]} failed") from None
            finally:
                peer.kill()
                reader.join()
    if not seconds:
        return PeerRun(cap, warm_up, 0)
    efficiency = measure.rechecked_efficiency(rows, weights[np.argmin(seconds)], criterion)
    return PeerRun(min(seconds), warm_up, len(seconds), efficiency)
