"""Carathéodory's reduction: the same weighted sum from linearly independent rows."""

import numpy as np
from scipy.linalg import blas, lapack

from designlab.checks import Floats, Indices
from designlab.linalg import numerical_rank, pivoted_factor


def caratheodory(features: Floats, weights: Floats, costs: Floats) -> Floats:
    """Weights on linearly independent rows, with the same weights @ features and no more cost."""
    preference = weights**0.25
    factor, order = pivoted_factor((features * preference[:, None]).T)
    return _eliminate(factor[: numerical_rank(factor)], order, preference, weights, costs)


def caratheodory_from_gram(gram: Floats, weights: Floats, costs: Floats) -> Floats:
    """The same from the features' inner products: much faster, but only half as many digits."""
    preference = weights**0.25
    gram = gram * preference * preference[:, None]
    factor, order, rank, _ = lapack.dpstrf(gram.T, tol=1e-13 * gram.diagonal().max())
    return _eliminate(factor[:rank], order.astype(np.intp) - 1, preference, weights, costs)


def _eliminate(
    factor: Floats, order: Indices, preference: Floats, weights: Floats, costs: Floats
) -> Floats:
    rank = len(factor)
    if rank in (0, len(weights)):
        return weights
    basis, spare, weights = order[:rank].copy(), order[rank:].copy(), weights.copy()
    # Column j expresses the j-th spare row through the basis.
    tableau = lapack.dtrtrs(factor[:, :rank], factor[:, rank:])[0]
    tableau *= preference[basis, None] / preference[spare]
    while len(spare):
        # All rows that the basis replaces at no extra cost drain together; else the best one fills.
        savings = costs[basis] @ tableau - costs[spare]
        drains = savings <= 1e-11 * costs[spare]
        change = -weights[spare] * drains
        if not drains.any():
            change[savings.argmax()] = 1.0
        response = -tableau @ change
        falling = np.flatnonzero(response < -1e-11 * np.abs(response).max())
        limits = weights[basis[falling]] / -response[falling]
        length = min(limits.min(initial=np.inf), 1.0 if drains.any() else np.inf)
        if length == np.inf:
            break
        weights[basis] = np.maximum(weights[basis] + length * response, 0)
        weights[spare] += length * change
        if drains.any() and length == 1:
            spare, tableau = spare[~drains], np.asfortranarray(tableau[:, ~drains])
            continue
        leaving = falling[limits.argmin()]
        entering = int(np.abs(tableau[leaving] * change).argmax())
        weights[basis[leaving]], basis[leaving] = 0.0, spare[entering]
        column = tableau[:, entering].copy()
        spare[entering], tableau[:, entering] = spare[-1], tableau[:, -1]
        spare, tableau = spare[:-1], tableau[:, :-1]
        if len(spare):
            pivot_row = tableau[leaving] / column[leaving]
            column[leaving] -= 1
            tableau = blas.dger(-1.0, column, pivot_row, a=tableau, overwrite_a=True)
    return weights
