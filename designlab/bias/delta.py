"""The Δ-optimal design: the cheapest way, in regret, to estimate the bias."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from designlab.bias.allocation import Allocated
from designlab.certificate import proven_efficiency, warn_if_short
from designlab.checks import Floats, Indices, nonnegative_vector, proper_fraction
from designlab.errors import DesignError, NotEstimableError
from designlab.linalg import Information, independent_rows, orthonormal_basis
from designlab.progress import Watch
from designlab.rows.inputs import CandidatesLike, Inputs
from designlab.rows.source import ArrayRows
from designlab.rows.space import Space
from designlab.solution import Status, percent_down
from designlab.solvers.choice import conic_backend, elfving_method
from designlab.solvers.elfving import ElfvingMethod, Representation, solve_elfving
from designlab.threads import single_threaded_blas


@dataclass(frozen=True, eq=False)
class DeltaCertificate:
    """|a·witness| <= √Δ on every row a, which proves κ >= bound = (target·witness)²."""

    bound: float
    witness: Floats = field(repr=False)


@dataclass(frozen=True, eq=False, repr=False)
class DeltaDesign(Allocated):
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
    status: Status
    certificate: DeltaCertificate

    def __repr__(self) -> str:
        return (
            f"DeltaDesign(kappa={self.kappa:.7g}, attained={self.attained}, efficiency>="
            f"{percent_down(self.efficiency)}, status={self.status!r}, "
            f"support={len(self.support)} of {len(self.allocation)})"
        )


def whitened_bias(space: Space) -> Floats:
    """The contrast e = (0, …, 0, 1), or the reason why it cannot be estimated."""
    bias = np.eye(space.source.n_columns)[-1:]
    if space.rank < bias.shape[1] and len(broken := np.flatnonzero(space.span.outside(bias))):
        raise NotEstimableError(
            "the bias cannot be estimated: the group (the last column) is a linear function of "
            f"the covariates, since on every row {space.span.relation(broken[0], space.names)}. "
            "More runs cannot help; drop a covariate that reveals the group, or add rows that "
            "break this relation"
        )
    whitened: Floats = space.span.whiten(bias)[0]
    return whitened


def variance_of(space: Space, target: Floats, indices: Indices, amounts: Floats) -> float:
    size = float(amounts.max(initial=0))
    if size == 0:
        return np.inf
    matrix = Information.of(
        space.take(indices) * np.sqrt(amounts / size)[:, None], space.span.noise
    )
    return float(matrix.variances(target[None], space.span.range_tolerance)[0]) / size


def kappa_lower_bound(
    space: Space, target: Floats, costs: Floats, found: Representation
) -> tuple[float, Floats]:
    """Make the solver's u feasible on every row, and return (target·u)² and u."""
    spent = float(costs[found.indices] @ np.abs(found.coefficients))
    scale = spent / (float(np.abs(found.coefficients).sum()) or 1)
    best = (0.0, np.zeros(space.rank))
    # Rounding in b·u swamps a tiny cost. Calling such a row free only lowers the bound.
    for threshold in (0.0, 1e-12 * scale, 1e-9 * scale, 1e-7 * scale):
        is_free, dual = costs <= threshold, found.dual
        if is_free.any():
            basis = orthonormal_basis(space.take(np.flatnonzero(is_free)), space.span.noise)
            for _ in range(2):
                dual = dual - basis @ (dual @ basis)
        reach = np.sqrt(space.scores(dual[None]))[~is_free] / costs[~is_free]
        if reach.max(initial=0) > 0 and (value := (target @ dual / reach.max()) ** 2) > best[0]:
            best = (float(value), dual / reach.max())
        if best[0] >= spent**2 * (1 - 1e-10) or costs[costs > 0].min(initial=0) > 1e-7 * scale:
            break
    return best


def _from_free_rows(
    space: Space, target: Floats, free: Indices, method: ElfvingMethod, tol: float
) -> Representation | None:
    """The c-optimal representation by the free rows alone, if they identify the target."""
    rows = space.take(free)
    basis = orthonormal_basis(rows, space.span.noise)
    outside = np.linalg.norm(target - basis @ (target @ basis))
    if outside > space.span.range_tolerance * np.linalg.norm(target):
        return None
    inner = Space(ArrayRows(rows @ basis), space.names)
    inner_target = inner.span.whiten((target @ basis)[None])[0]
    found = solve_elfving(inner, inner_target, None, method, Watch(), tol)
    return Representation(free[found.indices], found.coefficients, np.zeros(space.rank))


def _propose(
    space: Space, target: Floats, costs: Floats, method: ElfvingMethod, tol: float
) -> tuple[Representation, Floats, bool]:
    """The optimal representation, an allocation on its rows, and whether κ is attained."""
    free = np.flatnonzero(costs == 0)
    if len(free) and (found := _from_free_rows(space, target, free, method, tol)):
        return found, np.abs(found.coefficients), True
    charged = np.where(costs == 0, costs.max(), costs)
    # Only a basis of the free rows stays free, or the solver would exploit rounding between them.
    offered = charged.copy()
    if len(free):
        rows = space.take(free)
        offered[
            free[independent_rows(rows)[: orthonormal_basis(rows, space.span.noise).shape[1]]]
        ] = 0
    found = solve_elfving(space, target, offered, method, Watch(), tol)
    spent = float(costs[found.indices] @ np.abs(found.coefficients))
    if (costs[found.indices] == 0).any():
        # κ is attained exactly when charging for the free rows does not raise the optimum.
        paid = solve_elfving(space, target, charged, method, Watch(), tol)
        total = charged[paid.indices] @ np.abs(paid.coefficients)
        if costs[paid.indices].all() and total <= spent * (1 + min(1e-9, tol / 10)):
            found = Representation(paid.indices, paid.coefficients, found.dual)
    sizes, own = np.abs(found.coefficients), costs[found.indices]
    is_free = own == 0
    amounts = spent * sizes / np.where(is_free, 1, own)
    # The free rows get enough runs to add less than tol to the variance.
    amounts[is_free] = sizes[is_free] * sizes[is_free].sum() / (0.8 * tol)
    return found, amounts, not is_free.any()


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
    solver: "auto", "conic" (cvxpy with SCS) or "conic:NAME".
    """
    tol, method = proper_fraction(tol, "tol"), elfving_method(conic_backend(solver))
    inputs = Inputs.of(features, "features")
    prices = nonnegative_vector(gaps, "gaps", inputs.source.n_rows)
    if gap_floor is not None:
        prices = np.maximum(prices, nonnegative_vector([gap_floor], "gap_floor", 1))
    costs = np.sqrt(prices)
    with single_threaded_blas():
        space = Space(inputs.source, inputs.names)
        if target is None:
            contrast = whitened_bias(space)
        elif len(given := inputs.contrasts(target, "target")) == 1:
            contrast = space.whiten_estimable(given, "the target")[0]
        else:
            raise DesignError(f"target must be one vector, not {len(given)} rows")
        found, amounts, attained = _propose(space, contrast, costs, method, tol)

        variance = variance_of(space, contrast, found.indices, amounts)
        allocation = np.zeros(space.n_rows)
        allocation[found.indices] = amounts * (variance if variance < np.inf else 1)
        cost = float(allocation @ prices) if variance < np.inf else np.inf
        bound, witness = kappa_lower_bound(space, contrast, costs, found)
    efficiency = proven_efficiency(bound / cost, space.span.rounding_error) if cost else 1.0
    warn_if_short(efficiency, tol)
    return DeltaDesign(
        kappa=cost if attained else float(costs[found.indices] @ np.abs(found.coefficients)) ** 2,
        allocation=allocation,
        attained=attained,
        cost=cost,
        efficiency=efficiency,
        status="optimal" if efficiency >= 1 - tol else "suboptimal",
        certificate=DeltaCertificate(bound, space.span.whitener @ witness),
    )
