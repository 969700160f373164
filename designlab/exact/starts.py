"""First designs: the rounded relaxation, and designs built around rows that span the model."""

from collections.abc import Iterator

import numpy as np

from designlab import ties
from designlab.checks import Counts, Floats, Indices
from designlab.constraints.whole_runs import WholeRunSet
from designlab.exact.ranking import Ranking
from designlab.exact.valuation import Trial, Valuation
from designlab.linalg import RANK_TOLERANCE, independent_rows, orthonormal_basis, squared_norms
from designlab.rounding import apportion
from designlab.rows.space import Space

_DEALS = 4
_CHUNK = 4096
# The relaxation leaves equal weights unequal by far more than rounding.
_TIE = 1e-6


def first_trials(
    valuation: Valuation, allowed: WholeRunSet, ranking: Ranking, rng: np.random.Generator
) -> list[Trial]:
    """Designs that meet the restrictions; at least one, though perhaps none is estimable."""
    # Any part of a design is completed most cheaply from the rows of the cheapest design.
    spare = np.zeros(0, np.intp)
    if allowed.is_capped or allowed.is_coupled:
        spare = np.flatnonzero(allowed.cheapest())
    trials: list[Trial] = []

    def add(rows: Indices, counts: Counts) -> None:
        if not allowed.on(rows).allows(counts):
            return
        rows, counts = rows[counts > 0], counts[counts > 0]
        for deal in range(1 if allowed.block_sizes is None else _DEALS):
            order = rng.permutation(len(rows)) if deal else np.arange(len(rows))
            trials.append(valuation.trial(_deal(rows[order], counts[order], allowed)))
            if trials[-1].is_regular:
                return

    def add_around(basis: Indices) -> None:
        rows = np.unique(np.concatenate([ranking.support, spare, basis]))
        wanted = np.zeros(len(rows))
        wanted[np.searchsorted(rows, ranking.support)] = ranking.allocation
        add(rows, _round(allowed.on(rows), np.isin(rows, basis).astype(np.int64), wanted))

    add_around(np.zeros(0, np.intp))
    n_runs, n_rows = allowed.n_runs, valuation.problem.space.n_rows
    if n_runs is not None and n_runs >= len(ranking.support):
        # Handicaps settle the ties among equal weights, and among weights in simple ratios.
        uneven = ranking.allocation * (1 + _TIE / 10 * ties.handicaps(len(ranking.support)))
        add(ranking.support, apportion(uneven, n_runs))
    if n_runs is not None and allowed.is_capped and len(ranking.support) > 2 * n_runs:
        # The heaviest of many light weights may all be alike. Even steps keep their proportions.
        reached = ties.binned(np.cumsum(ranking.allocation), 1).astype(np.int64)
        add(ranking.support, np.diff(reached, prepend=0))
    if n_runs is not None and n_runs % n_rows == 0:
        # A replicated full factorial is often optimal, and the relaxation's support is sparser.
        add(np.arange(n_rows), np.full(n_rows, n_runs // n_rows))
    if not any(trial.is_regular for trial in trials):
        for basis in _bases(valuation, allowed, ranking):
            add_around(basis)
    return trials


def _bases(valuation: Valuation, allowed: WholeRunSet, ranking: Ranking) -> Iterator[Indices]:
    """Strong rows, then cheap ones, that span the model or just what must be estimated."""
    preferred = preferred_rows(valuation, ranking)
    orders = [np.concatenate([preferred, ranking.ranked]) if allowed.is_coupled else preferred]
    if allowed.budget is not None:
        orders.append(allowed.by_cost())
    space = valuation.problem.space
    # A faint direction is a last resort, for when no other is within the restrictions.
    faint = ((orders[-1], tolerance) for tolerance in faintest_tolerances(space))
    for order, tolerance in *((order, 1e-4) for order in orders), *faint:
        basis = greedy_basis(space, valuation.existing, allowed, order, tolerance)
        yield basis
        if valuation.may_be_singular:
            yield basis[: shortest_prefix(valuation, basis)]


def preferred_rows(valuation: Valuation, ranking: Ranking) -> Indices:
    """The relaxation's support with its strongest rows first, then rows that span all others."""
    weighted = valuation.rows(ranking.support) * np.sqrt(ranking.allocation)[:, None]
    order = np.concatenate([independent_rows(weighted), ties.descending(ranking.allocation, _TIE)])
    return np.concatenate([ranking.support[order], valuation.problem.spanning_space.spanning])


def shortest_prefix(valuation: Valuation, basis: Indices) -> int:
    """How many of these independent rows it takes to estimate what is required."""
    earlier = orthonormal_basis(valuation.existing, valuation.problem.space.span.noise).T
    rows = np.concatenate([earlier, valuation.problem.space.take(basis)])
    shares = np.abs(valuation.required @ np.linalg.qr(rows.T)[0]).max(axis=0, initial=0)
    return int(np.flatnonzero(shares[len(earlier) :] > 1e-10).max(initial=-1)) + 1


def faintest_tolerances(space: Space) -> tuple[float, None]:
    """For `greedy_basis`. Both are needed, because each sees directions that the other misses."""
    return space.span.noise, None


def greedy_basis(
    space: Space, existing: Floats, allowed: WholeRunSet, order: Indices, tolerance: float | None
) -> Indices:
    """Take each row in turn that adds a direction and leaves the quotas within reach.

    In order of cost, and without quotas, this is the cheapest basis (Rado–Edmonds).
    `tolerance` is for whitened rows. With None, a direction need only be above rounding in the
    caller's columns: whitening magnifies that rounding in some directions, but not in all.
    """
    axes, noise = None, space.span.noise
    if tolerance is None:
        axes, noise, tolerance = space.span.factor, RANK_TOLERANCE, RANK_TOLERANCE
    spanned = orthonormal_basis(existing if axes is None else existing @ axes, noise)
    totals = np.zeros(len(allowed.lows), np.int64)
    spare = (allowed.n_runs or allowed.max_runs) - int(allowed.lows.sum())
    chosen: list[int] = []
    for start in range(0, len(order), _CHUNK):
        if spanned.shape[1] == space.rank:
            break
        chunk = order[start : start + _CHUNK]
        rows, groups = space.take(chunk), allowed.groups[chunk]
        if axes is not None:
            rows = rows @ axes
        least = np.where(allowed.caps[chunk] > 0, tolerance**2 * squared_norms(rows), np.inf)
        residuals = rows - rows @ spanned @ spanned.T
        while spanned.shape[1] < space.rank:
            has_room = totals < (allowed.highs if spare > 0 else allowed.lows)
            useful = has_room[groups] & (squared_norms(residuals) > least)
            if not useful.any():
                break
            first = int(useful.argmax())
            direction = residuals[first] - spanned @ (residuals[first] @ spanned)
            direction /= np.linalg.norm(direction)
            spanned = np.column_stack([spanned, direction])
            residuals -= np.outer(residuals @ direction, direction)
            spare -= int(totals[groups[first]] >= allowed.lows[groups[first]])
            totals[groups[first]] += 1
            chosen.append(chunk[first])
    return np.array(chosen, np.intp)


def _round(allowed: WholeRunSet, given: Counts, wanted: Floats) -> Counts:
    """Counts near `wanted` that hold `given`, and that meet the restrictions if any such do."""
    for share in (1.0, 0.9, 0.7, 0.4, 0.0):
        counts = np.maximum(given, np.minimum(share * wanted + _TIE, allowed.caps).astype(int))
        if not allowed.allows(cheapest := allowed.cheapest(counts)):
            continue
        largest_remainders = ties.descending(wanted - counts, _TIE, scale=1.0)
        nearest = allowed.fill(counts, largest_remainders, most=1)
        nearest = allowed.fill(nearest, largest_remainders)
        return nearest if allowed.allows(nearest) else cheapest
    return cheapest


def _deal(rows: Indices, counts: Counts, allowed: WholeRunSet) -> Counts:
    """Slots for these runs, with each row's repeats spread evenly over the blocks."""
    sizes = allowed.block_sizes
    if sizes is None:
        return np.column_stack([rows, np.zeros_like(counts), counts]).astype(np.int64)
    turns = np.concatenate([(np.arange(size) + 0.5) / size for size in sizes])
    blocks = np.repeat(np.arange(len(sizes)), sizes)[np.argsort(turns, kind="stable")]
    pairs = np.column_stack([np.repeat(rows, counts), blocks])
    return np.column_stack(np.unique(pairs, axis=0, return_counts=True)).astype(np.int64)
