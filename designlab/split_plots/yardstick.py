"""The best that any design can be in the same plots as a given one."""

import numpy as np
import pandas as pd

from designlab.allocation import Allocation
from designlab.clock import Clock
from designlab.criteria.criterion import Criterion
from designlab.models.candidate_set import CandidateSet
from designlab.problem import Problem
from designlab.split_plots.ground import Ground, obstacle_to_plots
from designlab.split_plots.proof import Prover
from designlab.split_plots.task import Task, problem_for
from designlab.strata import Grouping
from designlab.wording import listing

_TOL = 1e-6


def _held_factors(settings: pd.DataFrame, grouping: Grouping) -> list[list[str]]:
    """Those that never change within a stratum's plots are taken to be hard to change."""
    found: list[list[str]] = []
    for labels in grouping.labels.T:
        is_held = settings.groupby(labels).nunique().max() == 1
        is_telling = len(np.unique(labels)) < len(labels)
        found.append(
            [
                n
                for n in settings.columns
                if is_telling and is_held[n] and not any(n in each for each in found)
            ]
        )
    return found


def best_in_plots(
    candidates: CandidateSet, criterion: Criterion, runs: Allocation
) -> tuple[Problem, float, str] | None:
    """The problem, a bound on its value per run, and what that covers. None if there is none."""
    grouping, n_done = runs.grouping, runs.n_existing
    is_whole = runs.is_sized and not (runs.amounts % 1).any()
    if not (grouping and runs.plots and is_whole and grouping.is_nested) or obstacle_to_plots(
        candidates
    ):
        return None
    each = np.repeat(np.arange(len(runs.amounts)), runs.amounts.astype(np.intp))
    done = Allocation(np.ones(n_done), rows=runs.rows[:n_done]) if n_done else None
    if (problem := problem_for(candidates, criterion, len(each) - n_done, done)) is None:
        return None
    known = set(candidates.domain.names if candidates.public else ())
    factors = [
        [name for name in names if name in known]
        for names in grouping.factors or [()] * len(grouping.names)
    ]
    if runs.settings is not None and grouping.factors is None and candidates.factors:
        settings = candidates.model.checked(runs.settings).iloc[each[n_done:]]
        factors = _held_factors(settings, grouping.take(each[n_done:]))
    task = Task(Ground(candidates, factors), problem, grouping.take(each))
    prover = Prover(task)
    ceiling = prover.ceiling(task.ratios, _TOL, Clock()).score
    scope = prover.narrower_scope or candidates.scope
    held = [name for names in factors for name in names]
    scope += f", in the same plots with {listing(held) or 'no factor'} held"
    return problem, task.objective.value(ceiling * problem.per_run(task.n_runs)), scope
