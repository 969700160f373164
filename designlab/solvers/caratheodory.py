"""Carathéodory's reduction: the same weighted sum from linearly independent rows."""

import numpy as np
from scipy.linalg import blas, lapack

from designlab.checks import Floats, Indices
from designlab.linalg import numerical_rank, pivoted_factor
from designlab.ties import first_largest, handicaps

# An interior-point method leaves equal weights unequal by far more than rounding.
_TIE = 1e-6


def _preference(weights: Floats) -> Floats:
    """Heavy rows are pivots first, so that the light ones are drained."""
    return weights**0.25 * (1 + 1e-2 * handicaps(len(weights)))


def caratheodory(features: Floats, weights: Floats, costs: Floats) -> Floats:
    """Weights on linearly independent rows, with the same weights @ features and no more cost."""
    preference = _preference(weights)
    factor, order = pivoted_factor((features * preference[:, None]).T)
    return _eliminate(factor[: numerical_rank(factor)], order, preference, weights, costs)


def caratheodory_from_gram(gram: Floats, weights: Floats, costs: Floats) -> Floats:
    """The same from inner products, which it overwrites: much faster, with half as many digits."""
    preference = _preference(weights)
    gram *= preference
    gram *= preference[:, None]
    factor, order, rank, _ = lapack.dpstrf(
        gram.T, tol=1e-13 * gram.diagonal().max(), overwrite_a=True
    )
    return _eliminate(factor[:rank], order.astype(np.intp) - 1, preference, weights, costs)


def _eliminate(
    factor: Floats, order: Indices, preference: Floats, weights: Floats, costs: Floats
) -> Floats:
    rank = len(factor)
    if rank in (0, len(weights)):
        return weights
    basis, spare, weights = order[:rank].copy(), order[rank:].copy(), weights.copy()
    spare_order = np.argsort(spare)
    spare, others = spare[spare_order], factor[:, rank:][:, spare_order]
    # Column j expresses the j-th spare row through the basis.
    tableau = lapack.dtrtrs(factor[:, :rank], others)[0]
    tableau *= preference[basis, None] / preference[spare]
    # What more it costs to replace each spare row by the basis.
    excess = costs[basis] @ tableau - costs[spare]
    # A short, uneven first step keeps rows of equal weight from running dry at the same moment.
    change = -weights[spare] * handicaps(len(spare)) * (excess <= 1e-9 * costs[spare])
    response = tableau @ -change
    length = 0.1 / max(float((-response / weights[basis]).max()), 1.0)
    weights[basis] += length * response
    weights[spare] += length * change
    while len(spare):
        # All rows that are free to replace drain together; else the best one fills.
        drains = excess <= 1e-9 * costs[spare]
        change = -weights[spare] * drains
        if not drains.any():
            change[first_largest(excess, _TIE)] = 1.0
        response = tableau @ -change
        falling = np.flatnonzero(response < -1e-9 * np.abs(response).max())
        limits = weights[basis[falling]] / -response[falling]
        length = min(limits.min(initial=np.inf), 1.0 if drains.any() else np.inf)
        if length == np.inf:
            break
        weights[basis] = np.maximum(weights[basis] + length * response, 0)
        weights[spare] += length * change
        if drains.any() and length == 1:
            spare, excess = spare[~drains], excess[~drains]
            tableau = np.asfortranarray(tableau[:, ~drains])
            continue
        leaving = falling[first_largest(-limits, _TIE, 1e-3)]
        entering = first_largest(np.abs(tableau[leaving] * change), _TIE)
        weights[basis[leaving]], basis[leaving] = 0.0, spare[entering]
        column, gain = tableau[:, entering].copy(), excess[entering]
        spare[entering], excess[entering] = spare[-1], excess[-1]
        tableau[:, entering] = tableau[:, -1]
        spare, excess, tableau = spare[:-1], excess[:-1], tableau[:, :-1]
        if len(spare):
            pivot_row = tableau[leaving] / column[leaving]
            column[leaving] -= 1
            excess -= gain * pivot_row
            tableau = blas.dger(-1.0, column, pivot_row, a=tableau, overwrite_a=True)
    return weights
