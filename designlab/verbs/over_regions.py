"""`optimal_design` and `certify`, for candidates that stand for a region."""

from dataclasses import replace
from typing import Any

import numpy as np

from designlab.allocation import Allocated
from designlab.certificate import require_feasible, warn_if_short
from designlab.clock import Clock
from designlab.constraints.specification import Constraints
from designlab.criteria.criterion import Criterion
from designlab.criteria.registry import resolve_criterion
from designlab.errors import DesignError, InfeasibleError, NotEstimableError
from designlab.models.region.model import RegionModel
from designlab.models.region.scatter import WHOLE
from designlab.regions.brief import Brief
from designlab.regions.weights import design_of, relaxed, tidied
from designlab.regions.worth import Runs
from designlab.request import checked_constraints, needs_ensemble
from designlab.results import Design
from designlab.sheets.designs import allocation_of
from designlab.tables.columns import setting_text
from designlab.threads import single_threaded_blas
from designlab.verbs.ensembles import certified_on_ranges


def weights_over(
    model: RegionModel,
    criterion: str | Criterion,
    constraints: Constraints | None,
    tol: float,
    solver: str,
    initial: Any,
    clock: Clock,
) -> Design:
    if initial is not None:
        raise DesignError("initial is a start among listed candidates; over a region, leave it out")
    brief = Brief.of(model, resolve_criterion(criterion), checked_constraints(constraints))
    if brief.uncapped is not brief:
        raise DesignError(
            f"weights take max_repeats only where the steps leave at most {WHOLE:,} settings; "
            "list the levels as LOW:HIGH:LEVELS, or ask for whole runs"
        )
    found = relaxed(brief.within(clock.remaining), tol, clock, solver)
    is_late = clock.expired
    design = design_of(found, found.runs if is_late else tidied(found, tol), tol, is_late)
    if design.status == "not_estimable" and is_late:
        raise DesignError("time ran out before any usable design was found; raise time_limit")
    if design.status == "not_estimable":
        raise NotEstimableError(
            f"no weights were found that can estimate what {design.criterion} asks for"
        )
    reason = "time ran out" if is_late else "the bound over the region could not be made tighter"
    warn_if_short(design.efficiency, tol, reason)
    return design


def certified_over(
    model: RegionModel,
    design: Any,
    criterion: str | Criterion,
    constraints: Constraints | None,
    tol: float,
) -> Design:
    region, given = model.region, checked_constraints(constraints)
    if region.has_units or not (isinstance(design, Allocated) or hasattr(design, "columns")):
        raise DesignError(
            "over ranges, certify takes a result or a frame of settings, and no units; "
            "evaluate_design grades other runs"
        )
    runs = allocation_of(model.given._set, design)
    if runs.blocks is not None or runs.settings is None:
        raise DesignError(
            "over ranges, certify takes runs by their settings, and no blocks; use evaluate_design"
        )
    points = region.points(runs.settings)
    if not (inside := region.holds(points)).all():
        raise InfeasibleError(
            f"the run at {setting_text(region.frame(points), ~inside)} is outside the region"
        )
    if runs.is_sized and given.n_runs not in (None, runs.total):
        raise InfeasibleError(f"the design has {runs.total:g} runs, but n_runs is {given.n_runs}")
    if runs.is_sized:
        given = replace(given, n_runs=runs.total)
    elif given.budget is not None and given.n_runs is None:
        raise DesignError("over ranges, weights under a budget need n_runs")
    brief = Brief.of(model, resolve_criterion(criterion), given)
    merged = Runs.of(points, runs.amounts * (given.n_runs or 1) / runs.amounts.sum()).merged()
    with Clock() as clock, single_threaded_blas():
        if needs_ensemble(model.given._set, brief.criterion):
            return certified_on_ranges(model.given._set, merged, brief.criterion, given, tol)
        problem = brief.posed(*brief.with_probe(merged.points))
        indices = len(model.probe) + np.arange(len(merged.points))
        require_feasible(problem.relaxation, indices, merged.amounts / problem.relaxation.unit)
        return design_of(relaxed(brief, tol, clock, is_bound=True), merged, tol)
