"""The moves, and the restrictions on them.

A swap replaces one run of a slot by a row of the pool. A trade exchanges two runs between their
blocks. Both add aaᵀ - bbᵀ to V, so the same formulas score them. A move is (slot, row, partner),
where the partner is the other slot of a trade, and -1 for a swap.
"""

import numpy as np

from designlab.checks import Counts, Floats
from designlab.compiling import ZERO, inner, out_of_line
from designlab.exact.kernel.tables import ENTERING, LEAVING, add_two, mix
from designlab.exact.layout import HELD_UNTIL, Pool, Rules, Tally
from designlab.results import BLOCK, COUNT, ROW

HALF_ROOT = 0.5**0.5


@inner
def as_rank(score: float) -> int:
    """A score's bits, which sort as scores do. LLVM vectorises a maximum only of integers."""
    return np.float64(score).view(np.int64)  # type: ignore[return-value]


@inner
def as_score(rank: int) -> float:
    return np.int64(rank).view(np.float64)


@inner
def take_in_hand(
    pool: Pool, slots: Counts, vectors: Floats, slot: int, row: int, partner: int
) -> None:
    """Make this the move at hand."""
    out_of_line()
    old, new, shift = pool.rows[slots[slot, ROW]], pool.rows[row], pool.shifts[slots[slot, BLOCK]]
    if partner < 0:
        mix(vectors[ENTERING], 1.0, new, 1.0, shift)
        mix(vectors[LEAVING], 1.0, old, 1.0, shift)
        return
    # A trade adds uvᵀ + vuᵀ, with u the change of row and v the difference of the blocks.
    other = pool.shifts[slots[partner, BLOCK]]
    mix(vectors[ENTERING], HALF_ROOT, new, -HALF_ROOT, old)
    mix(vectors[LEAVING], HALF_ROOT, new, -HALF_ROOT, old)
    add_two(vectors[ENTERING], HALF_ROOT, shift, -HALF_ROOT, other, 0.0)
    add_two(vectors[LEAVING], -HALF_ROOT, shift, HALF_ROOT, other, 0.0)


@inner
def may_trade(slots: Counts, slot: int, partner: int) -> bool:
    return bool(
        slots[slot, BLOCK] != slots[partner, BLOCK] and slots[slot, ROW] != slots[partner, ROW]
    )


@inner
def has_room(rules: Rules, tally: Tally, row: int) -> bool:
    return bool(tally.group_runs[rules.groups[row]] < rules.highs[rules.groups[row]])


@inner
def leeway(rules: Rules, tally: Tally, old: int) -> tuple[int, bool, float]:
    """For a run that leaves: its group, whether that can spare it, and what the next may cost."""
    group = rules.groups[old]
    most = rules.budget - tally.spent[0] + rules.costs[old]
    return group, tally.group_runs[group] > rules.lows[group], most


@inner
def fits(limits: tuple[int, bool, float], group: int, room: bool, cost: float) -> bool:
    """Whether the quotas and the budget let a row enter, given the `leeway` of one that leaves."""
    return (cost <= limits[2]) & ((group == limits[0]) | (limits[1] & room))


@inner
def restrict(rules: Rules, tally: Tally, old: int, rooms: Floats, scores: Floats) -> float:
    """Zero the scores of rows that may not replace `old`, weigh the rest, and return the top."""
    out_of_line()
    groups, costs, appeal = rules.groups, rules.costs, rules.appeal
    top, scale, limits = 0, 1.0 / appeal[old], leeway(rules, tally, old)
    for j in range(len(scores)):
        score = scores[j] * appeal[j] * scale
        score = score if fits(limits, groups[j], rooms[j] > 0.0, costs[j]) else 0.0
        scores[j] = score
        top = max(top, as_rank(score))
    return as_score(top)


@inner
def add_runs(rules: Rules, tally: Tally, row: int, block: int, runs: int, held_until: int) -> int:
    """Add runs, or take them away. Returns their slot, which stays in place even if now empty."""
    out_of_line()
    slots, slot = tally.slots, tally.size[0]
    for s in range(tally.size[0]):
        if slots[s, ROW] == row and slots[s, BLOCK] == block:
            slot = s
    if slot == tally.size[0]:
        slots[slot, ROW], slots[slot, BLOCK], slots[slot, COUNT] = row, block, 0
        tally.size[0] += 1
    slots[slot, COUNT] += runs
    slots[slot, HELD_UNTIL] = held_until
    tally.row_runs[row] += runs
    tally.group_runs[rules.groups[row]] += runs
    tally.spent[0] += runs * rules.costs[row]
    return int(slot)


@inner
def record(rules: Rules, tally: Tally, slot: int, row: int, partner: int, held_until: int) -> None:
    """Make a move in the tally. New slots go to the end, and empty ones wait for `compact`."""
    out_of_line()
    old, block = tally.slots[slot, ROW], tally.slots[slot, BLOCK]
    for side in range(1 if partner < 0 else 2):
        for runs in range(-1, 2, 2):
            entering = (runs > 0) == (side == 0)
            add_runs(rules, tally, row if entering else old, block, runs, held_until * (runs > 0))
        block = tally.slots[partner, BLOCK]


@inner
def compact(tally: Tally, cross: Floats) -> None:
    """Drop the empty slots, and their rows of the tables."""
    out_of_line()
    for slot in range(tally.size[0] - 1, -1, -1):
        if tally.slots[slot, COUNT] == 0:
            tally.size[0] -= 1
            last = tally.size[0]
            for k in range(4):
                tally.slots[slot, k] = tally.slots[last, k]
            for form in range(len(cross)):
                mix(cross[form, slot], 1.0, cross[form, last], 0.0, cross[form, last])


@inner
def load(rules: Rules, tally: Tally, slots: Counts, size: int) -> None:
    """Make the first `size` of these slots the current design."""
    for j in range(len(tally.row_runs)):
        tally.row_runs[j] = 0
        tally.group_runs[rules.groups[j]] = 0
    tally.size[0], tally.spent[0] = 0, 0.0
    for s in range(size):
        add_runs(rules, tally, slots[s, ROW], slots[s, BLOCK], slots[s, COUNT], ZERO)
