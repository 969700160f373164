"""A node's witness H, its scores ‖Ha‖², and the bound on the loss that they give.

The bound is true for whatever H is computed, so no error in V or its factor can make it false:

    D, Ds    loss >= 2 Σ log H_ii - q log(peak / q)    for triangular H with q rows
    TRACE    loss >= log(trace(HKᵀ)² / peak)

where the peak is the most that trace(HVHᵀ) can be. Both are `constant - power × log(peak)`.
"""

import math

from designlab.checks import Floats
from designlab.compiling import out_of_line, proving
from designlab.criteria.exchange import TRACE
from designlab.exact.kernel.tree.matrices import combine, dot, inner_product, multiply
from designlab.exact.tree.layout import FIRST, Node, Tree


@proving
def capped_exp(power: float) -> float:
    """Unlike `min`, this passes on what is not a number."""
    return math.exp(600.0 if power > 600.0 else power)


@proving
def information(tree: Tree, node: Node, size: int, counts: Floats, out: Floats) -> None:
    out_of_line()
    weighted = node.lines[FIRST]
    for i in range(len(out)):
        for j in range(size):
            weighted[j] = node.columns[i, j] * counts[j]
        for other in range(i + 1):
            entry = tree.base[i, other] + dot(weighted, node.columns[other], size)
            out[i, other] = out[other, i] = entry


@proving
def scores_of(witness: Floats, node: Node, size: int, form: Floats, out: Floats) -> None:
    """HᵀH, and its values on the rows."""
    out_of_line()
    (q, r), product = witness.shape, node.lines[FIRST]
    for j in range(size):
        out[j] = 0.0
    for i in range(q):
        n_terms = r
        while n_terms > 1 and witness[i, n_terms - 1] == 0.0:
            n_terms -= 1
        combine(witness[i], node.columns, n_terms, size, product)
        for j in range(size):
            out[j] += product[j] * product[j]
    column = node.vectors[0]
    for a in range(r):
        for i in range(q):
            column[i] = witness[i, a]
        combine(column, witness, q, r, form[a])


@proving
def scale(matrix: Floats, factor: float) -> None:
    out_of_line()
    for i in range(len(matrix)):
        for j in range(matrix.shape[1]):
            matrix[i, j] *= factor


@proving
def alignment(witness: Floats, contrasts: Floats, slip: float) -> float:
    """The least that trace(HKᵀ) can be, if K is off by this share."""
    out_of_line()
    lengths = math.sqrt(inner_product(witness, witness) * inner_product(contrasts, contrasts))
    return inner_product(witness, contrasts) - slip * lengths


@proving
def plain_witness(tree: Tree, node: Node, witness: Floats) -> float:
    """The witness that V offers of itself, scaled to trace(HVHᵀ) = power. Returns the constant."""
    out_of_line()
    if tree.kind == TRACE:
        multiply(tree.contrasts, node.inverse, witness)
        scale(witness, 1.0 / math.sqrt(inner_product(witness, tree.contrasts)))
        return 2.0 * math.log(max(alignment(witness, tree.contrasts, tree.slip), 1e-300))
    constant = tree.power * math.log(tree.power)
    for i in range(tree.n_nuisance, len(node.root)):
        constant += 2.0 * math.log(node.root[i, i])
        for j in range(len(node.root)):
            witness[i - tree.n_nuisance, j] = node.root[i, j]
    return constant
