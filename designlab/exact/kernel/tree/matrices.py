"""Dense algebra that allocates nothing, for sizes at which a call of BLAS outlasts its sums."""

import math

from designlab.checks import Floats
from designlab.compiling import inner, out_of_line, proving

MAX_SWEEPS = 8
_DIAGONAL_ENOUGH = 3e-3


@proving
def dot(first: Floats, second: Floats, size: int) -> float:
    out_of_line()
    total = 0.0
    for j in range(size):
        total += first[j] * second[j]
    return total


@proving
def combine(weights: Floats, rows: Floats, n_terms: int, size: int, out: Floats) -> None:
    """out = weights[:n_terms] @ rows[:n_terms, :size]."""
    out_of_line()
    p = weights[0]
    for j in range(size):
        out[j] = p * rows[0, j]
    # Several terms at once spare loads and stores.
    for i in range(1, n_terms - 3, 4):
        p, q, s, t = weights[i], weights[i + 1], weights[i + 2], weights[i + 3]
        for j in range(size):
            out[j] += p * rows[i, j] + q * rows[i + 1, j] + s * rows[i + 2, j] + t * rows[i + 3, j]
    for i in range(n_terms - (n_terms - 1) % 4, n_terms):
        p = weights[i]
        for j in range(size):
            out[j] += p * rows[i, j]


@proving
def multiply(left: Floats, right: Floats, out: Floats) -> None:
    out_of_line()
    for i in range(len(out)):
        combine(left[i], right, len(right), out.shape[1], out[i])


@proving
def multiply_rows(left: Floats, right: Floats, out: Floats) -> None:
    """out = left @ right.T."""
    out_of_line()
    for i in range(len(left)):
        for j in range(len(right)):
            out[i, j] = dot(left[i], right[j], left.shape[1])


@proving
def inner_product(left: Floats, right: Floats) -> float:
    out_of_line()
    total = 0.0
    for i in range(len(left)):
        total += dot(left[i], right[i], left.shape[1])
    return total


@proving
def inverse_factor(matrix: Floats, ridge: float, lower: Floats, root: Floats) -> None:
    """The lower triangular `root` with rootᵀ root = (matrix + ridge)⁻¹. `lower` is scratch."""
    out_of_line()
    for i in range(len(root)):
        for j in range(i + 1):
            rest = matrix[i, j]
            for step in range(j):
                rest -= lower[i, step] * lower[j, step]
            if j < i:
                lower[i, j] = rest * root[j, j]
            else:
                root[i, i] = 1.0 / math.sqrt(max(rest, 0.0) + ridge)
        for j in range(i):
            total = 0.0
            for step in range(j, i):
                total += lower[i, step] * root[step, j]
            root[i, j], root[j, i] = -total * root[i, i], 0.0


@inner
def diagonalise(matrix: Floats, turn: Floats) -> int:
    """Jacobi's rotations, roughly, applied to the rows of `turn` too. Returns their number."""
    out_of_line()
    size, rotations = len(matrix), 0
    for _ in range(MAX_SWEEPS):
        before = rotations
        for p in range(size):
            for q in range(p):
                off, half = matrix[p, q], 0.5 * (matrix[q, q] - matrix[p, p])
                if off * off < _DIAGONAL_ENOUGH**2 * abs(matrix[p, p] * matrix[q, q]) + 1e-22:
                    continue
                tangent = off / (half + math.copysign(math.sqrt(half * half + off * off), half))
                cosine = 1.0 / math.sqrt(1.0 + tangent * tangent)
                sine, rotations = tangent * cosine, rotations + 1
                at_p, at_q = matrix[p, p] - tangent * off, matrix[q, q] + tangent * off
                for j in range(size):
                    a, b = matrix[p, j], matrix[q, j]
                    matrix[p, j] = matrix[j, p] = cosine * a - sine * b
                    matrix[q, j] = matrix[j, q] = sine * a + cosine * b
                    a, b = turn[p, j], turn[q, j]
                    turn[p, j], turn[q, j] = cosine * a - sine * b, sine * a + cosine * b
                matrix[p, p], matrix[q, q], matrix[p, q], matrix[q, p] = at_p, at_q, 0.0, 0.0
        if rotations == before:
            break
    return rotations


@proving
def disc_radius(matrix: Floats, row: int) -> float:
    """Gershgorin's, after scaling: the matrix lies between its diagonal plus and minus these."""
    out_of_line()
    radius, own = 0.0, abs(matrix[row, row]) + 1e-30
    for j in range(len(matrix)):
        off = max(abs(matrix[row, j]), abs(matrix[j, row])) if j != row else 0.0
        radius += off * math.sqrt(own / (abs(matrix[j, j]) + 1e-30))
    return radius


@proving
def sort(values: Floats) -> None:
    out_of_line()
    for i in range(1, len(values)):
        while i > 0 and values[i] < values[i - 1]:
            values[i], values[i - 1] = values[i - 1], values[i]
            i -= 1
