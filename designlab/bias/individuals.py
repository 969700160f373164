"""Individuals who stray from the model: what their ratings tell of the bias, and the least cost.

With the variance ratio η, n ratings of one row are worth w(n) = n / (1 + nη) independent ones. The
variance of the bias e is the largest 2e·u - Σ w(n) (a·u)² over u. So for any u, no whole counts
that reach the variance v cost less than

    (e·u)² / v - Σ ψ(a·u),    where ψ(x) is the most that w(n) x² - price × n can be.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import scipy  # its submodules load on first use

from designlab.checks import Floats

# ψ has a kink at each further rating. It is averaged over these shares of the first one's place.
_BLURS = (0.3, 0.03, 3e-3, 3e-4, 3e-5, 3e-6)
_NEWTON_STEPS = 40


def worth_of(counts: Any, ratio: Any) -> Floats:
    """The independent ratings that so many of one individual are worth."""
    return np.asarray(counts / (1 + counts * ratio))


@dataclass(frozen=True)
class People:
    """Whitened rows, each an individual, who may be rated at most `caps` times."""

    rows: Floats
    bias: Floats
    ratio: float
    caps: Floats
    variance: float
    """The one to reach."""

    def _surplus(self, sizes: Floats, prices: Floats) -> tuple[Floats, Floats]:
        """ψ and its derivative."""
        ratio, squares = self.ratio, sizes**2
        with np.errstate(all="ignore"):
            # The n-th rating pays if x² / price passes (1 + nη)(1 + (n - 1)η).
            level = squares / prices + ratio**2 / 4
            last = np.nan_to_num(0.5 + (level - 1) / (ratio * (np.sqrt(level) + 1)))
        counts = np.where(prices > 0, np.floor(last).clip(0, self.caps), self.caps)
        worth = worth_of(counts, ratio)
        return worth * squares - prices * counts, 2 * worth * sizes

    def least_cost(self, dual: Floats, prices: Floats, rounding: float) -> float:
        """The bound that this u proves, at its best scale. `rounding` is that of the whitening."""
        slip = (rounding + 1e-14) * float(np.linalg.norm(dual))
        sizes = abs(self.rows @ dual) + slip * np.linalg.norm(self.rows, axis=1)
        gain = max(abs(float(self.bias @ dual)) - slip * float(np.linalg.norm(self.bias)), 0) ** 2

        def loss(square: float) -> float:
            surplus = self._surplus(sizes * np.sqrt(square), prices)[0].sum()
            return float(surplus - square * gain / self.variance * (1 - 1e-12))

        options: Any = {"bounds": (0, 2), "options": {"xatol": 1e-9}}
        return max(-min(scipy.optimize.minimize_scalar(loss, **options).fun, loss(1)), 0.0)

    def _blurred(self, sizes: Floats, prices: Floats, blur: float) -> tuple[Floats, Floats]:
        """The first two derivatives of ψ, once it is averaged over a window."""
        reach = blur * np.sqrt(prices)
        above, below = (self._surplus(sizes + side, prices) for side in (reach, -reach))
        return (above[0] - below[0]) / (2 * reach), (above[1] - below[1]) / (2 * reach)

    def _summit(self, dual: Floats, step: Floats, prices: Floats, blur: float) -> Floats:
        """Along a line, on which the bound rises and then falls."""
        step = step * min(1.0, float(np.linalg.norm(dual) / np.linalg.norm(step)))
        sizes, rates, pull = self.rows @ dual, self.rows @ step, 2 * self.bias @ step

        def slope(length: float) -> float:
            spent = self._blurred(sizes + length * rates, prices, blur)[0] @ rates
            return float(pull * (self.bias @ (dual + length * step)) / self.variance - spent)

        if slope(0) <= 0:
            return dual
        low, high = 0.0, 1.0
        while slope(high) > 0:
            if high > 1e12:
                return dual
            low, high = high, 4 * high
        return dual + step * scipy.optimize.brentq(slope, low, high, xtol=1e-15, disp=False)

    def relaxed(self, prices: Floats) -> tuple[Floats, Floats]:
        """The best u for positive prices, by Newton's method, and its fractional counts."""
        rows, bias = self.rows, self.bias
        dual = bias * 0.5 * np.sqrt(prices.min()) / abs(rows @ bias).max()
        for blur in _BLURS:
            summit = partial(self._summit, prices=prices, blur=blur)
            dual = summit(dual, dual)
            for _ in range(_NEWTON_STEPS):
                slopes, bends = self._blurred(rows @ dual, prices, blur)
                pull = 2 * bias * (bias @ dual) / self.variance
                gradient, used = pull - slopes @ rows, bends > 0
                if np.linalg.norm(gradient) < 1e-7 * np.linalg.norm(pull):
                    break
                matrix = rows[used].T * bends[used] @ rows[used]
                matrix += np.eye(len(bias)) * (1e-11 * matrix.trace() + 1e-11 / self.variance)
                step, along = np.linalg.solve(matrix, np.column_stack([gradient, bias])).T
                # Far from the optimum the first term's curvature would turn the step downhill.
                step = step + along * (bias @ step) / max(
                    self.variance / 2 - bias @ along, 1e-3 * self.variance
                )
                dual, before = summit(dual, step), dual
                if np.array_equal(dual, before):
                    break
        sizes = abs(rows @ dual) + 1e-300
        worth = self._blurred(sizes, prices, _BLURS[-1])[0] / (2 * sizes)
        whole = np.floor(worth / (1 - worth * self.ratio).clip(1e-15)).clip(0, self.caps - 1)
        below, above = (worth_of(whole + more, self.ratio) for more in (0, 1))
        return dual, whole + ((worth - below) / (above - below).clip(1e-300)).clip(0, 1)
