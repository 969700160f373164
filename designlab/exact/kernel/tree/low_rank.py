"""Sharper bounds, when the m runs that are left to choose are fewer than the directions wanted.

They add a matrix Y of rank m at most to the fixed part C, where fractions of runs would reach every
direction. Each function sets a witness H, and returns the largest trace(HYHᵀ) that still leaves the
loss at the threshold or above. `node.turn` holds the last eigenvectors, which are nearly right.
"""

import math

from designlab.checks import Floats
from designlab.compiling import out_of_line, proving
from designlab.exact.kernel.tree.matrices import (
    MAX_SWEEPS,
    diagonalise,
    disc_radius,
    dot,
    inner_product,
    inverse_factor,
    multiply,
    multiply_rows,
    sort,
)
from designlab.exact.kernel.tree.witness import alignment, capped_exp, scale
from designlab.exact.tree.layout import MAX_ROUNDS, Node, Tree
from designlab.linalg import EPS

# Times r²: how far the rotations of one node can leave `turn` from being orthogonal.
_DRIFT = 2 * MAX_ROUNDS * MAX_SWEEPS * EPS
# Far above rounding, so that the inverse with it is surely below C⁻¹.
_RIDGE = 1e-4


@proving
def for_determinant(node: Node, n_left: int, threshold: float) -> float:
    """By Fiedler's inequality, det(C + Y) is largest when Y raises the m least eigenvalues of C:

    det(C + Y) <= Π (the r - m largest) × ((Σ (the m least) + trace Y) / m)^m

    This is applied to HCHᵀ. H is the root of V⁻¹, squeezed as in Nikolov's relaxation.
    """
    out_of_line()
    root, fixed, scratch, turned = node.root, node.fixed, node.squares[0], node.turned
    witness, r, shares, growths = node.witness, len(root), node.vectors[0], node.vectors[1]
    for is_rough in (True, False):
        multiply(node.turn, root, witness)
        multiply(witness, fixed, scratch)
        multiply_rows(scratch, witness, turned)
        if is_rough:
            node.work[0] += diagonalise(turned, node.turn) * (30 + 3 * r)
    constant = trace = 0.0
    for i in range(r):
        constant, trace = constant + 2.0 * math.log(root[i, i]), trace + node.information[i, i]
    constant -= 2.0 * r**3 * _DRIFT * math.sqrt(inner_product(root, root) * trace)
    for i in range(r):
        rounding = 4.0 * r * r * EPS * trace * dot(witness[i], witness[i], r)
        shares[i] = turned[i, i] + disc_radius(turned, i) + rounding
        growths[i] = max(1.0 / shares[i] - 1.0, 0.0)

    # Whole runs would gather the growth of the axes that grow least into a few of them.
    sort(growths)
    total = level = 0.0
    for i in range(r):
        total += growths[i]
        level = total / max(i + 1 - r + n_left, 1)
        if r - n_left <= i < r - 1 and growths[i + 1] >= level:
            break
    for i in range(r):
        squeeze = min(1.0, 1.0 / (shares[i] * (1.0 + level)))
        shares[i], constant = shares[i] * squeeze, constant + math.log(squeeze)
        scale(witness[i : i + 1], math.sqrt(squeeze))
    sort(shares)
    least = 0.0
    for i in range(r):
        least += shares[i] * (i < n_left)
        constant -= math.log(shares[i]) * (i >= n_left)
    return n_left * capped_exp((constant - threshold) / n_left) - least


@proving
def _residual(node: Node, contrasts: Floats, root: Floats, scratch: Floats, out: Floats) -> None:
    """E times a root of C⁻¹. Its rows' products go to `turned`."""
    out_of_line()
    multiply(node.witness, node.fixed, scratch)
    for i in range(len(out)):
        for j in range(len(root)):
            scratch[i, j] = contrasts[i, j] - scratch[i, j]
    multiply_rows(scratch, root, out)
    multiply_rows(out, out, node.turned)


@proving
def _raise_least(node: Node, residual: Floats, root: Floats, moves: Floats, n_counted: int) -> None:
    """Lengthening a row of the residual by t costs t² times its dearness, and gains the level²."""
    out_of_line()
    (q, r), lengths, dearness = residual.shape, node.vectors[0], node.vectors[1]
    multiply(residual, root, moves)
    multiply(moves, node.information, residual)
    for i in range(q):
        lengths[i] = math.sqrt(node.turned[i, i]) + 1e-150
        dearness[i] = max(dot(residual[i], moves[i], r) / lengths[i] ** 2, 1.0)
    level = 1e100
    for _ in range(q):
        weighted = total = 0.0
        for i in range(q):
            weighted += dearness[i] * lengths[i] * (lengths[i] <= level)
            total += dearness[i] * (lengths[i] <= level)
        if total > n_counted:
            level = min(level, weighted / (total - n_counted))
    for i in range(q):
        for j in range(r):
            node.witness[i, j] -= max(level / lengths[i] - 1.0, 0.0) * moves[i, j]


@proving
def for_variances(tree: Tree, node: Node, n_left: int, threshold: float) -> float:
    """For any H, with E = K - HC and V = C + Y,

    trace(K V⁻¹ Kᵀ) >= 2 trace(HKᵀ) - trace(HVHᵀ) + Σ (the q - m least eigenvalues of E C⁻¹ Eᵀ)

    since Y can cancel only m of those. H starts as K V⁻¹, and is moved to raise the least of them.
    """
    out_of_line()
    witness = node.witness
    (q, r), fixed, root = witness.shape, node.fixed, node.squares[0]
    contrasts, scratch, residual = node.squares[1, :q], node.squares[2, :q], node.squares[3, :q]
    turned, sizes = node.turned, node.vectors[0, :q]
    inverse_factor(fixed, _RIDGE, node.squares[1], root)
    for is_rough in (True, False):
        multiply(node.turn, tree.contrasts, contrasts)
        multiply(contrasts, node.inverse, witness)
        _residual(node, contrasts, root, scratch, residual)
        if is_rough:
            node.work[0] += diagonalise(turned, node.turn) * (30 + 3 * q)
    _raise_least(node, residual, root, scratch, q - n_left)
    _residual(node, contrasts, root, scratch, residual)

    for i in range(q):
        sizes[i] = max(turned[i, i] * (1.0 - 4.0 * r * r * EPS) - disc_radius(turned, i), 0.0)
    sort(sizes)
    gain = 0.0
    for i in range(q - n_left):
        gain += sizes[i]
    slip = tree.slip + r * r * _DRIFT
    error = math.sqrt(inner_product(contrasts, contrasts))
    error += math.sqrt(inner_product(witness, witness) * inner_product(fixed, fixed))
    gain = max(math.sqrt(gain) - 2.0 * slip * error * math.sqrt(r / _RIDGE), 0.0) ** 2
    multiply(witness, fixed, scratch)
    least = 2.0 * alignment(witness, contrasts, slip) - inner_product(scratch, witness) + gain
    unit = inner_product(witness, contrasts)
    scale(witness, 1.0 / math.sqrt(unit))
    return (least - math.exp(threshold)) / unit
