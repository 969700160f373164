"""The verbs, for several guesses, several rows for each candidate, `Maximin` or a spacing."""

from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from designlab.allocation import Allocated
from designlab.certificate import warn_if_short
from designlab.checks import Floats
from designlab.clock import Clock
from designlab.constraints.feasible import FeasibleSet, require_no_spacing
from designlab.constraints.specification import Constraints
from designlab.criteria.criterion import Criterion
from designlab.errors import DesignError, InfeasibleError, NotEstimableError, warn
from designlab.exact.wishes import Wishes
from designlab.models.candidate_set import CandidateSet
from designlab.request import in_polytope, warm_start
from designlab.results import Design, ExactDesign
from designlab.robust.grading import graded
from designlab.robust.posing import Inquiry
from designlab.robust.whole_runs import listed_whole_runs
from designlab.verbs.routes import RESTRICTIONS

if TYPE_CHECKING:
    import pandas as pd

    from designlab.regions.worth import Runs
    from designlab.robust.range_runs import RangeSearch

_NO_BLOCKS = "with several guesses or responses, runs cannot be graded in blocks or plots"


def _ranges(inquiry: Inquiry, given: Constraints, quotas_in_runs: bool = False) -> "RangeSearch":
    from designlab.regions.brief import Brief
    from designlab.robust.range_runs import RangeSearch

    model = inquiry.ensemble.candidates.described()._over_region
    return RangeSearch(inquiry, Brief.of(model, inquiry.criterion, given, quotas_in_runs))


@np.errstate(all="ignore")
def ensemble_weights(
    candidates: CandidateSet,
    criterion: Criterion,
    given: Constraints,
    tol: float,
    solver: str,
    initial: Any,
    clock: Clock,
) -> Design:
    if solver not in ("auto", "compiled"):
        raise DesignError(
            f'with several guesses or rows the solver must be "auto" or "compiled", not {solver!r}'
        )
    require_no_spacing(given)
    inquiry = Inquiry.of(candidates.ensemble, criterion, tol, clock)
    if candidates.over_region is None:
        problem = inquiry.posed(candidates, given, FeasibleSet.of(given, len(candidates)))
        found = inquiry.solved(
            problem, None if initial is None else warm_start(candidates, initial)
        )
    elif initial is not None:
        raise DesignError("initial is a start among listed candidates; over a region, leave it out")
    else:
        solved = (ranges := _ranges(inquiry, given)).weights()
        problem, found = solved.problem, solved.found
    is_late = clock.expired
    try:
        design = graded(inquiry, problem, found, is_late)
    except InfeasibleError as error:
        raise DesignError(
            f"the constraints can be met, but the solver failed to ({error})"
        ) from None
    if design.status == "not_estimable":
        raise NotEstimableError(
            f"no weights were found that meet the constraints and can estimate what "
            f"{problem.asked.description} asks for" + "; raise time_limit" * is_late
        )
    warn_if_short(design.efficiency, tol, "time ran out" if is_late else "the solver stalled")
    return design if candidates.over_region is None else ranges.covering(design)


@np.errstate(all="ignore")
def certified(
    candidates: CandidateSet,
    amounts: Floats,
    are_shares: bool,
    criterion: Criterion,
    given: Constraints,
    tol: float,
    clock: Clock,
) -> Design:
    inquiry = Inquiry.of(candidates.ensemble, criterion, tol / 10, clock)
    problem = inquiry.posed(candidates, given, FeasibleSet.of(given, len(candidates)))
    indices, weights = in_polytope(problem.relaxation, amounts, are_shares)
    found = replace(inquiry.solved(problem), indices=indices, weights=weights)
    return graded(replace(inquiry, tol=tol), problem, found)


@np.errstate(all="ignore")
def certified_on_ranges(
    candidates: CandidateSet, runs: "Runs", criterion: Criterion, given: Constraints, tol: float
) -> Design:
    require_no_spacing(given)
    inquiry = Inquiry.of(candidates.ensemble, criterion, tol, Clock())
    return _ranges(inquiry, given).certified(runs)


def _only_matches(runs: "pd.DataFrame", listed: "pd.DataFrame") -> Floats:
    """For each run, the position of the one equal row, or NaN."""
    places = listed.reset_index(names=" ").drop_duplicates(list(runs), keep=False)
    return np.array(runs.merge(places, how="left")[" "], dtype=float)


def with_runs(
    candidates: CandidateSet, design: Any, given: Constraints
) -> tuple[CandidateSet, Any]:
    """Runs given by their settings become amounts. Any that are no candidates follow those."""
    own = design._allocation if isinstance(design, Allocated) else None
    if own is not None and own.blocks is not None:
        raise DesignError(_NO_BLOCKS)
    if candidates.public is None or (own is None and not hasattr(design, "columns")):
        return candidates, design
    if own is not None:
        with suppress(DesignError):
            own.require_made_on(candidates)
            return candidates, design
    from designlab.models.domain import Extended
    from designlab.models.features import feature_source
    from designlab.sheets.designs import allocation_of
    from designlab.tables.columns import checked_frame, setting_text

    runs, model = allocation_of(candidates, design), candidates.model
    if runs.blocks is not None or runs.plots:
        raise DesignError(_NO_BLOCKS)
    assert runs.settings is not None
    frame = checked_frame(runs.settings, model.columns).reset_index(drop=True)
    settings = candidates.public.settings().reset_index(drop=True)
    listed = checked_frame(settings, model.columns)
    positions = _only_matches(frame, listed)
    if others := [name for name in settings if name in runs.settings and name not in frame]:
        # Candidates that the model cannot tell apart may differ in another column.
        closer = _only_matches(
            frame.join(runs.settings[others].reset_index(drop=True).astype(str)),
            listed.join(settings[others].astype(str)),
        )
        positions = np.fmax(positions, closer)
    if (is_new := np.isnan(positions)).any():
        if any(getattr(given, name) is not None for name in RESTRICTIONS):
            raise DesignError(
                f"the run at {setting_text(frame, is_new)} is not exactly one of the candidates, "
                "so the restrictions on those say nothing of it; give the design as counts"
            )
        positions[is_new] = len(candidates) + np.arange(is_new.sum())
        domain = Extended(candidates.domain, frame[is_new])
        domain.scope += " and the design's own runs"
        candidates = candidates.public._on(domain, feature_source(model, domain))._set
    return candidates, np.bincount(positions.astype(np.intp), runs.amounts, len(candidates))


@np.errstate(all="ignore")
def ensemble_runs(
    candidates: CandidateSet,
    criterion: Criterion,
    given: Constraints,
    wishes: Wishes,
    quotas_in_runs: bool,
    prove: bool | None,
    seconds: float | None,
) -> ExactDesign:
    clock = Clock(seconds and seconds / 2, progress=None)
    inquiry = Inquiry.of(candidates.ensemble, criterion, min(wishes.tol, 1e-6), clock)
    over = candidates.over_region
    if over is None:
        return listed_whole_runs(inquiry, given, quotas_in_runs, wishes, prove)
    ranges = _ranges(inquiry, given, quotas_in_runs)
    if over.is_whole:
        given, in_runs = ranges.brief.constraints(over.probe), ranges.brief.quotas_in_runs
        design = listed_whole_runs(inquiry, given, in_runs, wishes, prove)
        return replace(design, relaxation=ranges.covering(design.relaxation))
    if prove:
        warn("prove has no effect here: whole runs are proven the best only on listed levels")
    return ranges.whole_runs(wishes)
