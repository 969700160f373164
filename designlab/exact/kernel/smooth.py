"""The best move under D, Ds and L, from Fedorov's exchange formulas.

A score is the factor by which a move improves the criterion. With d = aᵀV⁻¹a, a swap of b for a
multiplies det V by (1 + d_a)(1 - d_b) + (aᵀV⁻¹b)².
"""

import math

from designlab.checks import Floats
from designlab.compiling import ONE, ZERO, inner
from designlab.criteria.exchange import DETERMINANT, SUBSET
from designlab.exact.kernel.moves import as_rank, as_score, may_trade, restrict
from designlab.exact.kernel.tables import FAILED
from designlab.exact.layout import HAS_ROOM, HELD_UNTIL, Pool, Rules, Tables, Tally
from designlab.results import BLOCK, ROW

SINGULAR = 1e-9  # a ratio of determinants that is only rounding error


@inner
def determinant_ratio(entering: float, leaving: float, shared: float) -> float:
    return (1.0 + entering) * (1.0 - leaving) + shared * shared


@inner
def trace_score(
    total: float, entering: float, leaving: float, shared: float,
    entering2: float, leaving2: float, shared2: float,
) -> float:  # fmt: skip
    """The old trace over the new. Arguments that end in 2 are values of the second form."""
    ratio = determinant_ratio(entering, leaving, shared)
    drop = (1.0 - leaving) * entering2 + 2.0 * shared * shared2 - (1.0 + entering) * leaving2
    rest = ratio * total - drop
    return ratio * total / rest if (ratio > SINGULAR) & (rest > 0.0) else 0.0


@inner
def _subset_score(ratio: float, nuisance_ratio: float) -> float:
    return ratio / nuisance_ratio if (ratio > SINGULAR) & (nuisance_ratio > 0.0) else 0.0


@inner
def _score_swaps(
    kind: int, total: float, tables: Tables, slot: int, block: int, old: int,
    floors: Floats, least: float, scores: Floats,
) -> float:  # fmt: skip
    """Score every swap of one slot, as 0 where not above its floor. Returns the top score."""
    own, cross = tables.own[0, block], tables.cross[0, slot]
    own2, cross2 = tables.own[-1, block], tables.cross[-1, slot]
    leaving, leaving2, top = own[old], own2[old], 0
    if kind == DETERMINANT:
        for j in range(len(scores)):
            score = determinant_ratio(own[j], leaving, cross[j])
            score = score if (score > floors[j]) & (score > least) else 0.0
            scores[j] = score
            top = max(top, as_rank(score))
    elif kind == SUBSET:
        for j in range(len(scores)):
            ratio = determinant_ratio(own[j], leaving, cross[j])
            score = _subset_score(ratio, determinant_ratio(own2[j], leaving2, cross2[j]))
            score = score if (score > floors[j]) & (score > least) else 0.0
            scores[j] = score
            top = max(top, as_rank(score))
    else:
        for j in range(len(scores)):
            score = trace_score(total, own[j], leaving, cross[j], own2[j], leaving2, cross2[j])
            score = score if (score > floors[j]) & (score > least) else 0.0
            scores[j] = score
            top = max(top, as_rank(score))
    return as_score(top)


@inner
def trade_terms(
    tally: Tally, tables: Tables, form: int, slot: int, partner: int
) -> tuple[float, float, float]:
    """aᵀQa, bᵀQb and aᵀQb for the two vectors of a trade."""
    i, j = tally.slots[slot, ROW], tally.slots[partner, ROW]
    here, there, own = tally.slots[slot, BLOCK], tally.slots[partner, BLOCK], tables.own
    uu = own[form, here, i] + own[form, here, j] - 2.0 * tables.cross[form, slot, j]
    uv = 0.5 * (own[form, here, j] - own[form, there, j] - own[form, here, i] + own[form, there, i])
    between = tables.between[form]
    vv = between[here, here] + between[there, there] - 2.0 * between[here, there]
    return 0.5 * (uu + vv) + uv, 0.5 * (uu + vv) - uv, 0.5 * (uu - vv)


@inner
def position(scores: Floats, top: float, tie: float) -> int:
    """The first score that ties with `top`."""
    for j in range(len(scores)):
        if scores[j] >= top * (1.0 - tie):
            return j
    return 0


@inner
def best_smooth_move(
    pool: Pool, rules: Rules, tally: Tally, tables: Tables, floors: Floats,
    loss: float, aspiration: float, step: int,
) -> tuple[int, int, int]:  # fmt: skip
    """The move with the top score, or slot -1. A held slot moves only above `aspiration`."""
    slots, total, margin = tally.slots, math.exp(min(loss, 700.0)), 1.0 + pool.tie
    best, best_slot, best_partner, spare = 0.0, -1, -1, 0
    for slot in range(tally.size[0]):
        old, scores = slots[slot, ROW], tables.lines[spare]
        least = aspiration if slots[slot, HELD_UNTIL] > step else SINGULAR
        floor, floors[old] = floors[old], FAILED
        top = _score_swaps(
            pool.kind, total, tables, slot, slots[slot, BLOCK], old, floors, least, scores
        )
        floors[old] = floor
        if rules.coupled:
            top = restrict(rules, tally, old, tables.lines[HAS_ROOM], scores)
        if top > best * margin:
            best, best_slot, spare = top, slot, 1 - spare
    best_row = position(tables.lines[1 - spare], best, pool.tie)
    for slot in range(tally.size[0] if len(pool.shifts) > 1 else 0):
        for partner in range(slot):
            if not may_trade(slots, slot, partner):
                continue
            a, b, ab = trade_terms(tally, tables, ZERO, slot, partner)
            score = determinant_ratio(a, b, ab)
            if pool.kind != DETERMINANT:
                a2, b2, ab2 = trade_terms(tally, tables, ONE, slot, partner)
                if pool.kind == SUBSET:
                    score = _subset_score(score, determinant_ratio(a2, b2, ab2))
                else:
                    score = trace_score(total, a, b, ab, a2, b2, ab2)
            held = max(slots[slot, HELD_UNTIL], slots[partner, HELD_UNTIL]) > step
            least = max(best * margin, aspiration if held else SINGULAR)
            if score > least and abs(score - 1.0) > pool.tie:
                best, best_slot, best_partner = score, slot, partner
                best_row = slots[partner, ROW]
    return best_slot, best_row, best_partner
