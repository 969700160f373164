"""Improve a node's fractional design by moving runs from one row to another.

Nothing here is trusted: a better design only gives a better witness. The budget enters as an
augmented Lagrangian, since no move between two rows keeps both the total and the cost.
"""

from designlab.checks import Floats
from designlab.compiling import ONE, inner, out_of_line
from designlab.criteria.exchange import DETERMINANT, TRACE
from designlab.exact.kernel.tree.matrices import combine, dot
from designlab.exact.tree.layout import (
    COST,
    FIRST,
    LEVERAGE,
    LOWER,
    NET,
    RUNS,
    SCORE,
    SECOND,
    UPPER,
    Node,
    Tree,
)
from designlab.ties import TOLERANCE

_DUST = 1e-10
_NONE = 1e300


@inner
def _products(tree: Tree, node: Node, size: int, row: int) -> None:
    """Both forms between one row and all: SECOND for the gradient, and FIRST for the inverse."""
    out_of_line()
    given, r = tree.rows[node.usable[row]], len(node.root)
    combine(given, node.gradient, r, r, node.vectors[1])
    combine(node.vectors[1], node.columns, r, size, node.lines[SECOND])
    if tree.kind != DETERMINANT:
        combine(given, node.inverse, r, r, node.vectors[0])
        combine(node.vectors[0], node.columns, r, size, node.lines[FIRST])


@inner
def _add_runs(tree: Tree, node: Node, size: int, row: int, amount: float) -> None:
    """Sherman and Morrison's update, from this row's `_products`."""
    out_of_line()
    x, y, r = node.vectors[0], node.vectors[1], len(node.root)
    g, h = node.lines[FIRST], node.lines[SECOND]
    leverages, scores = node.lines[LEVERAGE], node.lines[SCORE]
    node.lines[RUNS, row] += amount
    if tree.kind == DETERMINANT:
        shrink = amount / max(1.0 + amount * h[row], _DUST)
        for j in range(size):
            scores[j] -= shrink * h[j] * h[j]
        for a in range(r):
            for b in range(r):
                node.gradient[a, b] -= shrink * y[a] * y[b]
        return
    shrink = amount / max(1.0 + amount * g[row], _DUST)
    on_x, mixed, on_y = shrink * shrink * h[row], -shrink, 0.0
    if tree.kind != TRACE:
        on_y = amount / max(1.0 + amount * (g[row] - h[row]), _DUST)
        on_x, mixed = on_y - shrink, -on_y
    for j in range(size):
        leverages[j] -= shrink * g[j] * g[j]
        scores[j] += (on_x * g[j] + 2.0 * mixed * h[j]) * g[j] + on_y * h[j] * h[j]
    for a in range(r):
        with_x, with_y = on_x * x[a] + mixed * y[a], mixed * x[a] + on_y * y[a]
        for b in range(r):
            node.inverse[a, b] -= shrink * x[a] * x[b]
            node.gradient[a, b] += with_x * x[b] + with_y * y[b]


@inner
def _entering(tree: Tree, node: Node, size: int, totals: Floats) -> int:
    """The row that most outscores one which the quotas let it replace, or -1."""
    out_of_line()
    lower, upper, runs, net = (
        node.lines[LOWER],
        node.lines[UPPER],
        node.lines[RUNS],
        node.lines[NET],
    )
    floors, spared = node.by_group[3], _NONE
    floors[:] = _NONE if len(totals) > 1 else 0.0
    if len(totals) > 1:
        for j in range(size):
            if runs[j] > lower[j] + _DUST:
                floors[node.groups[j]] = min(floors[node.groups[j]], net[j])
        for group in range(len(totals)):
            if totals[group] > tree.lows[group] + _DUST:
                spared = min(spared, floors[group])
        for group in range(len(totals)):
            if totals[group] < tree.highs[group] - _DUST:
                floors[group] = min(floors[group], spared)
    best, top = -ONE, -_NONE / 2
    for j in range(size):
        lead = net[j] - floors[node.groups[j]] if runs[j] < upper[j] - _DUST else -_NONE
        if lead > top:
            best, top = j, lead + TOLERANCE * abs(net[j])
    return best


@inner
def ascend(tree: Tree, node: Node, size: int, price: float, n_steps: int) -> float:
    """Take some steps from the forms as they stand. Returns the new price of the budget."""
    out_of_line()
    lower, upper, runs, net = (
        node.lines[LOWER],
        node.lines[UPPER],
        node.lines[RUNS],
        node.lines[NET],
    )
    costs, scores, h = node.lines[COST], node.lines[SCORE], node.lines[SECOND]
    is_plain, r = tree.kind == DETERMINANT, len(node.root)
    leverages, g = (scores, h) if is_plain else (node.lines[LEVERAGE], node.lines[FIRST])
    totals, bend = node.by_group[2], 0.0 if tree.kind == TRACE else 1.0
    totals[:] = 0.0
    for j in range(size):
        totals[node.groups[j]] += runs[j]
    price += tree.stiffness * (dot(costs, runs, size) - 1.0)
    for _ in range(n_steps):
        for j in range(size):
            net[j] = scores[j] - max(price, 0.0) * costs[j]
        row = _entering(tree, node, size, totals)
        if row < 0:
            break
        node.work[0] += (100 + size * 5 + (size + 2 * r) * r * 0.4) * (1.0 if is_plain else 1.7)
        _products(tree, node, size, row)
        own, leaving, amount, top = node.groups[row], row, 0.0, 0.0
        # Runs that are dearer must score more, and the logarithm bends by the square of that.
        stiffness = tree.stiffness * (price > 0.0) + max(price, 0.0) ** 2 * r / tree.power
        for j in range(size):
            if runs[j] <= lower[j]:
                continue
            slope, group = net[row] - net[j], node.groups[j]
            most = min(upper[row] - runs[row], runs[j] - lower[j])
            if group != own:
                most = min(most, tree.highs[own] - totals[own], totals[group] - tree.lows[group])
            if min(slope, most) <= 0.0:
                continue
            curve = leverages[row] * scores[j] + leverages[j] * scores[row] - 2.0 * g[j] * h[j]
            curve -= bend * (scores[row] * scores[j] - h[j] * h[j])
            curve = max(curve, 0.0) + 0.5 * stiffness * (costs[row] - costs[j]) ** 2
            step = most if 2.0 * curve * most <= slope else 0.5 * slope / curve
            gain = step * (slope - curve * step)
            if gain > top:
                leaving, amount, top = j, step, gain * (1.0 + TOLERANCE)
        if top < 1e-15:
            break
        _add_runs(tree, node, size, row, amount)
        _products(tree, node, size, leaving)
        _add_runs(tree, node, size, leaving, -amount)
        totals[own] += amount
        totals[node.groups[leaving]] -= amount
        price += tree.stiffness * amount * (costs[row] - costs[leaving])
    return max(price, 0.0)
