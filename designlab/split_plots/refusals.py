"""Plots that are too few for the terms that change only between them."""

import numpy as np

from designlab.checks import Floats
from designlab.errors import NotEstimableError, warn
from designlab.linalg import triangular_factor
from designlab.split_plots.ground import keys_of
from designlab.split_plots.parts import Part
from designlab.split_plots.relaxation import GroupMeans
from designlab.split_plots.task import Task
from designlab.wording import counted, listing

_PAIRS = 6000


def _rank(rows: Floats) -> int:
    """Of whitened rows."""
    return int(np.linalg.matrix_rank(triangular_factor(rows), 1e-8)) if len(rows) else 0


def _differences(task: Task, parts: list[Part], depth: int) -> Floats:
    """Whitened rows that span the differences between two runs of one plot."""
    ground, span = task.ground, task.problem.space.span
    if ground.is_whole:
        rows, keys = span.whiten(ground.listed_rows), keys_of(ground.points, ground.held[depth])
        return GroupMeans(keys).fit(rows, np.ones(len(rows)))[1]
    rng, rows = np.random.default_rng(0), np.ones((2, _PAIRS, len(ground.candidates.terms)))
    for part in parts:
        first = rng.permutation(_PAIRS) % len(part.levels)
        rows *= part.table[[first, rng.integers(*part.spans(ground.held)[depth + 1, first].T)]]
    return span.whiten(rows[0]) - span.whiten(rows[1])


def needs(task: Task, parts: list[Part]) -> list[int]:
    """The fewest plots in each stratum that estimate every term, and then the fewest runs."""
    known, rank = task.problem.space.span.whiten(task.problem.known), task.problem.space.rank
    within = [_differences(task, parts, depth) for depth in range(len(task.ratios))]
    return [rank - _rank(np.vstack([known, each])) for each in (*within, known[:0])]


def require_enough(task: Task, parts: list[Part]) -> None:
    *n_plots, n_runs = needs(task, parts)
    strata = list(zip(task.grouping.names, task.grouping.counts, n_plots, strict=True))
    for depth, (name, count, needed) in enumerate(strata):
        factors = [factor for each in task.ground.factors[: depth + 1] for factor in each]
        noun = name.replace("_", " ")
        if count < needed:
            raise NotEstimableError(
                f"too few {noun}s: with {listing(factors)} held within each, {needed} terms, any "
                f"intercept included, change only between them. That takes at least "
                f"{counted(needed, noun)}, not {count}, and {needed + 1} to test those terms"
            )
        if count == needed and factors and not task.problem.n_existing and task.n_runs >= n_runs:
            warn(
                f"{counted(count, noun)} are just enough to estimate the effects of "
                f"{listing(factors)}, and leave nothing to test them against; add {noun}s for that"
            )
    if task.n_runs < n_runs:
        raise NotEstimableError(
            f"too few runs: the plots hold {task.n_runs}, and estimating every term takes at "
            f"least {n_runs}"
        )
