"""A problem as the tree takes it: copies merged, symmetries orthogonal, rounding allowed for."""

import numpy as np

from designlab.appraisal import prior_effect
from designlab.checks import Counts, Floats, Indices
from designlab.constraints.whole_runs import BUDGET_SLACK, WholeRunSet
from designlab.criteria.exchange import SUBSET, TRACE
from designlab.exact.ranking import Ranking
from designlab.exact.tree.layout import LOWER, Tree
from designlab.exact.tree.symmetry import symmetries
from designlab.exact.valuation import Valuation
from designlab.linalg import EPS, inverse_root, squared_norms

# Where the optimum may be singular, a fainter ridge gives a poorer witness.
_RIDGE, _SINGULAR_RIDGE = 1e-10, 1e-5
# Counts that are worked out from costs err on the high side.
_AMPLE = 1 + 1e-9


class Posed:
    """The `tree` on some candidates, and the `box` at its root."""

    def __init__(
        self, valuation: Valuation, allowed: WholeRunSet, ranking: Ranking, candidates: Indices
    ) -> None:
        space, local = valuation.problem.space, allowed.on(candidates)
        costs = local.costs / (local.budget * BUDGET_SLACK) if local.budget else 0 * local.costs
        first, self._places = _distinct(space.source.take(candidates), local.groups, costs)
        self._valuation, self._candidates, self._caps = valuation, candidates, local.caps
        n_runs = local.n_runs or _most_runs(local, costs)
        groups, costs = local.groups[first], costs[first]
        caps = np.minimum(np.bincount(self._places, local.caps), n_runs)
        caps = np.minimum(caps, _AMPLE // np.maximum(costs, 1e-300))
        relaxed = np.zeros(space.n_rows)
        relaxed[ranking.support] = ranking.allocation
        runs = np.bincount(self._places, relaxed[candidates]).astype(float)
        stiffness = _stiffness(costs, runs, local.n_runs is None) if local.budget else 0.0

        # Every symmetry keeps this average design, so they are orthogonal where it has V = I.
        rows = valuation.rows(candidates[first])
        average = rows * np.sqrt(caps * n_runs / max(caps.sum(), n_runs))[:, None]
        turn = inverse_root(np.concatenate([average, valuation.earlier, 1e-6 * np.eye(space.rank)]))
        rows, earlier = rows @ turn, valuation.earlier @ turn
        scales = np.abs(turn.diagonal()[valuation.n_nuisance :])
        self._offset = 0.0 if valuation.kind == TRACE else -2 * float(np.log(scales).sum())
        slip, hidden = _rounding(valuation, turn, rows, space.take(candidates[first]), caps, n_runs)

        lows, highs = local.lows.astype(float), local.highs.astype(float)
        if local.n_runs is None:
            # One more row, of zeros, holds the runs not made.
            rows, groups = np.vstack([rows, np.zeros(space.rank)]), np.append(groups, len(lows))
            costs, caps = np.append(costs, 0), np.append(caps, n_runs)
            lows, highs = np.append(lows, 0), np.append(highs, n_runs)
            runs = np.append(runs, n_runs - runs.sum())
        self.box = np.array([0 * caps, caps, runs])
        self.tree = Tree(
            rows=np.ascontiguousarray(rows),
            base=earlier.T @ earlier + hidden * np.eye(space.rank),
            kind=valuation.kind,
            contrasts=np.ascontiguousarray(valuation.targets @ turn),
            n_nuisance=valuation.n_nuisance,
            power=valuation.power,
            slip=slip,
            ridge=_SINGULAR_RIDGE if valuation.may_be_singular else _RIDGE,
            n_runs=float(n_runs),
            groups=np.ascontiguousarray(groups),
            lows=lows,
            highs=highs,
            costs=np.ascontiguousarray(costs),
            stiffness=stiffness * valuation.power,
            images=np.zeros((len(rows), 0), np.int16),
        )

    def find_symmetries(self, most: int) -> None:
        tree, identity = self.tree, np.eye(len(self.tree.base))
        described = np.column_stack([tree.groups, tree.costs, *self.box[:2]])
        kinds = np.unique(described, axis=0, return_inverse=True)[1].ravel()
        contrasts = identity[tree.n_nuisance :] if tree.kind == SUBSET else tree.contrasts
        group, error = symmetries(tree.rows, kinds, tree.base, contrasts, most)
        if len(group) > 1:
            # A mirror image is the same design on rows that are slightly off.
            trace = len(identity) + tree.n_runs * squared_norms(tree.rows).max()
            self.tree = tree._replace(
                base=tree.base + 4 * error * np.sqrt(tree.power) * trace * identity,
                slip=tree.slip + error,
                images=np.ascontiguousarray(group.T),
            )

    def loss(self, score: float) -> float:
        return self._valuation.loss(score) + self._offset

    def score(self, loss: float) -> float:
        return self._valuation.score(loss - self._offset)

    def slots(self, box: Floats) -> Counts:
        """The design that a closed box holds. Copies take their runs in order."""
        left, slots = box[LOWER].astype(np.int64), []
        for at in np.flatnonzero(left[self._places]):
            if count := min(left[self._places[at]], self._caps[at]):
                slots.append([self._candidates[at], 0, count])
                left[self._places[at]] -= count
        return np.array(slots, np.int64).reshape(-1, 3)


def _rounding(
    valuation: Valuation, turn: Floats, rows: Floats, whitened: Floats, caps: Floats, n_runs: int
) -> tuple[float, float]:
    """The share by which the contrasts may be off, and a multiple of I that covers the error in V.

    Criteria grow with V, so bounds for V plus that multiple hold for the true rows too.
    """
    problem, earlier = valuation.problem, valuation.earlier @ turn
    span, rank = problem.space.span, problem.space.rank

    def most(per_run: Floats) -> float:
        return float(min(n_runs * per_run.max(), caps @ per_run))

    # A row a that is off by δ adds at most 2|a||δ| in any direction.
    stretch = np.linalg.norm(valuation.to_whitened, 2) * np.linalg.norm(turn, 2)
    products = most(np.sqrt(squared_norms(rows) * squared_norms(whitened)))
    products += np.sqrt(squared_norms(earlier) * squared_norms(valuation.existing)).sum()
    hidden = 2 * span.rounding_error * stretch * products
    if problem.prior is not None:
        witness = (valuation.to_whitened @ turn).T
        hidden += prior_effect(problem, problem.prior.remainder, witness) * problem.relaxation.unit
    # A singular design counts as reaching a contrast that it misses by the span's tolerance.
    slip = problem.space.slip + 4 * rank**2 * EPS + span.range_tolerance * valuation.may_be_singular
    hidden += 2 * slip * (most(squared_norms(rows)) + squared_norms(earlier).sum())
    if valuation.kind == TRACE:
        slip += span.rounding_error * stretch / np.linalg.norm(valuation.targets @ turn)
    return float(slip), float(hidden)


def _stiffness(costs: Floats, runs: Floats, is_free: bool) -> float:
    """About the curvature of log φ in the spending. Much more would stall the moves."""
    total = max(runs.sum(), 1)
    mean = costs @ runs / total
    spread = mean if is_free else max(costs.std(), np.sqrt((costs - mean) ** 2 @ runs / total))
    return float(max(spread * total, 1e-3) ** -2)


def _distinct(rows: Floats, groups: Counts, costs: Floats) -> tuple[Indices, Indices]:
    """One of each set of rows that differ at most in sign, in their order, and each row's set."""
    signs = np.sign(rows[np.arange(len(rows)), (rows != 0).argmax(axis=1)])
    keys = np.column_stack([rows * signs[:, None], groups, costs])
    _, first, places = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    return np.sort(first), np.argsort(np.argsort(first))[places.ravel()]


def _most_runs(allowed: WholeRunSet, costs: Floats) -> int:
    """No design has more runs than the budget buys of the cheapest."""
    order = np.argsort(costs)
    counts, costs = allowed.fullest(order)[order], costs[order]
    left = _AMPLE - np.append(0, np.cumsum(counts * costs)[:-1])
    return int(
        np.where(costs > 0, np.minimum(counts, left.clip(0) // costs.clip(1e-300)), counts).sum()
    )
