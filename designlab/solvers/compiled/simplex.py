"""Elfving's linear program on a few rows, by the simplex method. Any basis is feasible."""

import numpy as np

from designlab.checks import Floats, Indices
from designlab.solvers.regular.dense import dot, outer

_TIE = 1 + 1e-9


def _exchange(tableau: Floats, row: int, place: int) -> None:
    """Each row of the tableau holds a vector's coefficients. Make `row` the basis at `place`."""
    pivot = tableau[row].copy()
    for other in range(len(tableau)):
        share = tableau[other, place] / pivot[place]
        for column in range(len(pivot)):
            tableau[other, column] -= share * pivot[column]
        tableau[other, place] = share


def _first_basis(tableau: Floats, costs: Floats) -> Indices:
    """Cheap rows with large pivots, and -1 for each direction that no row holds."""
    basis = np.empty(tableau.shape[1], np.intp)
    for place in range(len(basis)):
        basis[place], best, typical = -1, 0.0, dot(costs, costs) ** 0.5 / len(costs) ** 0.5
        for row in range(len(costs)):
            merit = abs(tableau[row, place]) / (costs[row] + 0.1 * typical + 1e-300)
            if abs(tableau[row, place]) > 1e-9 and merit > best * _TIE:
                basis[place], best = row, merit
        if basis[place] >= 0:
            _exchange(tableau, basis[place], place)
    return basis


def represent(rows: Floats, costs: Floats, target: Floats) -> tuple[Floats, Floats]:
    """The v with the least Σ cost |v| and v @ rows = target, and the dual vector; or zeros.

    The rows and the target have length 1.
    """
    size, rank = rows.shape
    # Below the rows: unit vectors, for the dual; the target; and the target nudged off any tie.
    tableau = np.zeros((size + rank + 2, rank))
    for column in range(rank):
        for row in range(size):
            tableau[row, column] = rows[row, column]
        tableau[size + column, column], tableau[-2, column] = 1.0, target[column]
        tableau[-1, column] = target[column] + 1e-11 * np.sin((column + 1) ** 1.5)
    basis, prices = _first_basis(tableau, costs), np.zeros((1, rank))
    coefficients, amounts = np.zeros(size), tableau[-1]
    for _ in range(50 + 20 * rank):
        for place in range(rank):
            prices[0, place] = costs[basis[place]] * np.sign(amounts[place]) * (basis[place] >= 0)
        worth, row, best = outer(tableau, prices).ravel(), -1, 1e-11
        for other in range(size):
            if abs(worth[other]) - costs[other] * (1 + 1e-11) > best * _TIE:
                row, best = other, abs(worth[other]) - costs[other] * (1 + 1e-11)
        if row < 0:
            for place in range(rank):
                if basis[place] >= 0 and abs(tableau[-2, place]) > 1e-15:
                    coefficients[basis[place]] = tableau[-2, place]
            return coefficients, worth[size : size + rank].copy()
        # The cost falls along the edge, past changes of sign, until their sum turns it round.
        leaving, passed = -1, -1.0
        while best > 0:
            leaving, time = -1, np.inf
            for place in range(rank):
                rate = tableau[row, place] * np.sign(worth[row])
                if basis[place] >= 0 and abs(rate) > 1e-9 and passed < amounts[place] / rate < time:
                    leaving, time = (
                        (place, amounts[place] / rate)
                        if amounts[place] * rate > 0
                        else (leaving, time)
                    )
            if leaving < 0:
                return coefficients, target
            best, passed = best - 2 * costs[basis[leaving]] * abs(tableau[row, leaving]), time
        basis[leaving] = row
        _exchange(tableau, row, leaving)
    return coefficients, target
