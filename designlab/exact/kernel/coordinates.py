"""Tabu search whose moves change one coordinate of one run (Meyer and Nachtsheim, Glover).

A move adds δ to a run's row x, and δ touches few terms. For every move, the tables hold the forms
at y = x + δ, and a step updates them all in one pass over the δs.
"""

import math

from designlab.checks import Counts, Floats
from designlab.compiling import ONE, ZERO, inner, out_of_line
from designlab.exact.kernel.compiling import entry
from designlab.exact.kernel.tables import (
    ENTERING,
    LEAVING,
    add_to_form,
    dot,
    mix,
    multiply,
    trace_change,
    woodbury,
)
from designlab.exact.layout import Board, Moves

_TIE = 1e-10
_ABRUPT = math.exp(7)


@inner
def _tabulate(moves: Moves, board: Board, run: int) -> None:
    out_of_line()
    row, levels, delta = board.rows[run], board.levels[run], board.vectors[4]
    mix(row, 1.0, board.scales[run], 0.0, board.scales[run])
    for part in range(len(levels)):
        factors = moves.table[moves.firsts[part] + levels[part]]
        for term in range(len(row)):
            row[term] *= factors[term]
    for form in range(len(board.forms)):
        multiply(board.forms[form], row, board.vectors[2 + form])
        board.own[form, run] = dot(row, board.vectors[2 + form])
    rest = board.vectors[5]
    for move in range(len(moves.parts)):
        part, start = moves.parts[move], moves.starts[move]
        terms = moves.terms[start : moves.starts[move + 1]]
        for at in range(len(terms) if moves.turns[move] == 1 else 0):
            product = board.scales[run, terms[at]]
            for other in range(len(levels)):
                if other != part:
                    product *= moves.table[moves.firsts[other] + levels[other], terms[at]]
            rest[at] = product
        size = moves.firsts[part + 1] - moves.firsts[part]
        factors = moves.table[moves.firsts[part] + (levels[part] + moves.turns[move]) % size]
        for at in range(len(terms)):
            delta[at] = rest[at] * factors[terms[at]] - row[terms[at]]
            board.deltas[start + at, run] = delta[at]
        for form in range(len(board.forms)):
            linear = square = 0.0
            for at in range(len(terms)):
                line, total = board.forms[form, terms[at]], 0.0
                for before in range(at):
                    total += line[terms[before]] * delta[before]
                linear += board.vectors[2 + form, terms[at]] * delta[at]
                square += delta[at] * (2.0 * total + line[terms[at]] * delta[at])
            board.cross[form, move, run] = board.own[form, run] + linear
            board.moved[form, move, run] = board.own[form, run] + 2.0 * linear + square


@inner
def _add_to_tables(
    moves: Moves, board: Board, form: int, u: Floats, v: Floats, uu: float, uv: float, vv: float
) -> None:
    out_of_line()
    add_to_form(board.forms[form], u, v, uu, uv, vv)
    ux, vx, uy, vy = board.lines[0], board.lines[1], board.lines[2], board.lines[3]
    multiply(board.rows, u, ux)
    multiply(board.rows, v, vx)
    own = board.own[form]
    for i in range(len(own)):
        own[i] += ux[i] * (uu * ux[i] + 2.0 * uv * vx[i]) + vv * vx[i] * vx[i]
        uy[i] = vy[i] = 0.0
    for move in range(len(moves.parts)):
        for at in range(moves.starts[move], moves.starts[move + 1]):
            delta, a, b = board.deltas[at], u[moves.terms[at]], v[moves.terms[at]]
            for i in range(len(own)):
                uy[i] += a * delta[i]
                vy[i] += b * delta[i]
        moved, cross = board.moved[form, move], board.cross[form, move]
        for i in range(len(own)):
            on_u, on_v = ux[i] + uy[i], vx[i] + vy[i]
            a, b = uu * on_u + uv * on_v, uv * on_u + vv * on_v
            moved[i] += a * on_u + b * on_v
            cross[i] += a * ux[i] + b * vx[i]
            uy[i] = vy[i] = 0.0


@inner
def _best_move(
    moves: Moves, board: Board, total: float, aspiration: float, step: int, noise: Floats
) -> tuple[int, int]:
    """The one that multiplies the criterion by most. `total` is the trace, if that is the loss."""
    out_of_line()
    best, best_move, best_run, gains, own = 1 / _ABRUPT, -1, -1, board.lines[0], board.own[0]
    for move in range(len(moves.parts)):
        moved, cross, held = (
            board.moved[0, move],
            board.cross[0, move],
            board.held[moves.parts[move]],
        )
        for i in range(len(gains)):
            gains[i] = (1.0 + moved[i]) * (1.0 - own[i]) + cross[i] * cross[i]
        if len(board.forms) > 1:
            entering, shared, leaving = board.moved[1, move], board.cross[1, move], board.own[1]
            for i in range(len(gains)):
                change = (1.0 + moved[i]) * leaving[i] - (1.0 - own[i]) * entering[i]
                after = total * gains[i] + change - 2.0 * cross[i] * shared[i]
                gains[i] = total * gains[i] / max(after, 1e-9 * total) * (gains[i] > 1 / _ABRUPT)
        n_rivals, least = 0, best * (1 - 1e-7)
        for i in range(len(gains)):
            n_rivals += (gains[i] > least) & ((held[i] <= step) | (gains[i] > aspiration))
        for i in range(len(gains) if n_rivals else 0):
            if gains[i] > least and (held[i] <= step or gains[i] > aspiration):
                # Chance decides among equals, where rounding would differ between processors.
                gain = gains[i] * (1 + 1e-7 * noise[(step * 61 + move * 997 + i) % len(noise)])
                if gain > best:
                    best, best_move, best_run = gain, move, i
    return best_move, best_run


@entry
def wander(
    moves: Moves, board: Board, loss: float, goal: float, n_steps: int,  tenure: int,
    noise: Floats, stop: Counts,
) -> tuple[float, int]:  # fmt: skip
    """Walk on from the board's levels, whose forms and loss are fresh.

    Returns the least loss met, whose levels are left in `board.best`, and the steps taken. It
    ends early if a step was so abrupt that the forms need to be computed again.
    """
    vectors, least, step = board.vectors, loss, ZERO
    x, y, p, q = vectors[2], vectors[3], vectors[6], vectors[7]
    for run in range(len(board.rows)):
        _tabulate(moves, board, run)
    while step < n_steps and least > goal and stop[0] == 0:
        total = math.exp(loss) if len(board.forms) > 1 else 1.0
        move, run = _best_move(moves, board, total, math.exp(loss - least + _TIE), step, noise)
        if move < 0:
            break
        step += 1
        mix(vectors[LEAVING], 1.0, board.rows[run], 0.0, board.rows[run])
        mix(vectors[ENTERING], 1.0, board.rows[run], 0.0, board.rows[run])
        for at in range(moves.starts[move], moves.starts[move + 1]):
            vectors[ENTERING, moves.terms[at]] += board.deltas[at, run]
        ratio, xx, xy, yy = woodbury(board.forms[0], vectors, x, y)
        _add_to_tables(moves, board, ZERO, x, y, xx, xy, yy)
        before, loss = loss, loss - math.log(ratio)
        if len(board.forms) > 1:
            loss = math.log(max(total + trace_change(board.forms[1], vectors, xx, xy, yy), 1e-300))
            _add_to_tables(moves, board, ONE, x, p, 0.0, 1.0, 0.0)
            _add_to_tables(moves, board, ONE, y, q, 0.0, 1.0, 0.0)
        part = moves.parts[move]
        size = moves.firsts[part + 1] - moves.firsts[part]
        board.levels[run, part] = (board.levels[run, part] + moves.turns[move]) % size
        board.held[part, run] = step + 1 + tenure // 4 + int(tenure * noise[step % len(noise)])
        _tabulate(moves, board, run)
        if loss < least - _TIE:
            least = loss
            for i in range(len(board.levels)):
                for k in range(board.levels.shape[1]):
                    board.best[i, k] = board.levels[i, k]
        if ratio > _ABRUPT or before - loss > 5.0:
            break
    return least, step
