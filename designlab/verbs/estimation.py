"""Least squares with estimability and confidence widths, and the runs that a precision needs."""

import math
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from designlab.allocation import Allocated, amounts_of
from designlab.checks import (
    Floats,
    Indices,
    finite_matrix,
    finite_vector,
    nonnegative_vector,
    positive_integer,
    positive_number,
    proper_fraction,
)
from designlab.errors import DesignError, NotEstimableError, warn
from designlab.linalg import Span, highest, inverse_root, squared_norms
from designlab.models.candidate_set import CandidateSet
from designlab.rows.space import rank_doubt


def _width_factor(noise: float, failure_probability: float, n_estimates: int) -> float:
    """σ √(2 log(2k/δ)): the two-sided sub-Gaussian bound, with a union over k estimates."""
    log_failure = math.log(proper_fraction(failure_probability, "failure_probability"))
    log_tails = math.log(2 * positive_integer(n_estimates, "n_estimates"))
    return positive_number(noise, "noise") * math.sqrt(2 * (log_tails - log_failure))


def sample_size(
    variance: float,
    *,
    precision: float,
    failure_probability: float = 0.05,
    noise: float = 1.0,
    n_estimates: int = 1,
) -> int:
    """n = ⌈2σ² variance log(2k/δ) / ε²⌉, for which `round_up(n * weights)` is precise enough.

    All k estimates are then within ε = `precision` of the truth with probability 1 - δ, under
    σ-sub-Gaussian noise. `variance` is the largest cᵀM⁺c among them: the `value` of a G-, c- or
    minimax-optimal design. Rounding up adds at most one run per support point.
    """
    ratio = _width_factor(noise, failure_probability, n_estimates) / positive_number(
        precision, "precision"
    )
    runs = positive_number(variance, "variance") * ratio * ratio
    if math.isinf(runs):
        raise DesignError(f"a precision of {precision:g} needs more runs than a float can count")
    return max(math.ceil(runs), 1)


def self_normalised(
    factor: Floats, contrasts: Floats, ridges: Any, costs: Any
) -> tuple[Floats, Floats]:
    """The two factors of a squared anytime width: per contrast and ridge, and per ridge.

    `factor` is F with FFᵀ = V⁺, and `costs` is 2 log(1/δ) for each ridge's share of δ.
    """
    directions, deviations, _ = np.linalg.svd(factor, full_matrices=False)
    variances = deviations**2
    radii = np.log1p(1 / np.outer(variances, ridges)).sum(axis=0) + costs
    spreads = (contrasts @ directions) ** 2 @ (variances[:, None] + np.outer(variances**2, ridges))
    return spreads, radii


class Precision:
    """What runs can estimate and how well, before any response: V = Σ n aaᵀ, with n = 1 by default.

    Methods take one contrast and return a number, or one contrast per row and return an array.
    """

    def __init__(self, features: ArrayLike, counts: ArrayLike | Allocated | None = None) -> None:
        rows = finite_matrix(features, "features")
        self._factor(
            rows, np.ones(len(rows)) if counts is None else _counts(counts, features, rows)
        )

    def __repr__(self) -> str:
        return f"Precision(rank={self.rank})"

    def _factor(self, features: Floats, counts: Floats) -> tuple[Indices, Floats, Floats]:
        """Returns the positions in use, the roots of their counts, and their weighted rows."""
        used = counts.nonzero()[0]
        rows = features.take(used, axis=0) if len(used) else np.zeros((1, features.shape[1]))
        # Counts may differ by many orders of magnitude, so they have no say in the rank.
        self._span = Span.of(rows)
        self.rank = self._span.rank
        self._names = [f"column {index}" for index in range(rows.shape[1])]
        # Rows that have been transformed may carry any number of roundings.
        if not self._span.is_exact and (
            doubt := rank_doubt(self._span, rows, self._names, "the observed rows", leeway=np.inf)
        ):
            warn(doubt)
        self._root, sizes = np.zeros((0, 0)), np.sqrt(counts.take(used))
        if not self.rank:
            return used, sizes, self._root
        weighted, largest = self._span.whiten(rows) * sizes[:, None], highest(sizes)
        self._root = inverse_root(weighted / largest) / largest
        return used, sizes, weighted

    @cached_property
    def covariance_factor(self) -> Floats:
        """F of shape (columns, rank), with FFᵀ = V⁺."""
        return self._span.shortest_whitener @ self._root

    def _rows(self, contrasts: ArrayLike) -> Floats:
        return finite_matrix(contrasts, "contrasts", len(self._span.scale))

    def estimable(self, contrasts: ArrayLike) -> Any:
        """Whether c is in the range of V."""
        return _shaped_like(contrasts, self._span.contains(self._rows(contrasts)))

    def variance(self, contrasts: ArrayLike) -> Any:
        """cᵀV⁺c, in units of the noise variance; infinity where c cannot be estimated."""
        rows = self._rows(contrasts)
        variances = squared_norms(self._span.whiten(rows) @ self._root)
        return _shaped_like(contrasts, np.where(self._span.contains(rows), variances, np.inf))

    def width(
        self, contrasts: ArrayLike, *, noise: float = 1.0, failure_probability: float = 0.05
    ) -> Any:
        """σ √(2 cᵀV⁺c log(2/δ)), which bounds each |cᵀ(θ̂ - θ)| with probability 1 - δ.

        It needs σ-sub-Gaussian noise and a design fixed in advance, not one chosen adaptively.
        """
        return _width_factor(noise, failure_probability, 1) * self.variance(contrasts) ** 0.5

    def anytime_width(
        self,
        contrasts: ArrayLike,
        *,
        horizon: int,
        noise: float = 1.0,
        failure_probability: float = 0.05,
    ) -> Any:
        """A bound on |cᵀ(θ̂ - θ)| that holds at all times at once, however the runs were chosen.

        Any features fixed in advance will do, and whitened ones give the narrowest widths.

        For a fixed λ > 0, the self-normalised bound of Abbasi-Yadkori, Pál and Szepesvári says
        that with probability 1 - δ, at all times, S = Σ a_t noise_t has

            |S|²_(V + λI) <= σ² (log det(I + V/λ) + 2 log(1/δ)).

        Least squares has cᵀ(θ̂ - θ) = (V⁺c)ᵀS, so by Cauchy–Schwarz its square is at most that
        bound times cᵀV⁺c + λ‖V⁺c‖². Nothing is shrunk, so no bound on θ is needed. δ is shared
        among λ = 1/8, 1, 8, … up to the horizon, and the narrowest width is returned.
        """
        rows = self._rows(contrasts)
        failure = proper_fraction(failure_probability, "failure_probability")
        ridges = 8.0 ** np.arange(-1, (positive_integer(horizon, "horizon").bit_length() + 2) // 3)
        costs = 2 * math.log(len(ridges) / failure)
        spreads, radii = self_normalised(self.covariance_factor, rows, ridges, costs)
        widths = positive_number(noise, "noise") * np.sqrt((spreads * radii).min(axis=1))
        return _shaped_like(contrasts, np.where(self._span.contains(rows), widths, np.inf))


class LeastSquares(Precision):
    """The fit θ̂ = V⁺ Σ a y."""

    def __init__(self, features: Floats, counts: Floats, sums: Floats) -> None:
        used, sizes, weighted = self._factor(features, counts)
        self._solution = np.zeros(self.rank)
        if self.rank:
            orthonormal, scaled = weighted.dot(self._root), sums.take(used) / sizes
            self._solution = self._root.dot(scaled.dot(orthonormal))
            for _ in range(2 if highest(sizes) > 100 * sizes.item(sizes.argmin()) else 0):
                residuals = scaled - weighted @ self._solution
                self._solution = self._solution + self._root @ (residuals @ orthonormal)

    def __repr__(self) -> str:
        return f"LeastSquares(coefficients={self.coefficients!r}, rank={self.rank})"

    @cached_property
    def coefficients(self) -> Floats:
        """The solution of least norm. Below full rank, trust only its estimable contrasts."""
        return self._span.shortest_whitener @ self._solution

    def estimate(self, contrasts: ArrayLike) -> Any:
        """cᵀθ̂. A contrast that cannot be estimated is refused."""
        rows = self._rows(contrasts)
        if self.rank < rows.shape[1] and len(broken := np.argwhere(self._span.outside(rows))):
            row, column = broken[0]
            raise NotEstimableError(
                f"contrast {row} cannot be estimated: in every observed row, "
                f"{self._span.relation(column, self._names)}"
            )
        return _shaped_like(contrasts, self._span.whiten(rows) @ self._solution)


def _counts(counts: Any, features: Any, rows: Floats) -> Floats:
    if isinstance(counts, Allocated):
        counts._allocation.require_made_on(CandidateSet.of(features, "features"))
        if counts._allocation.n_blocks > 1 or counts._allocation.plots:
            raise DesignError(
                "this design is in blocks or plots, whose effects the features leave out; use "
                "evaluate_design and fit_model, or give design.counts to ignore the blocks"
            )
    return nonnegative_vector(amounts_of(counts), "counts", len(rows))


def _shaped_like(contrasts: ArrayLike, results: np.typing.NDArray[Any]) -> Any:
    return results[0].item() if np.ndim(contrasts) == 1 else results


def least_squares(
    features: ArrayLike,
    observations: ArrayLike | None = None,
    *,
    counts: ArrayLike | Allocated | None = None,
    sums: ArrayLike | None = None,
) -> LeastSquares:
    """Fit k feature rows to one observation each, or to `sums` of `counts` observations each."""
    rows = finite_matrix(features, "features")
    if observations is not None and counts is None and sums is None:
        responses = finite_vector(observations, "observations", len(rows))
        return LeastSquares(rows, np.ones(len(rows)), responses)
    if observations is not None or counts is None or sums is None:
        raise DesignError("give either observations, or both counts and sums")
    repeats = _counts(counts, features, rows)
    totals = finite_vector(sums, "sums", len(rows))
    if np.count_nonzero(totals[repeats == 0]):
        row = int(np.argmax((repeats == 0) & (totals != 0)))
        raise DesignError(f"row {row} has a count of 0 but a sum of {totals[row]:g}")
    return LeastSquares(rows, repeats, totals)
