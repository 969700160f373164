"""Simulated annealing for runs in plots. A move changes a part of one run, or of a whole plot.

With u the run's row of V⁻¹X and v its diagonal entry of V⁻¹, adding δ to its row adds
δuᵀ + uδᵀ + vδδᵀ to the information M. A run's move is valued from that, and a plot's by Cholesky.
"""

import math

from designlab.checks import Counts, Floats
from designlab.compiling import ZERO, inner, out_of_line
from designlab.exact.kernel.compiling import entry
from designlab.exact.kernel.tables import (
    FAILED,
    add_outer,
    add_to_form,
    add_two,
    dot,
    fill,
    mix,
    multiply,
)
from designlab.exact.layout import Field, Planting

_TIE = 1e-9
_ABRUPT = 1e3
_MOST_OPTIONS = 16
_SWEEPS_PER_REFRESH = 16
# In `Planting.matrices`: M, M⁻¹, the trace's M⁻¹KᵀKM⁻¹, M after a move, and two for Cholesky.
_MATRIX, _INVERSE, _SQUARE, _TRIAL, _LOWER, _ROOT = range(6)


@inner
def _chance(state: Planting) -> float:
    """Lehmer's generator, which cannot overflow. It never gives 0 or 1."""
    state.seed[0] = state.seed[0] * 48271 % 2147483647
    return float(state.seed[0]) / 2147483647.0


@inner
def _product(field: Field, levels: Counts, skipped: int, out: Floats) -> None:
    out_of_line()
    fill(out, 1.0)
    for part in range(len(levels)):
        factors = field.table[levels[part]]
        for term in range(len(out) if part != skipped else 0):
            out[term] *= factors[term]


@inner
def _change(field: Field, state: Planting, run: int, level: int, out: Floats) -> None:
    """δ, if the part that `raw[0]` leaves out were at this level."""
    out_of_line()
    rest, factors, row = state.raw[0], field.table[level], state.rows[run]
    if len(field.mixing) == 0:
        for term in range(len(out)):
            out[term] = rest[term] * factors[term] - row[term]
        return
    for term in range(len(rest)):
        state.raw[1, term] = rest[term] * factors[term]
    multiply(field.mixing, state.raw[1], out)
    mix(out, 1.0, out, -1.0, row)


@inner
def _weighted(field: Field, state: Planting, run: int, out: Floats) -> float:
    """u, and it returns v."""
    out_of_line()
    first, weights = field.plots[0, run, 0], field.precision[run]
    fill(out, 0.0)
    for other in range(first, field.plots[0, run, 1]):
        mix(out, 1.0, out, weights[other - first], state.rows[other])
    return float(weights[run - first])


@inner
def _copy(out: Floats, matrix: Floats) -> None:
    out_of_line()
    for k in range(len(out)):
        mix(out[k], 1.0, matrix[k], 0.0, matrix[k])


@inner
def _loss(field: Field, state: Planting, matrix: Floats) -> float:
    """-log det M, or log trace(K M⁻¹ Kᵀ)."""
    out_of_line()
    lower, solved, loss = state.matrices[_LOWER], state.vectors[2], 0.0
    for k in range(len(lower)):
        row = lower[k]
        for i in range(k):
            row[i] = (matrix[k, i] - dot(row[:i], lower[i])) / lower[i, i]
        pivot = matrix[k, k] - dot(row[:k], row)
        if pivot < 1e-14:
            return FAILED
        row[k] = math.sqrt(pivot)
        loss -= math.log(pivot)
    total = 0.0
    for t in range(len(field.contrasts)):
        for k in range(len(lower)):
            solved[k] = (field.contrasts[t, k] - dot(solved[:k], lower[k])) / lower[k, k]
        total += dot(solved, solved)
    return math.log(total) if len(field.contrasts) else loss


@inner
def _refresh(field: Field, state: Planting) -> float:
    """Everything afresh from the levels. Returns the loss."""
    out_of_line()
    matrices, vector = state.matrices, state.vectors[0]
    for run in range(len(state.rows)):
        fill(state.rows[run], 0.0)
        _product(field, state.levels[run], ZERO, state.raw[0])
        _change(field, state, run, state.levels[run, 0], vector)
        mix(state.rows[run], 1.0, vector, 0.0, vector)
    _copy(matrices[_MATRIX], field.base)
    for run in range(len(state.rows)):
        _weighted(field, state, run, vector)
        add_to_form(matrices[_MATRIX], vector, state.rows[run], 0.0, 0.5, 0.0)
    return _invert(field, state)


@inner
def _invert(field: Field, state: Planting) -> float:
    """The other matrices from M. Returns the loss."""
    out_of_line()
    matrices, vector = state.matrices, state.vectors[0]
    loss, lower, root = _loss(field, state, matrices[_MATRIX]), matrices[_LOWER], matrices[_ROOT]
    for k in range(len(lower)):
        fill(matrices[_INVERSE, k], 0.0)
        fill(matrices[_SQUARE, k], 0.0)
    for k in range(len(lower)):
        fill(root[k], 0.0)
        root[k, k] = 1.0 / lower[k, k]
        for i in range(k):
            mix(root[k], 1.0, root[k], -lower[k, i] / lower[k, k], root[i])
        add_outer(matrices[_INVERSE], 1.0, root[k])
    for t in range(len(field.contrasts)):
        multiply(matrices[_INVERSE], field.contrasts[t], vector)
        add_outer(matrices[_SQUARE], 1.0, vector)
    return loss


@inner
def _form(matrix: Floats, delta: Floats, terms: Counts) -> float:
    """δᵀAδ, where δ is zero but for these terms."""
    out_of_line()
    if 3 * len(terms) > len(delta):
        total = 0.0
        for term in terms:
            total += delta[term] * dot(matrix[term], delta)
        return total
    total = 0.0
    for term in terms:
        for other in terms:
            total += delta[term] * delta[other] * matrix[term, other]
    return total


@inner
def _move_run(field: Field, state: Planting, run: int, loss: float, heat: float) -> float:
    """Offer each part's other levels to a run, until one is taken. Returns the new loss."""
    out_of_line()
    inverse, square, vectors = state.matrices[_INVERSE], state.matrices[_SQUARE], state.vectors
    u, delta, x, y, bd, bu = vectors[0], vectors[1], vectors[2], vectors[3], vectors[4], vectors[5]
    levels, is_trace, v = (
        state.levels[run],
        len(field.contrasts) > 0,
        _weighted(field, state, run, u),
    )
    multiply(inverse, u, y)
    multiply(square[: len(square) * is_trace], u, bu)
    xx, uu, total = dot(u, y) - v, dot(u, bu), math.exp(loss if is_trace else 0.0)
    start = int(_chance(state) * len(levels))
    for turn in range(len(levels)):
        part = (start + turn) % len(levels)
        low, high = field.spans[-1, levels[part], 0], field.spans[-1, levels[part], 1]
        if high - low < 2:
            continue
        _product(field, levels, part, state.raw[0])
        for _ in range(min(high - low - 1, _MOST_OPTIONS)):
            level = low + int(_chance(state) * (high - low - 1))
            level += level >= levels[part]
            _change(field, state, run, level, delta)
            count = 0
            for term in range(len(delta)):
                state.terms[count] = term
                count += abs(delta[term]) > 1e-13
            yy, xy = _form(inverse, delta, state.terms[:count]), -1.0 - dot(delta, y)
            ratio = xy * xy - xx * yy
            if ratio < 1e-6:
                continue
            dd, du, gain = 0.0, 0.0, ratio
            if is_trace:
                dd, du = _form(square, delta, state.terms[:count]), dot(delta, bu)
                gain = total / max(total + (xx * dd + 2 * xy * du + yy * uu) / ratio, 1e-9 * total)
            if gain < 1.0 - 20.0 * heat or math.log(gain) < heat * math.log(
                _chance(state)
            ) + _TIE * (heat == 0):
                continue
            levels[part] = level
            if ratio > _ABRUPT or gain > _ABRUPT:
                return _refresh(field, state)
            xx, xy, yy = xx / ratio, xy / ratio, yy / ratio
            multiply(inverse, delta, x)
            if is_trace:
                multiply(square, delta, bd)
                add_two(bd, (dd * xx + du * xy) / 2, x, (dd * xy + du * yy) / 2, y, 0.0)
                add_two(bu, (du * xx + uu * xy) / 2, x, (du * xy + uu * yy) / 2, y, 0.0)
                mix(vectors[6], xx, bd, xy, bu)
                add_to_form(square, x, vectors[6], 0.0, 1.0, 0.0)
                mix(vectors[6], xy, bd, yy, bu)
                add_to_form(square, y, vectors[6], 0.0, 1.0, 0.0)
            add_to_form(inverse, x, y, xx, xy, yy)
            add_to_form(state.matrices[_MATRIX], delta, u, v, 1.0, 0.0)
            mix(state.rows[run], 1.0, state.rows[run], 1.0, delta)
            return loss - math.log(gain)
    return loss


@inner
def _nearest(field: Field, level: int, low: int, high: int) -> int:
    out_of_line()
    least, found = FAILED, low
    for other in range(low, high):
        distance = 0.0
        for axis in range(field.places.shape[1]):
            distance += (field.places[other, axis] - field.places[level, axis]) ** 2
        if distance < least - _TIE:
            least, found = distance, other
    return found


@inner
def _shift(
    field: Field, state: Planting, stratum: int, first: int, part: int, goal: int, done: int
) -> int:
    """Give a plot the setting that `goal` has, mostly with each run as near as can be to its own.

    The changes go into the trial matrix, and what they replace on the list that has `done` entries.
    """
    out_of_line()
    u, delta = state.vectors[0], state.vectors[1]
    last, is_afresh = len(field.plots), _chance(state) < 0.25
    for run in range(first, field.plots[stratum, first, 1] if stratum < last else first + 1):
        span = field.spans[min(stratum + 1, last), goal]
        if run > field.plots[-1, run, 0] and stratum < last:
            span = field.spans[-1, state.levels[run - 1, part]]
        level = goal
        if stratum < last and is_afresh:
            level = span[0] + int(_chance(state) * (span[1] - span[0]))
        elif stratum < last:
            level = _nearest(field, state.levels[run, part], span[0], span[1])
        state.undone[done, 0], state.undone[done, 1] = run, state.levels[run, part]
        mix(state.saved[done], 1.0, state.rows[run], 0.0, u)
        _product(field, state.levels[run], part, state.raw[0])
        _change(field, state, run, level, delta)
        add_to_form(state.matrices[_TRIAL], delta, u, _weighted(field, state, run, u), 1.0, 0.0)
        mix(state.rows[run], 1.0, state.rows[run], 1.0, delta)
        state.levels[run, part], done = level, done + 1
    return done


@inner
def _jump(field: Field, state: Planting, loss: float, heat: float) -> float:
    """Reset a part of a plot, or swap it between two plots or two runs. Returns the new loss."""
    out_of_line()
    jump = field.jumps[int(_chance(state) * len(field.jumps))]
    stratum, first, part, last = jump[0], jump[1], jump[2], len(field.plots)
    own, other = state.levels[first, part], int(_chance(state) * len(state.rows))
    other = field.plots[stratum, other, 0] if stratum < last else other
    low, high = field.spans[stratum, own, 0], field.spans[stratum, own, 1]
    is_swap = stratum == last or _chance(state) < 0.3
    goal = state.levels[other, part] if is_swap else low + int(_chance(state) * (high - low))
    is_same = (
        field.spans[stratum + 1, goal, 0] == field.spans[stratum + 1, own, 0]
        if stratum < last
        else goal == own
    )
    if is_same or not low <= goal < high:
        return loss
    _copy(state.matrices[_TRIAL], state.matrices[_MATRIX])
    done = _shift(field, state, stratum, first, part, goal, ZERO)
    if is_swap:
        done = _shift(field, state, stratum, other, part, own, done)
    gain = loss - _loss(field, state, state.matrices[_TRIAL])
    if gain >= heat * math.log(_chance(state)) + _TIE * (heat == 0):
        _copy(state.matrices[_MATRIX], state.matrices[_TRIAL])
        return _invert(field, state)
    for at in range(done):
        state.levels[state.undone[at, 0], part] = state.undone[at, 1]
        mix(state.rows[state.undone[at, 0]], 1.0, state.saved[at], 0.0, state.saved[at])
    return loss


@entry
def anneal(
    field: Field, state: Planting, heats: Floats, n_jumps: int, least: float, goal: float,
    stop: Counts,
) -> tuple[float, int]:  # fmt: skip
    """One sweep over the runs at each heat. Levels with a loss below `least` go to `state.best`.

    Returns the least loss, and how many moves of runs went uphill.
    """
    loss, n_uphill, n_runs = FAILED, 0, len(state.rows)
    for sweep in range(len(heats)):
        if sweep % _SWEEPS_PER_REFRESH == 0:
            loss = _refresh(field, state)
        if loss == FAILED or least <= goal or stop[0]:
            break
        for step in range(n_runs + n_jumps):
            if step < n_runs:
                before, loss = loss, _move_run(field, state, step, loss, heats[sweep])
                n_uphill += loss > before + _TIE
            else:
                loss = _jump(field, state, loss, heats[sweep])
            if loss < least - _TIE:
                least = loss
                for run in range(n_runs):
                    for part in range(state.levels.shape[1]):
                        state.best[run, part] = state.levels[run, part]
    return least, n_uphill
