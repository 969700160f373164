"""Intervals that hold at every look, for repeated ratings of individuals who stray from a model."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np
import scipy  # its submodules load on first use
from numpy.typing import ArrayLike

from designlab.analysis.spreads import Spread, Spreads
from designlab.bias.individuals import worth_of
from designlab.checks import (
    Floats,
    finite_matrix,
    finite_vector,
    nonnegative_number,
    positive_number,
    proper_fraction,
)
from designlab.errors import DesignError
from designlab.linalg import invert_triangle
from designlab.verbs.estimation import Precision, self_normalised

Intervals = tuple[Floats, Floats, Floats]

# The failure probability is shared among these ridges, whatever the horizon. Most goes to the
# one that suits some tens of individuals.
_RIDGES = 8.0 ** np.arange(18)
_RIDGE_COSTS = -2 * np.log([0.1, 0.4, *(1 / (j * (j + 1)) for j in range(2, len(_RIDGES)))])
# A width this many times the data's range comes from the end of the search for the spreads.
_BOUNDLESS = 1e4
_DOUBT = 1e-3


class ConfidenceSequence:
    """Row i of `features` is an individual, whose ratings are aᵢᵀθ + uᵢ + noise.

    `observations[t]` is a rating of the row `rows[t]` or, with `counts`, the mean of so many. The
    lasting deviations u and the noise are normal and independent, with the standard deviations
    `individual_sd` and `noise`. None has one estimated, by restricted maximum likelihood, and the
    attribute of that name then holds the estimate, or NaN. `assumptions` says what could not be.

    Methods return estimates, lower ends and upper ends. With both spreads given, all the intervals
    hold together and at every look, by the self-normalised bound of Abbasi-Yadkori, Pál and
    Szepesvári on the ratings' innovations. An estimated spread is profiled out of that likelihood
    ratio, which is an approximation. What cannot be estimated is NaN, between infinite ends.
    """

    def __init__(
        self,
        features: ArrayLike,
        rows: ArrayLike,
        observations: ArrayLike,
        *,
        counts: ArrayLike | None = None,
        noise: float | None = None,
        individual_sd: float | None = None,
    ) -> None:
        self._features = finite_matrix(features, "features")
        if noise is not None:
            noise = positive_number(noise, "noise")
        if individual_sd is not None:
            individual_sd = nonnegative_number(individual_sd, "individual_sd")
        n_rows = len(self._features)
        rated, values, sizes = _checked_ratings(rows, observations, counts, n_rows)
        self._counts = np.bincount(rated, sizes, n_rows).astype(float)
        self._means = np.bincount(rated, sizes * values, n_rows) / np.maximum(self._counts, 1)
        self._seen, pool = Precision(self._features, self._counts), Precision(self._features)
        assumptions = []
        if individual_sd is None and pool.rank == n_rows:
            individual_sd = 0.0
            assumptions.append(
                "there are no more individuals than terms, so no rating can show how far they "
                "stray from the model: they are assumed not to"
            )
        self._may_stray, self._is_spread_stated = individual_sd != 0, individual_sd is not None
        self.noise = math.nan if noise is None else noise
        self.individual_sd = math.nan if individual_sd is None else individual_sd
        self._spreads: Spreads | None = None
        self._is_bounded, self._widest = False, math.inf
        if self._seen.rank:
            used = self._counts > 0
            self._whitener = pool.covariance_factor * math.sqrt(n_rows)
            axes = np.linalg.svd(self._features[used] @ self._whitener, full_matrices=False)[2]
            self._basis = self._whitener @ axes[: self._seen.rank].T
            steps, repeats = np.diff(np.unique(values)), len(values) - int(used.sum())
            rounding = float(steps.min()) ** 2 / 12 if len(steps) else 0.0
            scatter = float(sizes @ (values - self._means[rated]) ** 2)
            if noise and _contradicts(scatter / noise / noise, repeats, individual_sd is None):
                assumptions.append(
                    f"the repeats contradict the stated noise of {noise:.3g}, so it is estimated"
                )
                noise, self.noise = None, math.nan
            ratings = self._features[used] @ self._basis, self._counts[used], self._means[used]
            self._spreads = Spreads(*ratings, scatter, repeats, rounding, noise, individual_sd)
            self._is_bounded = self._spreads.is_known and bool(len(steps) or noise)
            if noise is None or individual_sd is None:
                self._widest = _BOUNDLESS * (steps.sum() + (noise or individual_sd or 0))
                assumptions += self._estimate_spreads(self._spreads, int(used.sum()))
        self.assumptions = tuple(assumptions)

    def __repr__(self) -> str:
        return f"ConfidenceSequence(noise={self.noise:.4g}, individual_sd={self.individual_sd:.4g})"

    def _estimate_spreads(self, spreads: Spreads, n_rated: int) -> list[str]:
        best, assumptions = spreads.likeliest, []
        noise = math.sqrt(best.variance / (1 + best.ratio)) if self._is_bounded else math.nan
        if math.isnan(self.noise):
            self.noise = noise
        if math.isnan(self.noise):
            assumptions.append("the noise cannot be estimated yet, so no limit is put on it")
        if math.isnan(self.individual_sd) and n_rated == self._seen.rank:
            assumptions.append(
                "too few different individuals have been rated to show how far they stray from "
                "the model, so no limit is put on that"
            )
        elif math.isnan(self.individual_sd):
            self.individual_sd = noise * math.sqrt(best.ratio)
            if self._is_bounded and not spreads.is_split_known:
                assumptions.append(
                    "nobody has been rated twice, so noise cannot be told from individual merit: "
                    "the estimates assume equal parts, and the intervals allow any"
                )
        return assumptions

    def intervals(
        self, contrasts: ArrayLike, *, confidence: float = 0.95, adaptive: bool = True
    ) -> Intervals:
        """For cᵀθ, with one contrast c per row.

        `adaptive=False` gives narrower ones, where no rating had a say in who was rated next.
        They hold together for the contrasts of one call.
        """
        given = finite_matrix(contrasts, "contrasts", self._features.shape[1])
        failure = 1 - proper_fraction(confidence, "confidence")

        def at(spread: Spread) -> tuple[Floats, Floats, Floats]:
            fit = _WeightedFit(spread)
            if adaptive:
                return fit.jointly(given @ self._basis, failure / (1 + self._may_stray))
            pooled = np.square(given @ self._whitener).sum(axis=1)
            return fit.singly(given @ self._basis, pooled, failure / len(given))

        estimates, lows, highs = self._envelope(at, given)
        if self._is_spread_stated or not self._is_bounded:
            return estimates, lows, highs
        centres, growth = np.nan_to_num(estimates), self._unevenness(given)
        return estimates, centres + growth * (lows - centres), centres + growth * (highs - centres)

    def _unevenness(self, contrasts: Floats) -> Floats:
        """How much more than the others those individuals stray on whom each contrast rests.

        This is the sandwich standard error (HC2) over the model's, and at least 1.
        """
        assert self._spreads is not None
        best, used = self._spreads.likeliest, self._counts > 0
        fit = _WeightedFit(best)
        sizes = np.sqrt(worth_of(self._counts[used], best.ratio) * (1 + best.ratio))
        axes = sizes[:, None] * self._rows[used] @ fit.root
        spare = 1 - np.square(axes).sum(axis=1)
        residuals = sizes * (self._means[used] - self._rows[used] @ fit.coefficients)
        typical = max(float(residuals @ residuals) / max(spare.sum(), 1), best.variance)
        squares = np.where(spare > 1e-6, residuals**2 / typical / spare.clip(1e-6), 1)
        loadings = contrasts @ self._basis @ fit.root
        sandwich = np.einsum("ij,ij->i", loadings @ (axes.T * squares @ axes), loadings)
        return np.asarray(
            np.sqrt((sandwich / np.square(loadings).sum(axis=1).clip(1e-300)).clip(1))
        )

    def merits(self, targets: ArrayLike) -> Floats:
        """The best predictions of targets[i]ᵀθ + uᵢ, with one row for each individual."""
        given = self._checked_targets(targets)
        if self._spreads is None:
            return np.full(len(given), np.nan)
        best = self._spreads.likeliest
        offsets, trusted = self._own_parts(best)
        values = offsets + (given @ self._basis - trusted) @ _WeightedFit(best).coefficients
        return np.where(self._seen.estimable(given), values, np.nan)

    def gaps(self, targets: ArrayLike, leader: int, *, confidence: float = 0.95) -> Intervals:
        """For how far each individual's merit lies below that of the row `leader`."""
        given = self._checked_targets(targets)
        failure = (1 - proper_fraction(confidence, "confidence")) / (1 + self._may_stray)
        if not isinstance(leader, int | np.integer) or not 0 <= leader < len(given):
            raise DesignError(f"leader must be a row's position, from 0 to {len(given) - 1}")
        differences = given[leader] - given
        counts, positions = np.unique(self._counts, return_inverse=True)

        def at(spread: Spread) -> tuple[Floats, Floats, Floats]:
            offsets, trusted = self._own_parts(spread)
            contrasts = differences @ self._basis - trusted[leader] + trusted
            centres, widths, radii = _WeightedFit(spread).jointly(contrasts, failure)
            if self._may_stray:
                # Given θ, a deviation is known from its prior and from its own ratings.
                growth = 1 + counts * spread.ratio
                factors, own_radii = _narrowest(growth, np.ones(len(counts)), failure / len(given))
                variances = factors * spread.ratio / (1 + spread.ratio)
                own = np.sqrt(variances * spread.multiplier(own_radii))[positions]
                widths = widths + own + own[leader]
                widths[leader], radii = 0, np.maximum(radii, own_radii[positions])
            return centres + offsets[leader] - offsets, widths, radii

        estimates, lows, highs = self._envelope(at, differences)
        lows[leader] = highs[leader] = estimates[leader] = 0
        return estimates, lows, highs

    @cached_property
    def _rows(self) -> Floats:
        return np.asarray(self._features @ self._basis)

    def _checked_targets(self, targets: ArrayLike) -> Floats:
        given = finite_matrix(targets, "targets", self._features.shape[1])
        if len(given) != len(self._features):
            raise DesignError(f"targets must have {len(self._features)} rows, as the features do")
        return given

    def _own_parts(self, spread: Spread) -> tuple[Floats, Floats]:
        """Given θ, each deviation is predicted by an offset less a row times θ."""
        trust = self._counts * spread.ratio / (1 + self._counts * spread.ratio)
        return trust * self._means, trust[:, None] * self._rows

    def _envelope(
        self, at: Callable[[Spread], tuple[Floats, Floats, Floats]], contrasts: Floats
    ) -> Intervals:
        """The union of the intervals over the plausible spreads."""
        estimates, far = np.full(len(contrasts), np.nan), np.full(len(contrasts), np.inf)
        if self._spreads is None:
            return estimates, -far, far
        known = self._seen.estimable(contrasts)
        estimates[known] = at(self._spreads.likeliest)[0][known]
        if not self._is_bounded:
            return estimates, -far, far
        lows, highs = far, -far
        for spread in self._spreads.plausible:
            centres, widths, radii = at(spread)
            widths = np.where(radii >= spread.deviance, widths, -np.inf)
            lows, highs = np.minimum(lows, centres - widths), np.maximum(highs, centres + widths)
        known &= highs - lows <= self._widest
        return estimates, np.where(known, lows, -far), np.where(known, highs, far)


class _WeightedFit:
    """Each method gives centres, widths, and the radii that a deviance is charged against."""

    def __init__(self, spread: Spread) -> None:
        self._spread, self.root = spread, invert_triangle(spread.triangle[:-1, :-1])
        self.coefficients = self.root @ spread.triangle[:-1, -1]

    def jointly(self, contrasts: Floats, failure: float) -> tuple[Floats, Floats, Floats]:
        costs = _RIDGE_COSTS - 2 * math.log(failure)
        spreads, radii = self_normalised(self.root, contrasts, _RIDGES, costs)
        best = (spreads * radii).argmin(axis=1)
        squares = spreads[np.arange(len(best)), best] * self._spread.multiplier(radii)[best]
        return contrasts @ self.coefficients, np.sqrt(squares), radii[best]

    def singly(
        self, contrasts: Floats, pooled: Floats, failure: float
    ) -> tuple[Floats, Floats, Floats]:
        """`pooled` is each contrast's variance after one rating spread evenly over all rows."""
        variances = np.square(contrasts @ self.root).sum(axis=1)
        worth = np.divide(pooled, variances, out=np.ones(len(pooled)), where=variances > 0)
        factors, radii = _narrowest(worth, pooled, failure)
        widths = np.sqrt(factors * self._spread.multiplier(radii))
        return contrasts @ self.coefficients, widths, radii


def _contradicts(chi_square: float, freedom: int, either_way: bool) -> bool:
    """Too large a noise does harm only by making an estimate of the other spread too small."""
    level = scipy.special.chdtr(freedom, chi_square) if freedom else 0.5
    return bool(level > 1 - _DOUBT or (either_way and level < _DOUBT))


def _narrowest(worth: Floats, variances: Floats, failure: float) -> tuple[Floats, Floats]:
    """Robbins's normal mixture for means of `worth` draws: the squared width's two factors."""
    scaled = np.outer(1 / worth, _RIDGES)
    radii = np.log1p(1 / scaled) + _RIDGE_COSTS - 2 * math.log(failure)
    best = np.arange(len(worth)), ((1 + scaled) * radii).argmin(axis=1)
    return variances / worth * (1 + scaled[best]), radii[best]


def _checked_ratings(
    rows: ArrayLike, observations: ArrayLike, counts: ArrayLike | None, n_rows: int
) -> tuple[np.typing.NDArray[np.intp], Floats, Floats]:
    if not np.size(rows) and not np.size(observations):
        return np.zeros(0, np.intp), np.zeros(0), np.zeros(0)
    rated = finite_vector(rows, "rows")
    if not np.isin(rated, np.arange(n_rows)).all():
        raise DesignError(f"rows must be positions among the features, from 0 to {n_rows - 1}")
    sizes = np.ones(len(rated)) if counts is None else finite_vector(counts, "counts", len(rated))
    if sizes.min() < 1:
        raise DesignError("counts must be at least 1")
    values = finite_vector(observations, "observations", len(rated))
    if np.abs(values).max() > 1e100:
        raise DesignError("observations must be at most 1e100 in size: rescale them")
    return rated.astype(np.intp), values, sizes
