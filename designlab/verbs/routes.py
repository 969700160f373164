"""Which way a request for whole runs goes: through the list of candidates, or over their region."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from designlab.allocation import Allocation
from designlab.constraints.specification import Constraints
from designlab.criteria.criterion import Criterion
from designlab.errors import DesignError, naming, warn
from designlab.exact.wishes import Wishes
from designlab.models.candidate_set import CandidateSet
from designlab.results import ExactDesign
from designlab.wording import counted

RESTRICTIONS = (
    "max_repeats",
    "min_weight",
    "max_weight",
    "equalities",
    "inequalities",
    "groups",
    "quotas",
    "cost",
    "budget",
)
# Past so many points, main effects are sooner found by changing single factors.
_SCREENED_AS_A_LIST = 2**12


def _is_screening(candidates: CandidateSet) -> bool:
    """The count of the terms spares most other models the closer look."""
    widths = [len(factor.levels or "12") - 1 for factor in candidates.factors]
    if not candidates.domain.is_full_grid or len(widths) < 3 or candidates.is_weighted:
        return False
    is_short = candidates.is_linear and len(candidates.terms) <= 1 + sum(widths)
    return is_short and candidates.described()._over_region.main_effects is not None


def routed(
    candidates: CandidateSet,
    criterion: Criterion,
    given: Constraints,
    wishes: Wishes,
    quotas_in_runs: bool,
    possible: str | None,
    listed: Callable[..., ExactDesign],
    must_prove: bool,
) -> ExactDesign:
    """`listed` searches the `candidates` under the constraints `given`."""
    if possible is not None:
        from designlab.models.omitted import with_possible_terms

        if given.prior is not None or wishes.block_sizes is not None or wishes.omitted is not None:
            raise DesignError(
                "possible is a prior, and does not go with another prior, blocks or omitted"
            )
        wider, prior = with_possible_terms(candidates, possible)
        if isinstance(done := given.existing, Allocation) and done.settings is not None:
            with naming("for the possible terms, the existing runs need factors of the model"):
                given = replace(
                    given, existing=replace(done, rows=wider.features(done.settings, "existing"))
                )
        given, count = replace(given, prior=prior), int(np.count_nonzero(prior))
        design = routed(wider, criterion, given, wishes, quotas_in_runs, None, listed, must_prove)
        words = f"{design.criterion} with a prior on {counted(count, 'possible term')}"
        return replace(design, criterion=words, _conventional=None, _aliasing=None)
    public = candidates.described("each of center_points, replicates and omitted")
    restrictions = [name for name in RESTRICTIONS if getattr(given, name) is not None]
    region = candidates.over_region
    if wishes.are_special and (restrictions or (region is not None and region.region.has_units)):
        raise DesignError(
            f"center_points, replicates and omitted do not go with {[*restrictions, 'units'][0]}"
        )
    is_screening = not restrictions and _is_screening(candidates)
    is_long = candidates.is_vast or (
        is_screening
        and len(candidates) > _SCREENED_AS_A_LIST
        and given.existing is None
        and len(candidates.factors) > 8
    )
    is_listed = (
        region is None
        and not wishes.are_special
        and (must_prove or bool(restrictions) or not is_long)
    )
    if is_listed and not is_screening:
        return listed(candidates, given=given)
    from designlab.regions.brief import Brief
    from designlab.regions.runs import least_aliased, runs_over
    from designlab.sheets.existing import earlier_runs

    if not is_listed:
        brief = Brief.of(model := public._over_region, criterion, given, quotas_in_runs)
        is_plain = not (wishes.are_special or model.region.has_units)
        if region and model.is_whole and is_plain and (must_prove or model.main_effects is None):
            design = listed(candidates, given=brief.constraints(model.probe))
            return replace(design, relaxation=replace(design.relaxation, proof_covers="region"))
        if must_prove:
            warn(
                "prove has no effect here: whole runs are proven the best only on listed levels or "
                "coarse steps, and without units, centre points, replicates or omitted terms"
            )
        return runs_over(brief, wishes)
    if given.existing is not None:
        given = replace(given, existing=earlier_runs(candidates, given.existing))
    design = listed(candidates, given=given)
    return least_aliased(design, Brief.of(public._over_region, criterion, given), wishes)
