"""When no design is to be had: why not, and what would work."""

from dataclasses import replace

import numpy as np

from designlab.checks import Floats, Indices
from designlab.errors import DesignError, InfeasibleError, NotEstimableError
from designlab.exact.blocking import Blocking
from designlab.exact.guide import Guide
from designlab.exact.landscape import Landscape, required_directions
from designlab.exact.restrictions import NO_CAP, Restrictions
from designlab.exact.starts import (
    faintest_tolerances,
    greedy_basis,
    preferred_rows,
    shortest_prefix,
)
from designlab.linalg import orthonormal_basis
from designlab.problem import Problem


def _counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def _free_basis(
    problem: Problem,
    existing: Floats,
    restrictions: Restrictions,
    order: Indices,
    tolerance: float | None = 1e-8,
) -> Indices:
    """Independent rows in this order, regardless of the quotas and the number of runs."""
    highs = np.full_like(restrictions.highs, NO_CAP)
    free = replace(restrictions, n_runs=None, lows=0 * restrictions.lows, highs=highs)
    return greedy_basis(problem.space, existing, free, order, tolerance)


def require_unweighted(problem: Problem) -> None:
    """A block adds a constant to each row, which is wrong for rows that carry a weight."""
    model, some = problem.inputs.model, problem.space.spanning
    if model is None:
        return
    unweighted = model.prediction_rows(model.settings(some))
    if not np.allclose(problem.inputs.source.take(some), unweighted, rtol=1e-7, atol=1e-12):
        raise DesignError(
            "blocks need runs of equal variance, so they do not go with family= or variance=; "
            "make the block a factor of the model, and give each of its levels a quota"
        )


def require_enough(
    problem: Problem, blocking: Blocking, existing: Floats, restrictions: Restrictions
) -> None:
    """Refuse too few runs, or too small a budget, for a criterion that needs every parameter."""
    rank, n_runs = problem.space.rank, restrictions.n_runs
    if len(required_directions(problem)) < rank:
        return
    earlier = np.column_stack([existing, np.tile(blocking.existing, (len(existing), 1))])
    known = orthonormal_basis(earlier, problem.space.span.noise).shape[1]
    needed = rank + blocking.n_columns - known
    if n_runs is not None and n_runs < needed:
        unknowns = _counted(rank, "parameter")
        if blocking.n_columns:
            unknowns += f" and {_counted(blocking.n_columns, 'block effect')}"
        if known:
            unknowns += f", of which the existing runs account for {known}"
        raise NotEstimableError(
            f"too few runs: {n_runs} cannot estimate {unknowns}; at least {needed} are needed"
        )
    if restrictions.budget is None:
        return
    unquoted = replace(restrictions, lows=0 * restrictions.lows, highs=restrictions.highs + NO_CAP)
    order, designs = restrictions.by_cost(), []
    # Passing over a cheap row that adds a direction, however faintly, would overstate the cost.
    for tolerance in faintest_tolerances(problem.space):
        counts = np.zeros(problem.space.n_rows, np.int64)
        counts[_free_basis(problem, existing, restrictions, order, tolerance)] = 1
        designs.append(unquoted.cheapest(counts))
        if restrictions.affords(designs[-1]):
            return
    counts = min(designs, key=restrictions.costs.dot)
    raise InfeasibleError(
        f"the budget of {restrictions.budget:g} is too small: {_counted(counts.sum(), 'run')} "
        f"that can estimate the model cost at least {restrictions.costs @ counts:.12g}"
    )


def none_found(landscape: Landscape, restrictions: Restrictions, guide: Guide) -> NotEstimableError:
    """The error for a search that met no estimable design. It describes one that would be."""
    problem = landscape.problem
    order = preferred_rows(landscape, guide)
    bases = [_free_basis(problem, landscape.existing, restrictions, order)]
    if restrictions.budget is not None:
        bases.append(_free_basis(problem, landscape.existing, restrictions, restrictions.by_cost()))
    bases = [basis[: shortest_prefix(landscape, basis)] for basis in bases]
    basis = min(bases, key=lambda rows: restrictions.costs[rows].sum())
    example = _counted(len(basis), "run")
    if restrictions.budget is not None:
        example += f" that cost {restrictions.costs[basis].sum():.12g}"
    totals = restrictions.on(basis).group_runs(np.ones(len(basis)))
    named = zip(restrictions.labels, totals[1:], strict=True)
    shares = [f"{total} in group {label!r}" for label, total in named]
    if shares:
        example += f" ({', '.join(shares)}, and {totals[0]} elsewhere)"
    if landscape.blocking.n_columns:
        example += f", and {landscape.blocking.n_columns} more for the block effects"
    size = "" if restrictions.n_runs is None else f" of {_counted(restrictions.n_runs, 'run')}"
    return NotEstimableError(
        f"no design{size} was found that meets the restrictions and can estimate what "
        f"{problem.objective.description} asks for. It would work with room for {example}"
    )
