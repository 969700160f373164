"""The best move under G, E and minimax variance, by their exact values.

The loss is the largest yᵀV⁻¹y over a set of directions y. Any one y bounds the score of every
move at the price of a scan. So only the move with the top bound is valued exactly, and its worst
direction then tightens the other bounds, until none can win (Kelley's cutting planes).
"""

import math

import numpy as np

from designlab.checks import Floats
from designlab.compiling import ONE, ZERO, allocating, inner, out_of_line
from designlab.criteria.exchange import WORST_DIRECTION
from designlab.exact.kernel.moves import (
    HALF_ROOT,
    as_rank,
    as_score,
    may_trade,
    restrict,
    take_in_hand,
)
from designlab.exact.kernel.smooth import SINGULAR, position, trace_score, trade_terms
from designlab.exact.kernel.tables import (
    ENTERING,
    FAILED,
    LEAVING,
    add_to_form,
    dot,
    fill,
    mix,
    multiply,
    project,
    woodbury,
)
from designlab.exact.layout import HAS_ROOM, HELD_UNTIL, MAX_CUTS, Cuts, Pool, Rules, Tables, Tally
from designlab.results import BLOCK, ROW

_POWER_STEPS = 12
_TILT = 1e-2


@allocating
def _top_eigenpair(matrix: Floats, tilt: Floats, tie: float, vector: Floats) -> float:
    """Of the eigenvectors that tie for the top, `vector` becomes the one nearest to `tilt`."""
    values, vectors = np.linalg.eigh(matrix)
    fill(vector, 0.0)
    for j in range(len(values)):
        if values[j] >= values[-1] - tie * abs(values[-1]):
            share = 0.0
            for k in range(len(vector)):
                share += vectors[k, j] * tilt[k]
            for k in range(len(vector)):
                vector[k] += share * vectors[k, j]
    mix(vector, 1.0 / math.sqrt(dot(vector, vector) + 1e-300), vector, 0.0, vector)
    return float(values[-1])


@inner
def _climb(matrix: Floats, vector: Floats, product: Floats, enough: float) -> float:
    """The Rayleigh quotient after a few steps of the power method, from `product` to `vector`."""
    quotient = 0.0
    for step in range(_POWER_STEPS):
        mix(vector, 1.0 / math.sqrt(dot(product, product) + 1e-300), product, 0.0, product)
        multiply(matrix, vector, product)
        quotient = dot(vector, product)
        if quotient >= enough and step >= _POWER_STEPS // 4:
            break
    return quotient


@inner
def _cut_at_worst(pool: Pool, cuts: Cuts, spread: Floats, cut: int, enough: float) -> float:
    """The largest variance in `spread`, or any that is `enough`. Its direction is the new cut."""
    out_of_line()
    if pool.kind == WORST_DIRECTION:
        blend, product = cuts.reach[0], cuts.reach[1]
        # The start may be zero or miss the top, and rounding must not then steer the climb.
        mix(product, 1.0, product, _TILT * math.sqrt(cuts.spread[0, 0]), cuts.tilt)
        worst = _climb(spread, blend, product, enough)
        if worst < enough:
            worst = _top_eigenpair(spread, cuts.tilt, pool.tie, blend)
        project(cuts.solved, blend, 0.0, cuts.direction)
        multiply(cuts.spread, blend, product)
        cuts.variances[cut] = dot(blend, product)
    else:
        worst = 0.0
        for t in range(spread.shape[1]):
            worst = spread[0, t] if spread[0, t] > worst else worst
        target = position(spread[0], worst, pool.tie)
        mix(cuts.direction, 1.0, cuts.solved[target], 0.0, cuts.solved[target])
        cuts.variances[cut] = cuts.spread[0, target]
    project(pool.columns, cuts.direction, 0.0, cuts.on_rows[cut])
    multiply(pool.shifts, cuts.direction, cuts.on_shifts[cut])
    return worst


@inner
def minimax_loss(pool: Pool, tables: Tables, cuts: Cuts) -> float:
    """The loss of the current design. Its worst direction becomes the first cut."""
    for t in range(len(pool.targets)):
        project(tables.forms[0], pool.targets[t], 0.0, cuts.solved[t])
        if pool.kind == WORST_DIRECTION:
            multiply(pool.targets, cuts.solved[t], cuts.spread[t])
        else:
            cuts.spread[0, t] = dot(pool.targets[t], cuts.solved[t])
    return math.log(max(_cut_at_worst(pool, cuts, cuts.spread, ZERO, FAILED), 1e-300))


@inner
def _exact_score(
    pool: Pool, tables: Tables, cuts: Cuts, total: float, cut: int, to_beat: float
) -> float:
    """The score of the move at hand, exact if above `to_beat`. What limits it is the new cut."""
    out_of_line()
    vectors, x, y = tables.vectors, cuts.reach[0], cuts.reach[1]
    ratio, xx, xy, yy = woodbury(tables.forms[0], vectors, vectors[2], vectors[3])
    multiply(cuts.solved, vectors[ENTERING], x)
    multiply(cuts.solved, vectors[LEAVING], y)
    for t in range(len(cuts.spread)):
        mix(cuts.trial[t], 1.0, cuts.spread[t], 0.0, cuts.spread[t])
    if pool.kind == WORST_DIRECTION:
        add_to_form(cuts.trial, x, y, xx, xy, yy)
    else:
        for t in range(len(x)):
            cuts.trial[0, t] += x[t] * (xx * x[t] + 2.0 * xy * y[t]) + yy * y[t] * y[t]
    worst = _cut_at_worst(pool, cuts, cuts.trial, cut, total / to_beat)
    return total / worst if ratio > SINGULAR and worst > 0.0 else 0.0


@inner
def _tighten(
    tables: Tables, cuts: Cuts, cut: int, total: float, slot: int, block: int, old: int,
    floors: Floats, bounds: Floats,
) -> float:  # fmt: skip
    """Lower the bounds on one slot's swaps by one cut. Returns the top bound."""
    own, cross, on_rows = tables.own[0, block], tables.cross[0, slot], cuts.on_rows[cut]
    variance, shift, leaving, top = cuts.variances[cut], cuts.on_shifts[cut, block], own[old], 0
    b, scale = on_rows[old] + shift, total / variance
    for j in range(len(bounds)):
        a = on_rows[j] + shift
        bound = scale * trace_score(variance, own[j], leaving, cross[j], a * a, b * b, a * b)
        bound = bound if bound < bounds[j] else bounds[j]
        bound = bound if bound > floors[j] else 0.0
        bounds[j] = bound
        top = max(top, as_rank(bound))
    return as_score(top)


@inner
def _trade_may_beat(
    tally: Tally, tables: Tables, cuts: Cuts, n_cuts: int, total: float, slot: int, partner: int,
    score: float,
) -> bool:  # fmt: skip
    entering, leaving, shared = trade_terms(tally, tables, ZERO, slot, partner)
    slots = tally.slots
    for cut in range(min(n_cuts, MAX_CUTS)):
        u = cuts.on_rows[cut, slots[partner, ROW]] - cuts.on_rows[cut, slots[slot, ROW]]
        v = cuts.on_shifts[cut, slots[slot, BLOCK]] - cuts.on_shifts[cut, slots[partner, BLOCK]]
        a, b, variance = HALF_ROOT * (u + v), HALF_ROOT * (u - v), cuts.variances[cut]
        gain = trace_score(variance, entering, leaving, shared, a * a, b * b, a * b)
        if gain * total <= score * variance:
            return False
    return True


@inner
def best_minimax_move(
    pool: Pool, rules: Rules, tally: Tally, tables: Tables, cuts: Cuts, floors: Floats,
    loss: float, aspiration: float, step: int,
) -> tuple[int, int, int]:  # fmt: skip
    """As `best_smooth_move`. `minimax_loss` must have seen the current design."""
    slots, size, total, bounds = tally.slots, tally.size[0], math.exp(loss), tables.lines[0]
    best, best_slot, best_row, best_partner, n_cuts = SINGULAR, -1, 0, -1, 1
    margin = 1.0 + pool.tie
    for turn in range(size):
        slot = (turn + step) % size  # ties are common, and must not always go to the same slot
        old, block = slots[slot, ROW], slots[slot, BLOCK]
        least = aspiration if slots[slot, HELD_UNTIL] > step else 0.0
        fill(bounds, 1e100)
        bounds[old] = 0.0
        if rules.coupled:
            restrict(rules, tally, old, tables.lines[HAS_ROOM], bounds)
        applied, top = max(0, n_cuts - MAX_CUTS), FAILED
        while top > max(best * margin, least):
            if applied < n_cuts:
                cut = applied % MAX_CUTS
                top = _tighten(tables, cuts, cut, total, slot, block, old, floors, bounds)
                applied += 1
                continue
            row = position(bounds, top, pool.tie)
            bounds[row], to_beat = 0.0, max(best * margin, least, floors[row])
            take_in_hand(pool, slots, tables.vectors, slot, row, -ONE)
            score = _exact_score(pool, tables, cuts, total, n_cuts % MAX_CUTS, to_beat)
            n_cuts += 1
            if score > to_beat * (1.0 + 1e-12):
                best, best_slot, best_row = score, slot, row
    for slot in range(size if len(pool.shifts) > 1 else 0):
        for partner in range(slot):
            if not may_trade(slots, slot, partner):
                continue
            held = max(slots[slot, HELD_UNTIL], slots[partner, HELD_UNTIL]) > step
            least = max(best * margin, aspiration if held else 0.0)
            if _trade_may_beat(tally, tables, cuts, n_cuts, total, slot, partner, least):
                row = slots[partner, ROW]
                take_in_hand(pool, slots, tables.vectors, slot, row, partner)
                score = _exact_score(pool, tables, cuts, total, n_cuts % MAX_CUTS, least)
                n_cuts += 1
                if score > least * (1.0 + 1e-12):
                    best, best_slot, best_row, best_partner = score, slot, row, partner
    return best_slot, best_row, best_partner
