"""Elfving's linear program on a few rows, by the simplex method. Any basis is feasible.

No choice depends on the axes, which the last digits of the input may turn.
"""

import math

import numpy as np

from designlab.checks import Floats, Indices
from designlab.solvers.regular.dense import dot, outer, total

_TIE = 1 + 1e-9
_LEAST_PIVOT = 1e-9


def _exchange(tableau: Floats, row: int, place: int) -> None:
    """Each row of the tableau holds a vector's coefficients. Make `row` the basis at `place`."""
    pivot = tableau[row].copy()
    for other in range(len(tableau)):
        share = tableau[other, place] / pivot[place]
        for column in range(len(pivot)):
            tableau[other, column] -= share * pivot[column]
        tableau[other, place] = share


def _first_basis(tableau: Floats, rows: Floats, costs: Floats) -> Indices:
    """Cheap rows that lie far apart, and -1 for each direction that no row holds."""
    residuals, basis = rows.copy(), np.full(rows.shape[1], -1)
    floor = 0.1 * total(costs) / len(costs) + 1e-300
    for _ in range(len(basis)):
        chosen, best = -1, 0.0
        for row in range(len(rows)):
            size = math.sqrt(dot(residuals[row], residuals[row]))
            if size > _LEAST_PIVOT and size > best * _TIE * (costs[row] + floor):
                chosen, best = row, size / (costs[row] + floor)
        if chosen < 0:
            break
        place, largest, axis = 0, 0.0, residuals[chosen].copy()
        for column in range(len(basis)):
            if basis[column] < 0 and abs(tableau[chosen, column]) >= largest:
                place, largest = column, abs(tableau[chosen, column])
        basis[place], square = chosen, dot(axis, axis)
        _exchange(tableau, chosen, place)
        for row in range(len(rows)):
            share = dot(residuals[row], axis) / square
            for column in range(len(basis)):
                residuals[row, column] -= share * axis[column]
    return basis


def _leaving(amounts: Floats, rates: Floats, basis: Indices, costs: Floats, gain: float) -> int:
    """The cost falls along the edge until enough coefficients have changed sign to turn it."""
    leaving, passed = -1, 0.0
    while gain > 0:
        leaving, time = -1, math.inf
        for place in range(len(basis)):
            is_usable = basis[place] >= 0 and abs(rates[place]) > _LEAST_PIVOT
            if is_usable and passed < amounts[place] / rates[place] < time:
                leaving, time = place, amounts[place] / rates[place]
        if leaving < 0:
            break
        gain, passed = gain - 2 * costs[basis[leaving]] * abs(rates[leaving]) * _TIE, time
    return leaving


def represent(rows: Floats, costs: Floats, target: Floats) -> tuple[Floats, Floats]:
    """The v with the least Σ cost |v| and v @ rows = target, and the dual vector; or zeros.

    The target and the costs must be of about size 1. The rows' lengths sway no choice.
    """
    (size, rank), rows, costs = rows.shape, rows.copy(), costs.copy()
    lengths = np.zeros(size)
    # Below the rows: unit vectors, for the dual; the target; and the target nudged off any tie.
    tableau = np.zeros((size + rank + 2, rank))
    for column in range(rank):
        tableau[size + column, column] = 1.0
        tableau[-2, column] = tableau[-1, column] = target[column]
    for row in range(size):
        nudge = 1e-11 * math.sin((row + 1) ** 1.5)
        lengths[row] = math.sqrt(dot(rows[row], rows[row])) or 1.0
        costs[row] /= lengths[row]
        for column in range(rank):
            tableau[row, column] = rows[row, column] = rows[row, column] / lengths[row]
            tableau[-1, column] += nudge * rows[row, column]
    basis, prices = _first_basis(tableau, rows, costs), np.zeros((1, rank))
    coefficients, amounts = np.zeros(size), tableau[-1]
    for _ in range(50 + 20 * rank):
        for place in range(rank):
            prices[0, place] = costs[basis[place]] * np.sign(amounts[place]) * (basis[place] >= 0)
        worth, entering, gain = outer(tableau, prices).ravel(), -1, 1e-11
        for row in range(size):
            if abs(worth[row]) - costs[row] * (1 + 1e-11) > gain * _TIE:
                entering, gain = row, abs(worth[row]) - costs[row] * (1 + 1e-11)
        if entering < 0:
            for place in range(rank):
                if basis[place] >= 0 and abs(tableau[-2, place]) > 1e-15:
                    coefficients[basis[place]] = tableau[-2, place] / lengths[basis[place]]
            return coefficients, worth[size : size + rank].copy()
        rates = tableau[entering] * np.sign(worth[entering])
        leaving = _leaving(amounts, rates, basis, costs, gain)
        if leaving < 0:
            break
        basis[leaving] = entering
        _exchange(tableau, entering, leaving)
    return coefficients, target
