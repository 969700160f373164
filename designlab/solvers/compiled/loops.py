"""A loop for each operation in `solvers/regular/dense.py`, where they are described."""

import math

import numpy as np

from designlab.checks import Floats, Indices
from designlab.compiling import on_arrays, out_of_line
from designlab.solvers.compiled.machine import (
    dgemm,
    dposv,
    dpotrf,
    dsymv,
    dsyrk,
    dtrtri,
    fused,
    lane_sum,
    lanes_at,
    prefetch,
    repeated,
    zero_lanes,
)
from designlab.solvers.regular.dense import LARGEST_ROOT

# Fortran sees each array transposed, so its upper half is our lower one.
_UPPER, _PLAIN, _TRANSPOSED = map(ord, "UNT")


@on_arrays
def rows_at(rows: Floats, positions: Indices) -> Floats:
    out_of_line()
    taken = np.empty((len(positions), rows.shape[1]))
    for at in range(len(positions)):
        row = rows[positions[at]]
        for column in range(len(row)):
            taken[at, column] = row[column]
    return taken


@on_arrays
def values_at(values: Floats, positions: Indices) -> Floats:
    out_of_line()
    taken = np.empty(len(positions))
    for at in range(len(positions)):
        taken[at] = values[positions[at]]
    return taken


@on_arrays
def indices_at(indices: Indices, positions: Indices) -> Indices:
    out_of_line()
    taken = np.empty(len(positions), np.intp)
    for at in range(len(positions)):
        taken[at] = indices[positions[at]]
    return taken


@on_arrays
def above(values: Floats, level: float) -> Indices:
    out_of_line()
    found, count = np.empty(len(values), np.intp), 0
    for at in range(len(values)):
        found[count] = at
        count += values[at] > level
    return found[:count]


@on_arrays
def scattered(values: Floats, positions: Indices, size: int) -> Floats:
    out_of_line()
    spread = np.zeros(size)
    for at in range(len(positions)):
        spread[positions[at]] = values[at]
    return spread


@on_arrays
def highest(values: Floats) -> float:
    out_of_line()
    best = -math.inf
    for at in range(len(values)):
        if values[at] > best:
            best = values[at]
    return best


@on_arrays
def ranked(values: Floats, rank: int) -> float:
    out_of_line()
    while True:
        pivot = values[len(values) // 2]
        larger, smaller, n_larger, n_smaller = np.empty(len(values)), np.empty(len(values)), 0, 0
        for at in range(len(values)):
            larger[n_larger] = smaller[n_smaller] = values[at]
            n_larger += values[at] > pivot
            n_smaller += values[at] < pivot
        if rank < n_larger:
            values = larger[:n_larger]
        elif rank < len(values) - n_smaller:
            return float(pivot)
        else:
            values, rank = smaller[:n_smaller], rank - len(values) + n_smaller


@on_arrays
def dot(first: Floats, second: Floats) -> float:
    out_of_line()
    product = 0.0
    for at in range(len(first)):
        product += first[at] * second[at]
    return product


@on_arrays
def total(values: Floats) -> float:
    out_of_line()
    added = 0.0
    for at in range(len(values)):
        added += abs(values[at])
    return added


@on_arrays
def outer(left: Floats, right: Floats) -> Floats:
    (n, k), m = left.shape, len(right)
    product = np.empty((n, m))
    dgemm((_TRANSPOSED, _PLAIN, m, n, k, 1.0, right, k, left, k, 0.0, product, m))
    return product


@on_arrays
def scores_of(rows: Floats, witness: Floats) -> Floats:
    """Eight rows by four rows of the witness at a time, leaving out where those four hold zeros."""
    out_of_line()
    (size, width), n_panels = rows.shape, (len(witness) + 3) // 4
    panels = np.zeros(4 * n_panels * width + 4)
    columns, ends = np.empty(n_panels * width, np.intp), np.empty(n_panels, np.intp)
    filled = 0
    for panel in range(n_panels):
        for column in range(width):
            is_used = False
            for lane in range(min(4, len(witness) - 4 * panel)):
                panels[4 * filled + lane] = entry = witness[4 * panel + lane, column]
                is_used |= entry != 0
            columns[filled] = column
            filled += is_used
        ends[panel] = filled
    scores, last = np.empty(size + 7), (size - 1) * width
    for i in range(0, size, 8):
        r0 = i * width
        for line in range(width):
            prefetch(rows, r0 + 8 * (width + line) + 256)
        r1, r2, r3 = min(r0 + width, last), min(r0 + 2 * width, last), min(r0 + 3 * width, last)
        r4, r5 = min(r0 + 4 * width, last), min(r0 + 5 * width, last)
        r6, r7 = min(r0 + 6 * width, last), min(r0 + 7 * width, last)
        s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = zero_lanes()
        at = 0
        for panel in range(n_panels):
            p0 = p1 = p2 = p3 = p4 = p5 = p6 = p7 = zero_lanes()
            while at < ends[panel]:
                k, h = columns[np.uintp(at)], lanes_at(panels, 4 * at)
                p0, p1 = fused(repeated(rows, r0 + k), h, p0), fused(repeated(rows, r1 + k), h, p1)
                p2, p3 = fused(repeated(rows, r2 + k), h, p2), fused(repeated(rows, r3 + k), h, p3)
                p4, p5 = fused(repeated(rows, r4 + k), h, p4), fused(repeated(rows, r5 + k), h, p5)
                p6, p7 = fused(repeated(rows, r6 + k), h, p6), fused(repeated(rows, r7 + k), h, p7)
                at += 1
            s0, s1, s2, s3 = (
                fused(p0, p0, s0),
                fused(p1, p1, s1),
                fused(p2, p2, s2),
                fused(p3, p3, s3),
            )
            s4, s5, s6, s7 = (
                fused(p4, p4, s4),
                fused(p5, p5, s5),
                fused(p6, p6, s6),
                fused(p7, p7, s7),
            )
        scores[i], scores[i + 1] = lane_sum(s0), lane_sum(s1)
        scores[i + 2], scores[i + 3] = lane_sum(s2), lane_sum(s3)
        scores[i + 4], scores[i + 5] = lane_sum(s4), lane_sum(s5)
        scores[i + 6], scores[i + 7] = lane_sum(s6), lane_sum(s7)
    return scores[:size]


@on_arrays
def factor_of(rows: Floats, weights: Floats) -> Floats:
    out_of_line()
    size, rank = rows.shape
    factor, block = np.zeros((rank, rank)), np.empty((min(size, 128), rank))
    for first in range(0, size, 128):
        count = min(128, size - first)
        for at in range(count):
            row, root = rows[first + at], math.sqrt(weights[first + at])
            for column in range(rank):
                block[at, column] = row[column] * root
        dsyrk((_UPPER, _PLAIN, rank, count, 1.0, block, rank, 1.0, factor, rank))
    failed = dpotrf((_UPPER, rank, factor, rank, 0))
    failed |= dtrtri((_UPPER, _PLAIN, rank, factor, rank, 0))
    for column in range(rank):
        failed |= not factor[column, column] < LARGEST_ROOT
    return np.zeros((rank, rank)) if failed else factor


@on_arrays
def log_volume(factor: Floats) -> float:
    added = 0.0
    for column in range(len(factor)):
        added += math.log(factor[column, column])
    return added


@on_arrays
def curvature(first: Floats, second: Floats, scale: float, ridge: float) -> Floats:
    out_of_line()
    (size, n), m = first.shape, second.shape[1]
    matrix = other = np.empty((size, size))
    dsyrk((_UPPER, _TRANSPOSED, size, n, 1.0, first, n, 0.0, matrix, size))
    if second is not first:
        other = np.empty((size, size))
        dsyrk((_UPPER, _TRANSPOSED, size, m, 1.0, second, m, 0.0, other, size))
    for row in range(size):
        if second is first:
            for column in range(row + 1):
                matrix[row, column] *= scale * matrix[row, column]
        else:
            for column in range(row + 1):
                matrix[row, column] *= scale * other[row, column]
        matrix[row, row] *= 1 + ridge
    return matrix


@on_arrays
def applied(lower: Floats, vector: Floats) -> Floats:
    size, product = len(vector), np.zeros(len(vector))
    dsymv((_UPPER, size, 1.0, lower, size, vector, 1, 0.0, product, 1))
    return product


@on_arrays
def solved_on(lower: Floats, free: Indices, rhs: Floats) -> Floats:
    out_of_line()
    size, solution = len(free), values_at(rhs, free)
    part = np.empty((size, size))
    for at in range(size):
        row = lower[free[at]]
        for column in range(at + 1):
            part[at, column] = row[np.uintp(free[column])]
    if dposv((_UPPER, size, 1, part, size, solution, size, 0)):
        return np.zeros(len(rhs))
    return scattered(solution, free, len(rhs))


@on_arrays
def leaders(nearness: Floats, merits: Floats) -> Floats:
    out_of_line()
    best, nearest = np.zeros(nearness.shape[1]), np.empty(len(merits), np.intp)
    for row in range(len(merits)):
        most, nearest[row] = -1.0, 0
        for column in range(len(best)):
            if abs(nearness[row, column]) > most:
                most, nearest[row] = abs(nearness[row, column]), column
        best[nearest[row]] = max(best[nearest[row]], merits[row])
    kept = np.empty(len(merits))
    for row in range(len(merits)):
        kept[row] = merits[row] * (merits[row] == best[nearest[row]])
    return kept
