"""First-order steps for E, which cost the support times r² where Newton's cost its cube.

They are those of the primal-dual hybrid gradient method, reflected and anchored as by Halpern, for
the least Σw with Σ w bbᵀ >= CᵀC. The multiplier of that constraint is the witness squared.
"""

import numpy as np

from designlab.checks import Floats
from designlab.clock import Clock
from designlab.constraints.levelling import on_simplex
from designlab.linalg import squared_norms
from designlab.ties import handicaps

_STEPS = 25


def _scores(columns: Floats, matrix: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->j", matrix @ columns, columns))


def _stiffness(columns: Floats) -> float:
    """The squared norm of the map from x to Σ x uuᵀ less its trace, by power iteration."""
    rank, size = columns.shape
    amounts = handicaps(size) - 0.5
    for _ in range(8):
        matrix = (columns * (amounts / np.linalg.norm(amounts))) @ columns.T
        amounts = _scores(columns, matrix - matrix.trace() / rank * np.eye(rank))
    # The iteration falls short, and steps that are too long diverge.
    return 1.25 * float(np.linalg.norm(amounts))


def improve_by_splitting(
    rows: Floats, shape: Floats, weights: Floats, witness: Floats, pace: float | None, clock: Clock
) -> tuple[Floats, Floats, float]:
    """Better weights and witness for CᵀC = `shape`, and the next `pace`, the multiplier's step."""
    sizes = squared_norms(rows)
    columns = np.ascontiguousarray(rows.T / np.sqrt(sizes))
    stiffness = _stiffness(columns)
    amounts = first_amounts = weights * sizes
    dual = first_dual = witness.T @ witness
    pace = pace or float(np.linalg.norm(dual) / np.linalg.norm(amounts))
    for step in range(_STEPS):
        gains = (_scores(columns, dual) - 1 / sizes) / (pace * stiffness)
        # The trace is far stiffer than any other direction, and would dictate tiny steps.
        moved = on_simplex(
            amounts + gains, np.ones(len(rows)), amounts.sum(), len(shape) * stiffness
        )
        reflected = 2 * moved - amounts
        values, axes = np.linalg.eigh(dual + pace * (shape - (columns * reflected) @ columns.T))
        witness = (axes * np.sqrt(values.clip(0))).T
        moved_dual, anchoring = witness.T @ witness, 1 / (step + 2)
        amounts = (1 - anchoring) * reflected + anchoring * first_amounts
        dual = (1 - anchoring) * (2 * moved_dual - dual) + anchoring * first_dual
        if clock.expired:
            break
    balance = np.linalg.norm(moved_dual - first_dual) / np.linalg.norm(moved - first_amounts)
    return moved / sizes, witness, float(np.sqrt(0.6 * pace * balance / np.sqrt(stiffness)))
