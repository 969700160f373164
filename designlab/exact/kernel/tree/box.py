"""A node's box: whether it holds a design, and which of its counts a bound rules out."""

import math

from designlab.compiling import inner, out_of_line, proving
from designlab.exact.tree.layout import COST, FIRST, LOWER, NET, RUNS, SCORE, UPPER, Node, Tree
from designlab.linalg import EPS

# The lines of `by_group`. The first two count runs beyond the box's lower ends.
OWED, HEADROOM = range(2)
_UNSET = 1e300


@inner
def runs_left(tree: Tree, node: Node, size: int) -> float:
    """The runs left to choose, or -1 if the box holds no design. It trims the upper ends."""
    out_of_line()
    lower, upper = node.lines[LOWER], node.lines[UPPER]
    owed, headroom, room = node.by_group[OWED], node.by_group[HEADROOM], node.by_group[2]
    left, room[:] = tree.n_runs, 0.0
    for j in range(size):
        room[node.groups[j]] += lower[j]
    for group in range(len(owed)):
        left -= room[group]
        owed[group] = max(tree.lows[group] - room[group], 0.0)
        headroom[group], room[group] = tree.highs[group] - room[group], 0.0
    spare = left
    for group in range(len(owed)):
        spare -= owed[group]
    for j in range(size):
        group = node.groups[j]
        upper[j] = min(upper[j], lower[j] + min(headroom[group], owed[group] + spare))
        if upper[j] < lower[j]:
            return -1.0
        room[group] += upper[j] - lower[j]
    most = 0.0
    for group in range(len(owed)):
        headroom[group] = min(headroom[group], room[group])
        if headroom[group] < owed[group]:
            return -1.0
        most += headroom[group]
    return left if spare >= 0.0 and most >= left else -1.0


@inner
def move_inside(node: Node, size: int, left: float) -> None:
    """Make RUNS meet the box, the quotas and the total, keeping to its support if it can."""
    out_of_line()
    lower, upper, runs = node.lines[LOWER], node.lines[UPPER], node.lines[RUNS]
    owed, headroom = node.by_group[OWED], node.by_group[HEADROOM]
    have, wanted, room = node.by_group[2], node.by_group[3], node.by_group[4]
    have[:] = 0.0
    for j in range(size):
        runs[j] = min(max(runs[j], lower[j]), upper[j])
        have[node.groups[j]] += runs[j] - lower[j]
    total = least = most = 0.0
    for group in range(len(have)):
        wanted[group] = min(max(have[group], owed[group]), headroom[group])
        total, least, most = total + wanted[group], least + owed[group], most + headroom[group]
    ends, end = (headroom, most) if total < left else (owed, least)
    for group in range(len(have) if end != total else 0):
        wanted[group] += (ends[group] - wanted[group]) * (left - total) / (end - total)
    steps = node.lines[FIRST]
    for reach in (2.0, _UNSET):
        room[:] = 0.0
        for j in range(size):
            group, extra = node.groups[j], runs[j] - lower[j]
            is_short = have[group] < wanted[group]
            step = upper[j] - runs[j] if reach == _UNSET else min(upper[j] - runs[j], reach * extra)
            steps[j] = step if is_short else -extra
            room[group] += steps[j]
        is_done = True
        for group in range(len(have)):
            lack = wanted[group] - have[group]
            share = min(lack / room[group], 1.0) if abs(room[group]) > 1e-12 else 0.0
            have[group], room[group] = have[group] + share * room[group], share
            is_done &= abs(wanted[group] - have[group]) < 1e-9
        for j in range(size):
            runs[j] += room[node.groups[j]] * steps[j]
        if is_done:
            break


@inner
def _levels(node: Node, size: int, left: float) -> float:
    """Fill the best rows first. The net score at which the total, and each group, is then full."""
    out_of_line()
    lower, upper, waiting = node.lines[LOWER], node.lines[UPPER], node.lines[FIRST]
    owed, headroom, levels = node.by_group[2], node.by_group[3], node.by_group[4]
    spare, level = left, _UNSET
    for group in range(len(owed)):
        owed[group], headroom[group] = node.by_group[OWED, group], node.by_group[HEADROOM, group]
        spare, levels[group] = spare - owed[group], _UNSET
    for j in range(size):
        waiting[j] = node.lines[NET, j] if upper[j] > lower[j] else -_UNSET
    for _ in range(size):
        best, top = 0, waiting[0]
        for j in range(1, size):
            if waiting[j] > top:
                best, top = j, waiting[j]
        node.work[0] += size
        group, waiting[best] = node.groups[best], -_UNSET
        taken = min(upper[best] - lower[best], headroom[group], owed[group] + spare)
        paid = min(taken, owed[group])
        owed[group], headroom[group] = owed[group] - paid, headroom[group] - taken
        spare, left = spare - (taken - paid), left - taken
        if taken > 0.0 and (headroom[group] == 0.0 or spare == 0.0):
            levels[group] = top
        if spare == 0.0 and level == _UNSET:
            level = top
        if left <= 0.0:
            break
    for group in range(len(owed)):
        levels[group] = level if levels[group] == _UNSET else levels[group]
    return level


@proving
def excess(node: Node, size: int, left: float, weight: float, price: float, limit: float) -> float:
    """By how much weight × the scores of the runs left can pass `limit`, with the budget priced in.

    It is a dual bound, true for any levels. Counts that would use up all of it leave the box.
    """
    out_of_line()
    lower, upper, net = node.lines[LOWER], node.lines[UPPER], node.lines[NET]
    total = magnitude = price
    for j in range(size):
        net[j] = weight * node.lines[SCORE, j] - price * node.lines[COST, j]
        total -= price * node.lines[COST, j] * lower[j]
    level, levels = _levels(node, size, left), node.by_group[4]
    total, magnitude = total + level * left, 2.0 * magnitude + abs(level) * left + abs(limit)
    for group in range(len(levels)):
        premium = levels[group] - level
        term = premium * node.by_group[HEADROOM if premium > 0.0 else OWED, group]
        total, magnitude = total + term, magnitude + abs(term)
    gains = node.lines[FIRST]
    for j in range(size):
        gains[j] = net[j] - levels[node.groups[j]]
        term = max(gains[j], 0.0) * (upper[j] - lower[j])
        total, magnitude = total + term, magnitude + term
    slack = total - limit + (size + 8) * EPS * magnitude
    for j in range(size if slack > 0.0 else 0):
        if abs(gains[j]) * (upper[j] - lower[j]) > slack:
            affordable = math.floor(slack / abs(gains[j]))
            if gains[j] < 0.0:
                upper[j] = lower[j] + affordable
            else:
                lower[j] = upper[j] - affordable
    return slack
