"""Which spreads of the noise, σ, and of the individuals, τ, some repeated ratings leave plausible.

All is in units of one rating's variance σ² + τ², and by the ratio η = τ²/σ².
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy  # its submodules load on first use

from designlab.bias.individuals import worth_of
from designlab.checks import Floats
from designlab.linalg import triangular_factor

_GRID_POINTS = 48
# Ratios are searched this far beyond what the size of the data suggests.
_REACH = 1e12


@dataclass(frozen=True)
class Spread:
    """Generalised least squares at one ratio."""

    ratio: float
    variance: float
    """σ² + τ²."""
    freedom: float
    """Of that variance, at this ratio; infinite where the ratio fixes it."""
    deviance: float
    """-2 log of the restricted likelihood, above its least."""
    triangle: Floats
    """R of the weighted rows, with the means as a last column."""

    def multiplier(self, radii: Any) -> Any:
        """The largest variance × (radius - deviance): a squared width, per unit of cᵀV⁻¹c."""
        left = np.maximum(radii - self.deviance, 0)
        if 0 < self.freedom < np.inf:
            left = self.freedom * np.expm1(np.minimum(left / self.freedom, 100))
        return self.variance * left


class Spreads:
    """The mean of n ratings of a row has the variance τ² + σ²/n. None is to be estimated.

    `rows` have full column rank, and `scatter` is the ratings' sum of squares about their row's
    mean, on `repeats` degrees of freedom. Coarse scores can repeat, or fit the model, exactly by
    chance, so no variance is estimated below `rounding`.
    """

    def __init__(
        self,
        rows: Floats,
        counts: Floats,
        means: Floats,
        scatter: float,
        repeats: int,
        rounding: float,
        noise: float | None,
        individual_sd: float | None,
    ) -> None:
        self._noise, self._individual_sd = noise, individual_sd
        self._rounding, scatter = rounding, max(scatter, repeats * rounding)
        self._scatter, self._repeats = (scatter, repeats) if noise is None else (0.0, 0)
        self._freedom = len(rows) - rows.shape[1] + self._repeats
        self._size = float(means.var()) + self._scatter / max(repeats, 1) or 1.0
        # Rows with one count share a weight, so each such set is reduced once. Heavy ones lead.
        self._counts, self._members = (each[::-1] for each in np.unique(counts, return_counts=True))
        columns = np.column_stack([rows, means])
        parts = [triangular_factor(columns[counts == count]) for count in self._counts]
        self._heights = [len(part) for part in parts]
        self._columns = np.vstack([*parts, np.zeros(columns.shape[1])])
        is_ratio_free = individual_sd is None or (individual_sd > 0 and noise is None)
        self.is_known = bool(self._freedom or (noise is not None and individual_sd is not None))
        self.is_split_known = not (individual_sd is None and noise is None and not repeats)
        if is_ratio_free and self.is_known:
            self.likeliest, self.plausible = self._search(limit=60 + 4 * rows.shape[1])
        else:
            ratio = 1.0 if is_ratio_free else ((individual_sd or 0) / (noise or 1)) ** 2
            self.plausible = self._at(np.array([ratio]))
            self.likeliest = self.plausible[0]

    def _fits(self, ratios: Floats) -> tuple[Floats, Floats, Floats]:
        """For each ratio: the deviance, the variance and the triangle."""
        weights = worth_of(self._counts, ratios[:, None]) * (1 + ratios[:, None])
        sizes = np.pad(np.repeat(np.sqrt(weights), self._heights, axis=1), [(0, 0), (0, 1)])
        triangles: Any = np.linalg.qr(sizes[:, :, None] * self._columns, mode="r")
        squares = np.diagonal(triangles, axis1=1, axis2=2) ** 2
        residual = squares[:, -1] + self._scatter * (1 + ratios)
        if self._noise is not None:
            variances = self._noise**2 * (1 + ratios)
        elif self._individual_sd:
            variances = self._individual_sd**2 * (1 + 1 / ratios)
        else:
            residual = np.maximum(residual, self._freedom * self._rounding)
            variances = np.maximum(residual / max(self._freedom, 1), 1e-30 * self._size)
        deviances = (
            np.log(squares[:, :-1]).sum(axis=1)
            - np.log(weights) @ self._members
            - self._repeats * np.log1p(ratios)
            + self._freedom * np.log(variances)
            + residual / variances
        )
        return deviances, variances, triangles

    def _at(self, ratios: Floats) -> list[Spread]:
        deviances, variances, triangles = self._fits(ratios)
        is_scale_free = self._noise is None and not self._individual_sd
        freedom = self._freedom if is_scale_free else np.inf
        return [
            Spread(float(ratio), float(variance), freedom, float(deviance), triangle)
            for ratio, variance, deviance, triangle in zip(
                ratios, variances, deviances - deviances.min(), triangles, strict=True
            )
        ]

    def _search(self, limit: float) -> tuple[Spread, list[Spread]]:
        """The likeliest ratio, and a grid over those whose deviance is within the limit."""
        if self._individual_sd:
            low, high = self._individual_sd**2 / self._size * np.array([1 / _REACH, _REACH])
        else:
            noise = self._noise**2 if self._noise else self._scatter / max(self._repeats, 1)
            low = 1e-4 / self._counts[0]
            high = _REACH * max(1.0, min(self._size / (noise or self._size), 1e100))
        ends = np.log([low, high])
        for _ in range(3):
            grid = np.linspace(ends[0], ends[1], _GRID_POINTS)
            deviances = self._fits(np.exp(grid))[0]
            near = np.flatnonzero(deviances <= deviances.min() + limit)
            ends = grid[np.clip(near[[0, -1]] + [-1, 1], 0, len(grid) - 1)]
            if len(near) > _GRID_POINTS * 2 // 3:
                break
        if np.ptp(deviances) < 1e-3:  # the data say nothing of the ratio
            best = 1.0
        else:
            at = int(deviances.argmin())
            best = np.exp(
                scipy.optimize.minimize_scalar(
                    lambda log_ratio: self._fits(np.exp([log_ratio]))[0][0],
                    bounds=tuple(grid[np.clip([at - 1, at + 1], 0, len(grid) - 1)]),
                    options={"xatol": 1e-4},
                ).x
            )
        if not self._individual_sd and best < 2 * low:
            best = 0.0
        spreads = self._at(np.append(best, np.exp(grid)))
        return spreads[0], [each for each in spreads if each.deviance <= limit]
