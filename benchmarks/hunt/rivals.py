"""Good designs from cone programs written afresh. The judge values them exactly before use.

An expression is an array whose last axis holds a constant and then one coefficient per variable.
"""

from typing import Any

import clarabel
import numpy as np
from scipy import sparse

_MAX_VARIABLES = 128


class Program:
    def __init__(self) -> None:
        self._basis = np.eye(_MAX_VARIABLES + 1)
        self._used = 1
        self._parts: list[tuple[Any, Any]] = []

    def constant(self, values: Any) -> Any:
        return np.multiply.outer(values, self._basis[0])

    def variables(self, count: int) -> Any:
        self._used += count
        return self._basis[self._used - count : self._used]

    def triangle(self, size: int) -> Any:
        lower = np.zeros((size, size, len(self._basis)))
        lower[np.tril_indices(size)] = self.variables(size * (size + 1) // 2)
        return lower

    def symmetric(self, size: int) -> Any:
        lower = self.triangle(size)
        return lower + lower.transpose(1, 0, 2)

    def nonnegative(self, expression: Any) -> None:
        rows = expression.reshape(-1, len(self._basis))
        self._parts.append((rows, clarabel.NonnegativeConeT(len(rows))))

    def zero(self, expression: Any) -> None:
        rows = expression.reshape(-1, len(self._basis))
        self._parts.append((rows, clarabel.ZeroConeT(len(rows))))

    def semidefinite(self, top: Any, side: Any = None, corner: Any = None) -> None:
        if side is not None:
            upper = np.concatenate([top, side], axis=1)
            top = np.concatenate([upper, np.concatenate([side.transpose(1, 0, 2), corner], axis=1)])
        row, column = np.tril_indices(len(top))
        packed = top[row, column] * np.where(row == column, 1, np.sqrt(2))[:, None]
        self._parts.append((packed, clarabel.PSDTriangleConeT(len(top))))

    def log_determinant(self, matrix: Any) -> Any:
        size = len(matrix)
        factor, logs = self.triangle(size), self.variables(size)
        self.semidefinite(matrix, factor, factor * np.eye(size)[:, :, None])
        for index in range(size):
            cone = np.array([logs[index], self._basis[0], factor[index, index]])
            self._parts.append((cone, clarabel.ExponentialConeT()))
        return logs.sum(axis=0)

    def minimise(self, goal: Any, wanted: Any) -> Any:
        rows = np.concatenate([part for part, _ in self._parts])[:, : self._used]
        settings = clarabel.DefaultSettings()
        settings.verbose, settings.max_threads = False, 1
        settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = 1e-12
        solver = clarabel.DefaultSolver(
            sparse.csc_matrix((self._used - 1,) * 2),
            goal[1 : self._used],
            sparse.csc_matrix(-rows[:, 1:]),
            rows[:, 0].copy(),
            [cone for _, cone in self._parts],
            settings,
        )
        return wanted[:, 1 : self._used] @ np.nan_to_num(solver.solve().x)


def information(rows: Any, amounts: Any) -> Any:
    return np.einsum("ia,ib,iv->abv", rows, rows, amounts, optimize=False)


def loss(program: Program, shape: str, matrix: Any, contrasts: Any) -> Any:
    """An expression to minimise, for a `shape` of criterion on whitened contrasts."""
    contrasts = contrasts / np.abs(contrasts).max()
    if shape == "determinant":
        part = program.symmetric(contrasts.shape[0])
        program.semidefinite(matrix - np.einsum("ia,ijv,jb->abv", contrasts, part, contrasts))
        return -program.log_determinant(part)
    level = program.variables(1)[0]
    if shape == "eigenvalue":
        program.semidefinite(matrix - np.multiply.outer(contrasts.T @ contrasts, level))
        return -level
    _, strengths, axes = np.linalg.svd(contrasts, full_matrices=False)
    frame = axes[strengths > 1e-9 * strengths[0]]
    spread, targets = program.symmetric(len(frame)), contrasts @ frame.T
    program.semidefinite(matrix, program.constant(frame.T), spread)
    variances = np.einsum("ia,abv,ib->iv", targets, spread, targets)
    program.nonnegative(level - (variances if shape == "largest" else variances.sum(axis=0)))
    return level
