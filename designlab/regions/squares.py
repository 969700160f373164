"""Bound a polynomial s on a polytope within the cube, by sums of squares (Lasserre, Schmüdgen).

If U - s = σ + Σ gᵢgⱼσᵢⱼ, where each g is a facet's slack and each σ a sum of squares, then s <= U.
A semidefinite program proposes the σs. Whatever they leave of s is bounded by its coefficients.
"""

import functools
import itertools
import math

import numpy as np
import scipy  # its submodules load on first use

from designlab.checks import Counts, Floats
from designlab.linalg import EPS
from designlab.linear_program import minimise_linear

_MOST_ROWS = 91
_MOST_UNKNOWNS = 40_000
# Past this, a step of the interior-point method takes seconds, and a rough answer has to do.
_MOST_ROWS_IF_PRECISE = 36
_PRECISE_STEPS, _ROUGH_STEPS = 40, 1500


@functools.cache
def _monomials(n_axes: int, degree: int) -> Counts:
    """The constant comes first."""
    choices = itertools.combinations_with_replacement(range(n_axes + 1), degree)
    return np.array(
        [np.bincount(np.array(each, int), minlength=n_axes + 1)[1:] for each in choices]
    )


def _facets(rows: Floats, limits: Floats) -> Floats:
    """Each slack's constant and slopes, the cube's too, less those that follow from the others."""
    size = rows.shape[1]
    slacks = np.vstack(
        [
            np.column_stack([np.ones(2 * size), np.kron([[1], [-1]], np.eye(size))]),
            np.column_stack([limits, -rows]),
        ]
    )
    kept, upper = np.ones(len(slacks), bool), np.full(size, 4.0)
    for at, slack in enumerate(slacks):
        kept[at] = False
        others = slacks[kept]  # in z + 2, from 0 to 4
        floors = 2 * others[:, 1:].sum(axis=1) - others[:, 0]
        z = minimise_linear(slack[1:], others[:, 1:].T, floors, floors + np.inf, upper)[0] - 2
        kept[at] = slack[0] + slack[1:] @ z < -1e-9
    return slacks[kept]


def by_squares(
    powers: Counts, coefficients: Floats, rows: Floats, limits: Floats, effort: float
) -> float:
    """Where rows @ z <= limits. It is infinite if the program would be too large."""
    n_axes, half = powers.shape[1], (int(powers.sum(axis=1).max()) + 1) // 2
    if not half or math.comb(n_axes + half, half) > _MOST_ROWS or (2 * half + 1) ** n_axes > 2**62:
        return math.inf
    places = (2 * half + 1) ** np.arange(n_axes)
    codes, line = np.sort(_monomials(n_axes, 2 * half) @ places), np.append(0, places)
    blocks = [(half, np.zeros(1, np.int64), np.ones(1))]
    for first, second in itertools.combinations(_facets(rows, limits), 2):
        product = np.outer(first, second).ravel()
        blocks.append(
            (half - 1, np.add.outer(line, line).ravel()[product != 0], product[product != 0])
        )
    # A row for each entry of each Gram matrix, and a column for each monomial.
    parts, sizes = [], []
    for degree, shifts, weights in blocks:
        basis = _monomials(n_axes, degree) @ places
        left, right = np.tril_indices(len(basis))
        columns = np.searchsorted(codes, (basis[left] + basis[right])[:, None] + shifts)
        values = np.where(left == right, 1, math.sqrt(2))[:, None] * weights
        entries = values.ravel(), (np.arange(len(left)).repeat(len(shifts)), columns.ravel())
        parts.append(scipy.sparse.coo_array(entries, shape=(len(left), len(codes))))
        sizes.append(len(basis))
    expansion = scipy.sparse.csc_matrix(scipy.sparse.vstack(parts))
    if expansion.shape[0] > _MOST_UNKNOWNS:
        return math.inf
    scale = abs(coefficients).max()
    target = np.zeros(len(codes))
    np.add.at(target, np.searchsorted(codes, powers @ places), coefficients / scale)
    if sizes[0] <= _MOST_ROWS_IF_PRECISE * effort**0.3:
        proposed = _precise(expansion, target, sizes)
    else:
        proposed = _rough(expansion, target, sizes, round(effort * _ROUGH_STEPS))
    grams = _semidefinite(np.nan_to_num(proposed, posinf=0, neginf=0), sizes)
    left_over = target + expansion.T @ grams
    rounding = 1e3 * EPS * (abs(expansion).T @ abs(grams)).sum()
    return float(scale * (left_over[0] + abs(left_over[1:]).sum() + rounding))


def _precise(expansion: "scipy.sparse.csc_matrix", target: Floats, sizes: list[int]) -> Floats:
    """The multipliers of the program in the moments, whose first is 1."""
    import clarabel

    settings, flat = clarabel.DefaultSettings(), scipy.sparse.csc_matrix((len(target) - 1,) * 2)
    settings.verbose, settings.max_threads, settings.max_iter = False, 1, _PRECISE_STEPS
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = 1e-10
    cones = [clarabel.PSDTriangleConeT(size) for size in sizes]
    constant = expansion[:, 0].toarray().ravel()
    solver = clarabel.DefaultSolver(flat, -target[1:], -expansion[:, 1:], constant, cones, settings)
    return np.array(solver.solve().z)


def _rough(
    expansion: "scipy.sparse.csc_matrix", target: Floats, sizes: list[int], n_steps: int
) -> Floats:
    """The same by SCS, which takes each triangle by columns."""
    import scs

    places = [np.lexsort(np.tril_indices(size)) for size in sizes]
    starts = np.cumsum([0, *map(len, places)])
    order = np.concatenate([start + own for start, own in zip(starts, places, strict=False)])
    ordered = expansion[order]
    program = {"A": -ordered[:, 1:], "b": ordered[:, 0].toarray().ravel(), "c": -target[1:]}
    options = {"verbose": False, "eps_abs": 1e-7, "eps_rel": 1e-7, "max_iters": n_steps}
    found = scs.solve(program, {"s": sizes}, **options)
    if found["info"]["status_val"] == scs.SIGINT:
        raise KeyboardInterrupt
    return np.asarray(found["y"][np.argsort(order)])


def _semidefinite(packed: Floats, sizes: list[int]) -> Floats:
    """Each Gram matrix, with its diagonal raised until it is one."""
    blocks = np.split(packed.copy(), np.cumsum([size * (size + 1) // 2 for size in sizes]))
    for block, size in zip(blocks, sizes, strict=False):
        (left, right), gram = np.tril_indices(size), np.zeros((size, size))
        gram[left, right] = gram[right, left] = block / np.where(left == right, 1, math.sqrt(2))
        block[left == right] += max(
            8 * size * EPS * np.linalg.norm(gram) - np.linalg.eigvalsh(gram)[0], 0
        )
    return np.concatenate(blocks)
