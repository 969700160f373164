"""Find the best design with a whole number of runs at each candidate."""

import math
import time
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from designlab.allocation import keeping_index
from designlab.blocks import in_blocks
from designlab.certificate import proven_efficiency, status_of, warn_of_doubts
from designlab.checks import Counts, positive_integer, positive_number, proper_fraction
from designlab.clock import Clock
from designlab.constraints.feasible import FeasibleSet, require_whole
from designlab.constraints.specification import Constraints, Quotas
from designlab.constraints.whole_runs import WholeRunSet, checked_size
from designlab.criteria.criterion import Criterion
from designlab.criteria.registry import resolve_criterion
from designlab.errors import DesignError, NotEstimableError, naming, warn
from designlab.exact.ranking import Ranking
from designlab.exact.refusals import none_found, require_enough
from designlab.exact.relaxation import RELAXATION_TOL, own_ceiling, relax
from designlab.exact.search import DEFAULT_RESTARTS, Outcome, Search
from designlab.exact.starts import first_trials
from designlab.exact.tree.proof import Proof
from designlab.exact.valuation import Valuation
from designlab.exact.wishes import Wishes
from designlab.models.candidate_set import CandidateSet
from designlab.models.candidates import CandidatesLike
from designlab.problem import Problem
from designlab.request import checked_constraints, needs_ensemble, posed
from designlab.results import COUNT, ROW, Design, ExactDesign
from designlab.rows.pace import require_time_for
from designlab.seeds import Seed, seed_of
from designlab.sheets.existing import earlier_runs
from designlab.solvers.engines import EngineFor
from designlab.strata import Stratum, checked_strata
from designlab.threads import single_threaded_blas
from designlab.wording import percent_down

# Below this proven efficiency of the relaxation, the design's own witness may prove more.
_LOOSE = 0.99
# Over the candidates: to check them, to prove the bound, and to rank them. Restrictions and
# minimax criteria take several more.
_PASSES = 3
# So small a relaxation takes a few milliseconds, which would never repay compiling its solver.
_FEW_ENTRIES = 100_000


@keeping_index
def exact_design(
    candidates: CandidatesLike,
    n_runs: int | None = None,
    criterion: str | Criterion = "D",
    *,
    constraints: Constraints | None = None,
    max_repeats: ArrayLike | None = None,
    existing: Any = None,
    blocks: ArrayLike | None = None,
    strata: Sequence[Stratum] | None = None,
    groups: ArrayLike | None = None,
    quotas: Quotas | None = None,
    cost: Any = None,
    budget: float | None = None,
    spacing: Mapping[str, float] | None = None,
    center_points: int = 0,
    replicates: int = 0,
    omitted: str | None = None,
    sacrifice: float = 0.2,
    possible: str | None = None,
    prove: bool | None = None,
    restarts: int | None = None,
    time_limit: float | None = None,
    tol: float = 1e-6,
    rng: Seed = None,
    progress: bool | None = None,
) -> ExactDesign:
    """Whole counts n on the k candidate rows a that optimise a criterion of V = Σ n aaᵀ.

    The design is always estimable. Its efficiency is a proven lower bound, against the best whole
    runs under the same restrictions, all of which combine.

    n_runs: the number of new runs. It may be None if `blocks`, `strata` or `constraints` give it,
        or to let a `budget` decide.
    criterion: "D", "G", "A", "I", "E", or a criterion object.
    constraints: the same restrictions as for weights, of which the options below are a shorthand.
        Shares are rounded inward to whole runs. Equalities and inequalities are refused.
    max_repeats: the most new runs of a candidate; one number, or k of them.
    existing: runs already done; feature rows, a frame in natural units, or an earlier result.
    blocks: the size of each block. Every block has an unknown effect of its own.
    strata: the whole plots of a split plot, or random blocks, and then any subplots. The criterion
        is then D, A, I, c or L of XᵀV⁻¹X, and of the restrictions only `existing` applies.
    groups, quotas: k labels, and {label: runs or (lowest, highest)}.
    cost, budget: the cost of one run of each candidate, and the most that all may cost.
    spacing: {factor: distance}, the least difference in it between any two of the new runs.
    center_points, replicates: so many of the runs are at the centre, and so many repeat another.
    omitted, sacrifice: a larger model, such as "quadratic", whose other terms are to bias the
        effects little; and the share of the best value found that may be given up for that.
        Without it, the least aliased of equally good designs for main effects is taken.
    possible: further terms, to be estimated if the runs allow (DuMouchel and Jones). The result is
        for the model with those terms, each with a prior, so there may be more terms than runs.
    prove: for D, Ds, A, I, c and L without blocks, branch and bound can prove that no design is
        better. None gives it a small, counted effort, and False none. True goes on until the
        design is proven or `time_limit` is reached, which without a limit may take for ever.
        Otherwise the bound is that of the optimum with fractions of runs.
    restarts: the effort, in walks of the tabu search; 48 unless there is a `time_limit`, and
        fewer for a large design over a region.
        One seed gives one design at any number of threads, and more restarts are never worse.
    time_limit: search for this many seconds, not counting the one-off compilation. A limit too
        short for a few passes over the candidates is refused.
    tol: stop as soon as the efficiency is at least 1 - tol.
    rng: a seed or a NumPy generator. None is seed 0, so the same call gives the same design.
    progress: show a progress line. By default only long searches do, on a terminal.

    With a spacing, several guesses or several rows for each candidate, the criterion is D, Ds or a
    sum of variances, and there are no blocks, strata or special runs.
    Over a region, `groups` names a factor, `cost` is an expression or a function of a frame, and
    `max_repeats` is one number. Unless the steps are coarse, the bound is that of fractions of
    runs. The result's `proof_covers` says whether it holds for the whole region.

    Ctrl-C during the search or the proof returns the best design and bound so far.
    """
    started, tol, seed = time.monotonic(), proper_fraction(tol, "tol"), seed_of(rng)
    if prove not in (None, True, False):
        raise DesignError(f"prove must be True, False or None, not {prove!r}")
    seconds = math.inf if time_limit is None else positive_number(time_limit, "time_limit")
    effort = None if time_limit is None else math.inf
    effort = effort if restarts is None else positive_integer(restarts, "restarts")
    options = {"n_runs": n_runs, "max_repeats": max_repeats, "existing": existing, "groups": groups}
    options |= {"quotas": quotas, "cost": cost, "budget": budget, "spacing": spacing}
    candidates, chosen = CandidateSet.of_any(candidates), resolve_criterion(criterion)
    if strata is not None:
        strata = checked_strata(strata)
        options["n_runs"] = sum(strata[0].sizes)
        if n_runs not in (None, options["n_runs"]):
            raise DesignError(f"the plots hold {sum(strata[0].sizes)} runs, but n_runs is {n_runs}")
    given, block_sizes = _combined(checked_constraints(constraints), options, blocks, candidates)
    wishes = Wishes(
        block_sizes,
        center_points and positive_integer(center_points, "center_points"),
        replicates and positive_integer(replicates, "replicates"),
        omitted,
        sacrifice and proper_fraction(sacrifice, "sacrifice"),
        tol,
        effort,
        started + seconds,
        seed,
    )
    in_runs = quotas is not None or (groups is not None and given.quotas is None)
    with Clock(progress=progress), single_threaded_blas():
        others = {"blocks": blocks, "center_points": center_points or None, "omitted": omitted}
        others |= {"replicates": replicates or None, "possible": possible}
        if needs_ensemble(candidates, chosen) or given.spacing is not None:
            from designlab.verbs.ensembles import ensemble_runs

            _require_none("several guesses or rows, or a spacing,", others | {"strata": strata})
            limit = time_limit and seconds
            return ensemble_runs(candidates, chosen, given, wishes, in_runs, prove, limit)
        if strata is not None:
            from designlab.split_plots.design import runs_in_plots

            others |= {"prove": prove or None} | vars(replace(given, n_runs=None, existing=None))
            _require_none("strata (whole plots or random blocks)", others)
            done = None if given.existing is None else earlier_runs(candidates, given.existing)
            return runs_in_plots(candidates, chosen, strata, done, wishes)
        if candidates.public is None and not wishes.are_special and possible is None:
            return _listed(candidates, chosen, given, wishes, in_runs, prove, seconds, progress)
        from designlab.verbs.routes import routed

        listed = partial(
            _listed,
            chosen=chosen,
            wishes=wishes,
            in_runs=in_runs,
            prove=prove,
            seconds=seconds,
            progress=progress,
        )
        return routed(candidates, chosen, given, wishes, in_runs, possible, listed, bool(prove))


def _require_none(subject: str, options: dict[str, Any]) -> None:
    for name, value in options.items():
        if value is not None:
            raise DesignError(f"{subject} do not go with {name}")


def _listed(
    candidates: CandidateSet,
    chosen: Criterion,
    given: Constraints,
    wishes: Wishes,
    in_runs: bool,
    prove: bool | None,
    seconds: float,
    progress: bool | None,
) -> ExactDesign:
    block_sizes, tol, seed = wishes.block_sizes, wishes.tol, wishes.seed
    effort = wishes.restarts or DEFAULT_RESTARTS
    limits = (given.max_repeats, given.min_weight, given.max_weight, given.quotas, given.budget)
    is_dear = chosen._searches_targets or any(limit is not None for limit in limits)
    require_time_for(
        3 * _PASSES if is_dear else _PASSES,
        candidates.source,
        seconds if seconds < math.inf else None,
    )
    feasible = FeasibleSet.of(given, len(candidates), quotas_in_runs=in_runs)
    whole = WholeRunSet.within(feasible, block_sizes)
    note = _counting(whole, given)
    counting = partial(naming, note) if note else nullcontext
    if (allowed := whole.beyond_floors()).n_runs != 0:
        with counting():
            allowed.require_feasible()
    whole, allowed = whole.tightened(), allowed.tightened()
    problem = posed(candidates, chosen, given, whole)
    if block_sizes is not None:
        problem = in_blocks(problem, block_sizes, allowed.may_be_run())
    with counting():
        require_enough(problem, allowed)
    started, is_large = time.monotonic(), len(candidates) * problem.space.rank > _FEW_ENTRIES
    with EngineFor("compiled" if is_large else "auto", progress):
        deadline, accuracy = wishes.deadline + time.monotonic() - started, min(tol, RELAXATION_TOL)
        relaxation, ranking = relax(problem, allowed, accuracy, seconds / 2, progress)
    valuation = Valuation(problem, ranking)
    proof = Proof(valuation, allowed, ranking, tol, prove)
    if allowed.n_runs == 0:
        outcome = Outcome(valuation.trial(np.zeros((0, 3), np.int64)), "tolerance", 0)
        return _graded(problem, whole, allowed, outcome, relaxation, ranking, proof, tol)

    def describe(done: int, score: float) -> str:
        total = f" of {effort}" if effort < math.inf else ""
        nodes = f" and {proof.n_nodes:,} nodes" * bool(proof.n_nodes)
        efficiency = percent_down(min(score / proof.ceiling, 1), 2)
        return f"{done}{total} restarts{nodes} done, at least {efficiency} of the best possible"

    starts = first_trials(valuation, allowed, ranking, np.random.default_rng(seed))
    goal = ranking.ceiling * (1 - tol + 2 * problem.space.span.rounding_error)
    search = Search(valuation, allowed, ranking, starts, goal, seed, describe, proof)
    # However long the preparations took, a rounded relaxation is no fair answer.
    outcome = search.run(effort, max(deadline, time.monotonic() + seconds / 4))
    if valuation.doubt and outcome.stopped != "tolerance":
        warn(valuation.doubt)
    if outcome.best.score == 0:
        raise none_found(valuation, allowed, ranking)
    return _graded(problem, whole, allowed, outcome, relaxation, ranking, proof, tol)


def _counting(whole: WholeRunSet, given: Constraints) -> str:
    """How a refusal counts runs, where that is not as the caller did."""
    notes = ["with max_weight × n_runs, rounded down, as max_repeats"] * (
        given.max_weight is not None
    )
    if whole.floors is not None:
        notes += [
            f"with the {whole.floors.sum()} runs that min_weight asks for already made and paid"
        ]
    return ", and ".join(notes)


def _combined(
    constraints: Constraints,
    options: dict[str, Any],
    blocks: ArrayLike | None,
    candidates: CandidateSet,
) -> tuple[Constraints, Counts | None]:
    """All the restrictions in one place, with a checked number of runs, and the blocks' sizes."""
    options = {name: value for name, value in options.items() if value is not None}
    for name, value in options.items():
        stated = getattr(constraints, name)
        if stated is not None and not (name == "n_runs" and np.array_equal(stated, value)):
            raise DesignError(f"{name} is given both by itself and in constraints; give it once")
    given = replace(constraints, **options)
    n_runs, block_sizes = checked_size(given.n_runs, blocks)
    has_units = candidates.over_region is not None and candidates.over_region.region.has_units
    if n_runs is None and given.budget is None and not has_units:
        raise DesignError(
            "give n_runs; it may be None only with a budget, or with blocks or strata"
        )
    if given.max_repeats is not None:
        require_whole(given.max_repeats, "max_repeats")
    return replace(given, n_runs=n_runs), block_sizes


def _graded(
    problem: Problem,
    whole: WholeRunSet,
    allowed: WholeRunSet,
    outcome: Outcome,
    relaxation: Design,
    ranking: Ranking,
    proof: Proof,
    tol: float,
) -> ExactDesign:
    best, objective, ceiling = outcome.best, problem.objective, ranking.ceiling
    worth = best.worth
    if worth.score == 0:
        raise NotEstimableError(
            f"min_weight leaves one design, which cannot estimate what "
            f"{objective.description} asks for"
        )
    warn_of_doubts(problem, worth.doubt, worth.root)
    slots = best.slots
    support, positions = np.unique(slots[:, ROW], return_inverse=True)
    counts = np.bincount(positions, slots[:, COUNT]).astype(np.int64)
    if not allowed.on(support).allows(counts):
        raise RuntimeError("the search broke a restriction; please report this")
    is_close = 1e-11 < 1 - worth.score / ceiling < 10 * RELAXATION_TOL
    if len(support) and (is_close or relaxation.efficiency < _LOOSE):
        ceiling = min(ceiling, own_ceiling(problem, allowed, support, counts.astype(float)))
    ceiling = min(ceiling, proof.ceiling)
    if whole.floors is not None:
        counts = whole.floors + np.bincount(support, counts, len(whole.floors)).astype(np.int64)
        support, counts = np.flatnonzero(counts), counts[counts > 0]
        slots = np.column_stack([support, 0 * support, counts])
    rounding = problem.space.span.rounding_error + worth.error
    efficiency = proven_efficiency(worth.score / ceiling, rounding)
    per_run = problem.per_run(int(counts.sum()))
    value = objective.value(worth.score * per_run)
    return ExactDesign(
        _slots=slots,
        n_candidates=problem.space.n_rows,
        candidates=problem.candidates.public,
        efficiency=efficiency,
        status=status_of(efficiency, tol, is_whole=True),
        criterion=objective.description,
        value=value,
        bound=objective.value(max(ceiling, worth.score) * (1 + rounding) * per_run),
        stopped=outcome.stopped,
        restarts=outcome.restarts,
        repeatable=outcome.is_repeatable and not ranking.was_hurried,
        nodes=proof.n_nodes,
        _obstacle=proof.obstacle,
        relaxation=relaxation,
        rank=problem.space.rank,
        cost=None if allowed.budget is None else float(allowed.costs[support] @ counts),
        _is_blocked=allowed.block_sizes is not None,
        _conventional=objective.conventional(problem.candidates, value),
    )
