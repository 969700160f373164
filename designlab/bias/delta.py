"""The Δ-optimal design: the cheapest way, in regret, to estimate the bias."""

import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from designlab.allocation import keeping_index
from designlab.appraisal import appraise
from designlab.bias.allocation import FractionalRuns
from designlab.bias.free import FreeRows
from designlab.bias.small import small_delta
from designlab.certificate import proven_efficiency, status_of, warn_if_short, warn_of_doubts
from designlab.checks import Floats, Indices, nonnegative_vector, proper_fraction
from designlab.clock import Clock
from designlab.criteria.trace import COptimal
from designlab.errors import DesignError, NotEstimableError
from designlab.linalg import highest, length
from designlab.models.candidate_set import CandidateSet
from designlab.models.candidates import Candidates, CandidatesLike
from designlab.problem import Problem
from designlab.results import ProofStatus
from designlab.rows.space import Space
from designlab.solvers.choice import conic_backend, elfving_method
from designlab.solvers.elfving import ElfvingMethod, Representation, completed, solve_elfving
from designlab.solvers.engines import EngineFor
from designlab.threads import single_threaded_blas
from designlab.wording import percent_down


@dataclass(frozen=True, eq=False)
class DeltaCertificate:
    """|a·witness| <= √Δ on every row a, which proves κ >= bound = (target·witness)²."""

    bound: float
    witness: Floats = field(repr=False)


@dataclass(frozen=True, eq=False, repr=False)
class DeltaDesign(FractionalRuns):
    """An allocation μ whose estimate of the bias has variance 1, in units of the noise variance.

    For a variance s², use `allocation / s²`.
    """

    kappa: float
    allocation: Floats
    attained: bool
    """If False, κ is only a limit, approached by ever more runs of the rows with no gap."""
    cost: float
    """Σ μΔ for this allocation: κ if attained, and otherwise slightly more."""
    efficiency: float
    """A proven lower bound on κ / cost."""
    status: ProofStatus
    certificate: DeltaCertificate
    candidates: Candidates | None = None
    _gaps: Floats | None = None
    """After any floor. With `_target`, they are the question that the certificate answers."""
    _target: Floats | None = None

    def __repr__(self) -> str:
        return (
            f"DeltaDesign(kappa={self.kappa:.7g}, attained={self.attained}, efficiency>="
            f"{percent_down(self.efficiency)}, status={self.status!r}, "
            f"support={len(self.support)} of {len(self.allocation)})"
        )


def _last_coefficient(n_columns: int) -> Floats:
    contrast = np.zeros(n_columns)
    contrast[-1] = 1
    return contrast


def bias_contrast(space: Space) -> Floats:
    """The contrast e = (0, …, 0, 1), or the reason why it cannot be estimated."""
    bias = _last_coefficient(space.source.n_columns)
    if space.rank < len(bias) and len(broken := np.flatnonzero(space.span.outside(bias[None]))):
        raise NotEstimableError(
            "the bias cannot be estimated: the group (the last column) is a linear function of "
            f"the covariates, since on every row {space.span.relation(broken[0], space.names)}. "
            "More runs cannot help; drop a covariate that reveals the group, or add rows that "
            f"break this relation{space.inexactness}"
        )
    return bias


def kappa_lower_bound(
    space: Space, target: Floats, costs: Floats, found: Representation, free: FreeRows
) -> tuple[float, Floats]:
    """Make the solver's u feasible on every row, and return (target·u)² and u."""
    sizes = np.abs(found.coefficients)
    spent = float(costs.take(found.indices).dot(sizes))
    scale = spent / (float(np.add.reduce(sizes)) or 1)
    best, is_free = (0.0, np.zeros(space.rank)), costs == 0
    # Rounding in b·u swamps a tiny cost. Calling such a row free only lowers the bound.
    for threshold in (0.0, 1e-12 * scale, 1e-9 * scale, 1e-7 * scale, 1e-5 * scale):
        if threshold:
            if np.array_equal(is_free, is_free := costs <= threshold):
                continue
            free = FreeRows.of(space, target, np.flatnonzero(is_free))
        if free.target is None or (threshold and free.doubt):
            break
        dual = found.dual if free.frame is None else free.frame @ (found.dual @ free.frame)
        slip = space.span.rounding_error * length(dual)
        reach = highest(
            (np.sqrt(space.scores(dual[None])) + slip) / np.where(is_free, np.inf, costs)
        )
        gain = abs(float(free.target.dot(dual))) - slip * length(free.target)
        if reach > 0 and gain / reach > math.sqrt(best[0]):
            best = (float(gain / reach) ** 2, dual / reach)
        if best[0] >= spent**2 * (1 - 1e-9):
            break
    return best


def cheapest_with_free_rows(
    space: Space, costs: Floats, free: FreeRows, method: ElfvingMethod, tol: float
) -> Representation:
    """The paid rows of the optimal representation."""
    assert free.target is not None
    if np.count_nonzero(costs) == len(costs):
        return solve_elfving(space, free.target, costs, method, Clock(), tol)
    charged = np.where(costs == 0, costs.max(), costs)
    found = solve_elfving(space, free.target, charged, method, Clock(), tol, free.frame)
    is_paid = costs[found.indices] > 0
    return Representation(found.indices[is_paid], found.coefficients[is_paid], found.dual)


def _propose(
    space: Space, target: Floats, costs: Floats, free: FreeRows, method: ElfvingMethod, tol: float
) -> tuple[Representation, Floats, bool]:
    """The optimal representation, an allocation on its rows, and whether κ is attained."""
    found = cheapest_with_free_rows(space, costs, free, method, tol)
    sizes, own = np.abs(found.coefficients), costs.take(found.indices)
    spent = float(own.dot(sizes))
    if len(free.basis) == 0:
        return found, spent * sizes / own, True
    whitened = space.span.whiten(target[None])[0]
    rest = whitened - found.coefficients @ space.take(found.indices)
    if length(rest) > 1e-13 * length(whitened):
        # κ is attained exactly when charging for the free rows does not raise the optimum.
        charged = np.where(costs == 0, costs.max(), costs)
        paid = solve_elfving(space, whitened, charged, method, Clock(), tol)
        total = charged[paid.indices] @ np.abs(paid.coefficients)
        indices, coefficients = paid.indices, paid.coefficients
        if not costs[indices].all() or total > spent * (1 + min(1e-9, tol / 10)):
            shares = rest @ free.solver
            is_used = np.abs(shares) > 1e-14 * np.abs(shares).max()
            indices = np.append(found.indices, free.basis[is_used])
            coefficients = np.append(found.coefficients, shares[is_used])
        found = Representation(indices, coefficients, found.dual)
    sizes, own = np.abs(found.coefficients), costs[found.indices]
    is_free = own == 0
    amounts = spent * sizes / np.where(is_free, 1, own)
    # The free rows get enough runs to add less than tol to the variance.
    amounts[is_free] = sizes[is_free] * sizes[is_free].sum() / (0.8 * tol)
    return found, amounts, not is_free.any()


def _from_free_rows(
    space: Space, target: Floats, free: Indices, method: ElfvingMethod, tol: float
) -> tuple[Indices, Floats]:
    """The c-optimal design on the free rows alone."""
    kept = space.span.kept
    problem = Problem.of(CandidateSet.of(space.source.take(free)[:, kept]), COptimal(target[kept]))
    inner = problem.space
    found = solve_elfving(
        inner, inner.span.whiten(target[None, kept])[0], None, method, Clock(), tol
    )
    indices, amounts, _ = completed(problem, found.indices, np.abs(found.coefficients), None, tol)
    return free[indices], amounts


@keeping_index
def delta_optimal_design(
    features: CandidatesLike,
    gaps: ArrayLike,
    *,
    target: ArrayLike | str | None = None,
    gap_floor: float | None = None,
    tol: float = 1e-6,
    solver: str = "auto",
) -> DeltaDesign:
    """κ(Δ) = min Σ μΔ over allocations μ with eᵀV(μ)⁺e <= 1, by Elfving's linear program.

    features: k rows (x, z), with the bias in the last column.
    gaps: k costs Δ >= 0 of one run.
    target: the contrast e, if not the last coefficient.
    gap_floor: raise every gap to at least this. A plan for real use wants one when κ is not
        attained, since the allocation is then huge on the rows with no gap.
    solver: "auto", "compiled", "conic" (cvxpy with SCS) or "conic:NAME".
    """
    tol, backend = proper_fraction(tol, "tol"), conic_backend(solver)
    candidates = CandidateSet.of(features, "features")
    candidates.require_listed("a Δ-optimal design")
    prices = nonnegative_vector(gaps, "gaps", candidates.source.n_rows)
    if gap_floor is not None:
        prices = np.maximum(prices, nonnegative_vector([gap_floor], "gap_floor", 1))
    costs = np.sqrt(prices)
    with EngineFor(solver), single_threaded_blas():
        is_plain = solver == "compiled" and target is None
        if is_plain and (small := small_delta(candidates.source, costs, tol)):
            return DeltaDesign(
                candidates=candidates.public,
                kappa=small.cost,
                allocation=small.allocation,
                attained=True,
                cost=small.cost,
                efficiency=small.efficiency,
                status=status_of(small.efficiency, tol),
                certificate=DeltaCertificate(small.bound, small.witness),
                _gaps=prices.copy(),
                _target=_last_coefficient(len(small.witness)),
            )
        space, method = Space(candidates.source, candidates.terms), elfving_method(backend)
        given = (
            bias_contrast(space)[None] if target is None else candidates.contrasts(target, "target")
        )
        if len(given) > 1:
            raise DesignError(f"target must be one vector, not {len(given)} rows")
        space.require_estimable(given, "the target")
        problem, contrast = Problem.of(candidates, COptimal(given), space=space), given[0]
        free = FreeRows.of(space, contrast, costless := (costs == 0).nonzero()[0])
        if free.target is None:
            indices, amounts = _from_free_rows(space, contrast, costless, method, tol)
            worth, attained = appraise(problem, indices, amounts), True
            least, bound, witness = 0.0, 0.0, np.zeros(space.rank)
        else:
            found, amounts, attained = _propose(space, contrast, costs, free, method, tol)
            indices, amounts, worth = completed(problem, found.indices, amounts, prices, tol)
            coefficients = found.coefficients
            if len(indices) > len(coefficients):
                # The part that the linear program missed has a cost too.
                whitened = space.span.whiten(given)[0]
                coefficients = np.linalg.lstsq(space.take(indices).T, whitened)[0].astype(float)
            least = float(costs.take(indices).dot(np.abs(coefficients))) ** 2
            bound, witness = kappa_lower_bound(space, contrast, costs, found, free)
    variance = problem.objective.value(worth.score)
    allocation = np.zeros(space.n_rows)
    allocation[indices] = amounts * (variance if worth.score else 1)
    cost = float(allocation.dot(prices)) if worth.score else np.inf
    efficiency = proven_efficiency(bound / cost, worth.error) if cost else 1.0
    warn_of_doubts(problem, worth.doubt or free.doubt)
    warn_if_short(efficiency, tol)
    return DeltaDesign(
        candidates=candidates.public,
        kappa=cost if attained else min(max(least, bound), cost),
        allocation=allocation,
        attained=attained,
        cost=cost,
        efficiency=efficiency,
        status=status_of(efficiency, tol),
        certificate=DeltaCertificate(min(bound, cost), space.span.whitener.dot(witness)),
        _gaps=prices.copy(),
        _target=contrast.copy(),
    )
