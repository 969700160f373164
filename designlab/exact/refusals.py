"""When no design is to be had: why not, and what would work."""

from dataclasses import replace

import numpy as np

from designlab.checks import Floats, Indices
from designlab.constraints.whole_runs import NO_CAP, WholeRunSet
from designlab.errors import InfeasibleError, NotEstimableError
from designlab.exact.ranking import Ranking
from designlab.exact.starts import (
    faintest_tolerances,
    greedy_basis,
    preferred_rows,
    shortest_prefix,
)
from designlab.exact.valuation import Valuation, fixed_rows, required_directions
from designlab.linalg import orthonormal_basis
from designlab.problem import Problem
from designlab.wording import counted


def _free_basis(
    problem: Problem,
    existing: Floats,
    allowed: WholeRunSet,
    order: Indices,
    tolerance: float | None = 1e-8,
) -> Indices:
    """Independent rows in this order, regardless of the quotas and the number of runs."""
    highs = np.full_like(allowed.highs, NO_CAP)
    free = replace(allowed, n_runs=None, lows=0 * allowed.lows, highs=highs)
    return greedy_basis(problem.space, existing, free, order, tolerance)


def require_enough(problem: Problem, allowed: WholeRunSet) -> None:
    """Refuse too few runs, or too small a budget, for a criterion that needs every parameter."""
    rank, n_runs = problem.space.rank, allowed.n_runs
    nuisance, existing = problem.nuisance, fixed_rows(problem)
    if len(required_directions(problem)) < rank:
        return
    earlier = np.column_stack([existing, np.tile(nuisance.existing, (len(existing), 1))])
    known = orthonormal_basis(earlier, problem.space.span.noise).shape[1]
    needed = rank + nuisance.n_columns - known
    if n_runs is not None and n_runs < needed:
        unknowns = counted(rank, "parameter")
        if nuisance.n_columns:
            unknowns += f" and {counted(nuisance.n_columns, 'block effect')}"
        if known:
            unknowns += f", of which the existing runs account for {known}"
        raise NotEstimableError(
            f"too few runs: {n_runs} cannot estimate {unknowns}; at least {needed} are needed"
        )
    if allowed.budget is None:
        return
    unquoted = replace(allowed, lows=0 * allowed.lows, highs=allowed.highs + NO_CAP)
    order, designs = allowed.by_cost(), []
    # Passing over a cheap row that adds a direction, however faintly, would overstate the cost.
    for tolerance in faintest_tolerances(problem.space):
        counts = np.zeros(problem.space.n_rows, np.int64)
        counts[_free_basis(problem, existing, allowed, order, tolerance)] = 1
        designs.append(unquoted.cheapest(counts))
        if allowed.affords(designs[-1]):
            return
    counts = min(designs, key=allowed.costs.dot)
    raise InfeasibleError(
        f"the budget of {allowed.budget:g} is too small: {counted(counts.sum(), 'run')} "
        f"that can estimate the model cost at least {allowed.costs @ counts:.12g}"
    )


def none_found(valuation: Valuation, allowed: WholeRunSet, ranking: Ranking) -> NotEstimableError:
    """The error for a search that met no estimable design. It describes one that would be."""
    problem = valuation.problem
    order = preferred_rows(valuation, ranking)
    bases = [_free_basis(problem, valuation.existing, allowed, order)]
    if allowed.budget is not None:
        bases.append(_free_basis(problem, valuation.existing, allowed, allowed.by_cost()))
    bases = [basis[: shortest_prefix(valuation, basis)] for basis in bases]
    basis = min(bases, key=lambda rows: allowed.costs[rows].sum())
    example = counted(len(basis), "run")
    if allowed.budget is not None:
        example += f" that cost {allowed.costs[basis].sum():.12g}"
    totals = allowed.on(basis).group_runs(np.ones(len(basis)))
    named = zip(allowed.labels, totals[1:], strict=True)
    shares = [f"{total} in group {label!r}" for label, total in named]
    if shares:
        example += f" ({', '.join(shares)}, and {totals[0]} elsewhere)"
    if valuation.nuisance.n_columns:
        example += f", and {valuation.nuisance.n_columns} more for the block effects"
    size = "" if allowed.n_runs is None else f" of {counted(allowed.n_runs, 'run')}"
    return NotEstimableError(
        f"no design{size} was found that meets the restrictions and can estimate what "
        f"{problem.objective.description} asks for. It would work with room for {example}"
    )
