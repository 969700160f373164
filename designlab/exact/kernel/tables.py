"""Keep V⁻¹, and its values on the pool, in step with the design."""

import math

from designlab.checks import Floats
from designlab.compiling import ONE, ZERO, inner, out_of_line
from designlab.criteria.exchange import SUBSET, TRACE
from designlab.exact.layout import Pool, Tables, Tally
from designlab.results import BLOCK, COUNT, ROW

FAILED = 1e300  # the loss of a singular design; fastmath rules out infinity

# The rows of Tables.vectors that hold the move at hand, which adds aaᵀ - bbᵀ to V.
ENTERING, LEAVING = 0, 1


@inner
def dot(left: Floats, right: Floats) -> float:
    out_of_line()
    total = 0.0
    for k in range(len(left)):
        total += left[k] * right[k]
    return total


@inner
def mix(out: Floats, a: float, x: Floats, b: float, y: Floats) -> None:
    """out = ax + by."""
    out_of_line()
    for k in range(len(out)):
        out[k] = a * x[k] + b * y[k]


@inner
def add_two(out: Floats, a: float, x: Floats, b: float, y: Floats, constant: float) -> None:
    """out += ax + by + constant."""
    out_of_line()
    for k in range(len(out)):
        out[k] += a * x[k] + b * y[k] + constant


@inner
def fill(out: Floats, value: float) -> None:
    out_of_line()
    for k in range(len(out)):
        out[k] = value


@inner
def multiply(matrix: Floats, vector: Floats, out: Floats) -> None:
    out_of_line()
    for k in range(len(matrix)):
        out[k] = dot(matrix[k], vector)


@inner
def project(columns: Floats, vector: Floats, constant: float, out: Floats) -> None:
    """out = vector @ columns + constant. Four columns at a time saves passes over `out`."""
    out_of_line()
    fill(out, constant)
    whole = len(vector) // 4 * 4
    for k in range(0, whole, 4):
        a, b, c, d = vector[k], vector[k + 1], vector[k + 2], vector[k + 3]
        w, x, y, z = columns[k], columns[k + 1], columns[k + 2], columns[k + 3]
        for j in range(len(out)):
            out[j] += a * w[j] + b * x[j] + c * y[j] + d * z[j]
    for k in range(whole, len(vector)):
        add_two(out, vector[k], columns[k], 0.0, columns[k], 0.0)


@inner
def project_two(columns: Floats, x: Floats, y: Floats, on_x: Floats, on_y: Floats) -> None:
    """`project` for two vectors, reading the columns only once."""
    out_of_line()
    fill(on_x, 0.0)
    fill(on_y, 0.0)
    for k in range(0, len(x), 2):
        i = min(k + 1, len(x) - 1)
        first, second, counted = columns[k], columns[i], float(i - k)
        a, b, c, d = x[k], x[i] * counted, y[k], y[i] * counted
        for j in range(len(on_x)):
            u, v = first[j], second[j]
            on_x[j] += a * u + b * v
            on_y[j] += c * u + d * v


@inner
def add_outer(matrix: Floats, weight: float, vector: Floats) -> None:
    out_of_line()
    for k in range(len(vector)):
        add_two(matrix[k], weight * vector[k], vector, 0.0, vector, 0.0)


@inner
def factorise(pool: Pool, tally: Tally, tables: Tables) -> float:
    """Compute the forms afresh, by Cholesky. Returns the smooth loss, or FAILED."""
    out_of_line()
    lower, inverse, vector = tables.square[0], tables.square[1], tables.vectors[2]
    r = len(vector)
    for k in range(r):
        mix(lower[k], 1.0, pool.base[k], 0.0, pool.base[k])
        for form in range(len(tables.forms)):
            fill(tables.forms[form, k], 0.0)
    for s in range(tally.size[0]):
        mix(vector, 1.0, pool.rows[tally.slots[s, ROW]], 1.0, pool.shifts[tally.slots[s, BLOCK]])
        add_outer(lower, float(tally.slots[s, COUNT]), vector)
    loss = 0.0
    for k in range(r):
        row = lower[k]
        fill(inverse[k], 0.0)
        inverse[k, k] = 1.0
        for i in range(k):
            row[i] = (row[i] - dot(row[:i], lower[i])) / lower[i, i]
            add_two(inverse[k], -row[i], inverse[i], 0.0, inverse[i], 0.0)
        pivot = row[k] - dot(row[:k], row)
        if pivot < 1e-10:
            return FAILED
        row[k] = math.sqrt(pivot)
        mix(inverse[k], 1.0 / row[k], inverse[k], 0.0, row)
        add_outer(tables.forms[0], 1.0, inverse[k])
        if k >= pool.n_nuisance:
            loss -= math.log(pivot)
        elif pool.kind == SUBSET:
            add_outer(tables.forms[1], 1.0, inverse[k])
    if pool.kind != TRACE:
        return loss
    total = 0.0
    for t in range(len(pool.targets)):
        multiply(tables.forms[0], pool.targets[t], vector)
        add_outer(tables.forms[1], 1.0, vector)
        total += dot(vector, pool.targets[t])
    return math.log(total)


@inner
def tabulate_slot(pool: Pool, tally: Tally, tables: Tables, slot: int) -> None:
    out_of_line()
    vector, solved, shift = (
        tables.vectors[2],
        tables.vectors[3],
        pool.shifts[tally.slots[slot, BLOCK]],
    )
    mix(vector, 1.0, pool.rows[tally.slots[slot, ROW]], 1.0, shift)
    for form in range(len(tables.forms)):
        multiply(tables.forms[form], vector, solved)
        project(pool.columns, solved, dot(solved, shift), tables.cross[form, slot])


@inner
def tabulate(pool: Pool, tally: Tally, tables: Tables) -> None:
    """Compute the tables afresh from the forms."""
    out_of_line()
    line, plain, solved = tables.lines[0], tables.lines[1], tables.vectors[2]
    for form in range(len(tables.forms)):
        matrix = tables.forms[form]
        fill(plain, 0.0)
        for k in range(len(matrix)):
            column = pool.columns[k]
            project(pool.columns, matrix[k, :k], 0.0, line)
            square = matrix[k, k]
            for j in range(len(plain)):
                plain[j] += column[j] * (2.0 * line[j] + square * column[j])
        for block in range(len(pool.shifts)):
            multiply(matrix, pool.shifts[block], solved)
            multiply(pool.shifts, solved, tables.between[form, block])
            project(pool.columns, solved, 0.5 * tables.between[form, block, block], line)
            mix(tables.own[form, block], 1.0, plain, 2.0, line)
    for slot in range(tally.size[0]):
        tabulate_slot(pool, tally, tables, slot)


@inner
def add_to_form(matrix: Floats, x: Floats, y: Floats, xx: float, xy: float, yy: float) -> None:
    """matrix += xx·xxᵀ + xy·(xyᵀ + yxᵀ) + yy·yyᵀ."""
    out_of_line()
    for k in range(len(x)):
        add_two(matrix[k], xx * x[k] + xy * y[k], x, xy * x[k] + yy * y[k], y, 0.0)


@inner
def _add_to_tables(
    pool: Pool, tally: Tally, tables: Tables, form: int, x: Floats, y: Floats,
    xx: float, xy: float, yy: float,
) -> None:  # fmt: skip
    """`add_to_form`, and the same change in that form's tables."""
    out_of_line()
    add_to_form(tables.forms[form], x, y, xx, xy, yy)
    on_x, on_y = tables.lines[0], tables.lines[1]
    project_two(pool.columns, x, y, on_x, on_y)
    shifts_x, shifts_y = tables.square[0, 0], tables.square[1, 0]
    shifts_x, shifts_y = shifts_x[: len(pool.shifts)], shifts_y[: len(pool.shifts)]
    multiply(pool.shifts, x, shifts_x)
    multiply(pool.shifts, y, shifts_y)
    add_to_form(tables.between[form], shifts_x, shifts_y, xx, xy, yy)
    for block in range(len(pool.shifts)):
        shift_x, shift_y = shifts_x[block], shifts_y[block]
        own = tables.own[form, block]
        for j in range(len(own)):
            u, v = on_x[j] + shift_x, on_y[j] + shift_y
            own[j] += u * (xx * u + 2.0 * xy * v) + yy * v * v
        for s in range(tally.size[0]):
            if tally.slots[s, BLOCK] == block:
                u, v = on_x[tally.slots[s, ROW]] + shift_x, on_y[tally.slots[s, ROW]] + shift_y
                a, b = xx * u + xy * v, xy * u + yy * v
                add_two(tables.cross[form, s], a, on_x, b, on_y, a * shift_x + b * shift_y)


@inner
def woodbury(
    matrix: Floats, vectors: Floats, x: Floats, y: Floats
) -> tuple[float, float, float, float]:
    """For the move at hand: its ratio of determinants, and the arguments of `add_to_form`."""
    out_of_line()
    multiply(matrix, vectors[ENTERING], x)
    multiply(matrix, vectors[LEAVING], y)
    gained, kept = 1.0 + dot(x, vectors[ENTERING]), 1.0 - dot(y, vectors[LEAVING])
    shared = dot(x, vectors[LEAVING])
    ratio = max(gained * kept + shared * shared, 1e-30)
    return ratio, -kept / ratio, -shared / ratio, gained / ratio


@inner
def trace_change(form: Floats, vectors: Floats, xx: float, xy: float, yy: float) -> float:
    """After `woodbury`, V⁻¹ gains XSXᵀ, with X = (x, y) in rows 2 and 3 of `vectors`.

    So the form V⁻¹KᵀKV⁻¹ gains XPᵀ + PXᵀ, where P = (p, q) is left in rows 6 and 7.
    """
    x, y, u, v, p, q = vectors[2], vectors[3], vectors[4], vectors[5], vectors[6], vectors[7]
    multiply(form, vectors[ENTERING], u)
    multiply(form, vectors[LEAVING], v)
    uu, uv, vv = dot(u, vectors[ENTERING]), dot(u, vectors[LEAVING]), dot(v, vectors[LEAVING])
    add_two(u, 0.5 * (xx * uu + xy * uv), x, 0.5 * (xy * uu + yy * uv), y, 0.0)
    add_two(v, 0.5 * (xx * uv + xy * vv), x, 0.5 * (xy * uv + yy * vv), y, 0.0)
    mix(p, xx, u, xy, v)
    mix(q, xy, u, yy, v)
    return xx * uu + 2.0 * xy * uv + yy * vv


@inner
def update(pool: Pool, tally: Tally, tables: Tables, loss: float) -> tuple[float, float]:
    """Make the move at hand in the tables. Returns the smooth loss and the determinant ratio."""
    vectors = tables.vectors
    x, y, p, q = vectors[2], vectors[3], vectors[6], vectors[7]
    ratio, xx, xy, yy = woodbury(tables.forms[0], vectors, x, y)
    _add_to_tables(pool, tally, tables, ZERO, x, y, xx, xy, yy)
    if pool.kind == SUBSET:
        nuisance_ratio, xx, xy, yy = woodbury(tables.forms[1], vectors, x, y)
        _add_to_tables(pool, tally, tables, ONE, x, y, xx, xy, yy)
        return loss - math.log(ratio / nuisance_ratio), ratio
    if pool.kind != TRACE:
        return loss - math.log(ratio), ratio
    change = trace_change(tables.forms[1], vectors, xx, xy, yy)
    _add_to_tables(pool, tally, tables, ONE, x, p, 0.0, 1.0, 0.0)
    _add_to_tables(pool, tally, tables, ONE, y, q, 0.0, 1.0, 0.0)
    return math.log(max(math.exp(loss) + change, 1e-300)), ratio


@inner
def estimable(pool: Pool, tables: Tables) -> bool:
    """Whether the design needs no ridge: powers of ridge·V⁻¹ leave only a target's null part."""
    x, y = tables.vectors[2], tables.vectors[3]
    for t in range(len(pool.required)):
        target = pool.required[t]
        multiply(tables.forms[0], target, x)
        for _ in range(2):
            multiply(tables.forms[0], x, y)
            multiply(tables.forms[0], y, x)
        if pool.ridge**10.0 * dot(x, x) > 1e-16 * dot(target, target):
            return False
    return True
