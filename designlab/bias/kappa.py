"""κ*: the regret that estimating the bias costs against the worst parameter."""

from dataclasses import dataclass, field

import numpy as np

from designlab.allocation import keeping_index
from designlab.bias.allocation import FractionalRuns
from designlab.bias.delta import bias_contrast
from designlab.bias.diameter import bound_max_gap
from designlab.bias.regret_game import RegretGame
from designlab.certificate import proven_efficiency, status_of, warn_if_short, warn_of_doubts
from designlab.checks import Floats, Indices, proper_fraction, require_finite
from designlab.clock import Clock
from designlab.criteria.trace import COptimal
from designlab.errors import DesignError
from designlab.models.candidate_set import CandidateSet
from designlab.models.candidates import Candidates, CandidatesLike
from designlab.precise import Split
from designlab.problem import Problem
from designlab.results import ProofStatus
from designlab.rows.source import ArrayRows
from designlab.rows.space import Space
from designlab.solvers.choice import conic_backend, elfving_method
from designlab.solvers.elfving import completed, solve_elfving
from designlab.solvers.engines import EngineFor
from designlab.threads import single_threaded_blas
from designlab.wording import percent_down

MAX_ROWS = 1_000_000
MAX_FEATURES = 50


@dataclass(frozen=True, eq=False)
class KappaCertificate:
    """Why bound <= κ* <= value.

    Below: every row θ of `parameters` has |a·θ| <= 1 on all actions. Under `probabilities` their
    mean gaps Δ satisfy |a·witness| <= √Δ, so κ* >= κ(Δ) >= bound = witness[-1]².

    Above: for each action x', coefficients[x'] @ features[bases[x']] = (Σ μ (x' - x), 0). So the
    regret of μ is at most ‖coefficients[x']‖₁ whenever x' is the best action.
    """

    bound: float
    parameters: Floats = field(repr=False)
    probabilities: Floats = field(repr=False)
    witness: Floats = field(repr=False)
    bases: Indices = field(repr=False)
    coefficients: Floats = field(repr=False)


@dataclass(frozen=True, eq=False, repr=False)
class KappaStar(FractionalRuns):
    """How hard a bias is to measure: ½ max_gap × bias_variance <= κ* <= max_gap × bias_variance."""

    value: float
    allocation: Floats
    """Runs that estimate the bias with variance 1, at a regret of at most `value`."""
    efficiency: float
    """A proven lower bound on κ* / value."""
    status: ProofStatus
    separation: float
    """ρ: the largest ratio of the least to the greatest distance from a separating hyperplane."""
    hyperplane: Floats | None
    """Its unit normal n in the space of the covariates, with z (n·x) > 0; None when ρ = 0."""
    bias_variance: float
    """The least variance of the bias from one run in all: ((1 + ρ) / (1 - ρ))²."""
    max_gap: float
    """Δ_max: the largest gap under any θ whose feedback lies in [-1, 1]."""
    certificate: KappaCertificate
    candidates: Candidates | None = None

    def __repr__(self) -> str:
        return (
            f"KappaStar(value={self.value:.7g}, efficiency>={percent_down(self.efficiency)}, "
            f"status={self.status!r}, separation={self.separation:.6g}, "
            f"bias_variance={self.bias_variance:.7g}, max_gap={self.max_gap:.7g})"
        )


def require_groups(last_column: Floats) -> None:
    if len(wrong := np.flatnonzero(np.abs(last_column) != 1)):
        raise DesignError(
            f"the last column of features is the group and must be +1 or -1, but row {wrong[0]} "
            f"has {last_column[wrong[0]]:g}; for groups coded 0 and 1, use 2z - 1"
        )


def _distinct_actions(candidates: CandidateSet) -> tuple[Floats, Indices, Indices]:
    """The distinct rows, the first position of each, and which of them each row is."""
    n_rows, n_columns = candidates.source.n_rows, candidates.source.n_columns
    if n_rows > MAX_ROWS or n_columns > MAX_FEATURES:
        raise DesignError(
            f"κ* is limited to {MAX_ROWS:,} rows and {MAX_FEATURES} columns, "
            f"but features has shape {(n_rows, n_columns)}"
        )
    rows = candidates.source.chunk(0, n_rows)
    require_finite(rows, "features")
    require_groups(rows[:, -1])
    # Bytes sort several times faster than rows do. Adding 0 turns -0 into 0.
    keys = np.add(rows, 0.0, order="C").view(f"V{n_columns * rows.itemsize}").ravel()
    distinct, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    # Each further column adds half to the time, or more.
    if len(distinct) > (most := max(MAX_ROWS >> max(n_columns - 12, 0), 20_000)):
        raise DesignError(
            f"with {n_columns} columns, κ* is limited to {most:,} distinct actions, "
            f"not {len(distinct):,}"
        )
    # The given order, unlike a sorted one, does not hang on the last digits.
    order = np.argsort(first)
    return rows[first[order]], first[order], np.argsort(order)[inverse.ravel()]


@keeping_index
def kappa_star(features: CandidatesLike, *, tol: float = 1e-6, solver: str = "auto") -> KappaStar:
    """κ* = min over μ with eᵀV(μ)⁺e <= 1 of max over θ with all |a·θ| <= 1 of Σ μ Δ(θ).

    features: k rows (x, z), with the group z = ±1 in the last column.
    solver: "auto", "compiled", "conic" (cvxpy with SCS) or "conic:NAME".
    """
    tol, backend = proper_fraction(tol, "tol"), conic_backend(solver)
    candidates = CandidateSet.of(features, "features")
    candidates.require_listed("κ*")
    actions, first, inverse = _distinct_actions(candidates)
    with EngineFor(solver), Clock(progress=None), single_threaded_blas():
        distinct = CandidateSet(ArrayRows(actions), candidates.terms)
        space = Space(distinct.source, distinct.terms)
        contrast, doubt = bias_contrast(space), space.doubt
        # Gaps are differences of rewards, so the rows are whitened to the last digit.
        space = space.in_coordinates(space.span.refined(np.eye(space.rank)))
        problem = Problem.of(distinct, COptimal(contrast), space=space)
        bias, rounding = space.span.whiten(contrast[None])[0], space.span.rounding_error

        # Elfving's dual vector is the separating hyperplane, and its value the bias variance.
        found = solve_elfving(space, bias, None, elfving_method(backend), Clock(), tol)
        amounts = np.abs(found.coefficients) / np.abs(found.coefficients).sum()
        indices, amounts, worth = completed(problem, found.indices, amounts, None, tol)
        bias_variance = problem.objective.value(worth.score) * float(amounts.sum())
        least_variance = (bias @ found.dual) ** 2 / space.scores(found.dual[None]).max()

        covariates = actions.copy()
        covariates[:, -1] = 0
        # Gaps ignore a common shift, and removing it first avoids cancellation.
        points = space.span.whiten(Split.difference(covariates, covariates[0]))
        game = RegretGame(problem, contrast, points, backend, tol)
        strategy, mixture = game.solve(indices, amounts)
        max_gap, gap_bound = bound_max_gap(game, strategy, actions[:, -1])

    ratios = [least_variance / bias_variance]
    if strategy.regret:
        ratios += [mixture.bound / strategy.regret, max_gap / gap_bound]
    efficiency = min(proven_efficiency(ratio, 4 * rounding) for ratio in ratios)
    warn_of_doubts(problem, doubt)
    warn_if_short(efficiency, tol)
    allocation = np.zeros(len(inverse))
    allocation[first[strategy.indices]] = strategy.amounts
    separation = float((np.sqrt(bias_variance) - 1) / (np.sqrt(bias_variance) + 1))
    whitener = space.span.whitener
    normal = -(whitener @ found.dual)[:-1]
    is_separated = separation > 1e-9 and (actions[:, -1] * (actions[:, :-1] @ normal) > 0).all()
    return KappaStar(
        candidates=candidates.public,
        value=strategy.regret,
        allocation=allocation,
        efficiency=efficiency,
        status=status_of(efficiency, tol),
        separation=separation if is_separated else 0.0,
        hyperplane=normal / np.linalg.norm(normal) if is_separated else None,
        bias_variance=bias_variance,
        max_gap=max_gap,
        certificate=KappaCertificate(
            bound=min(mixture.bound, strategy.regret),
            parameters=mixture.parameters @ whitener.T,
            probabilities=mixture.probabilities,
            witness=whitener @ mixture.witness,
            bases=first[strategy.gauges.bases][inverse],
            coefficients=strategy.gauges.coefficients[inverse],
        ),
    )
