"""The power of the response that the model fits best (Box and Cox)."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import scipy  # its submodules load on first use

from designlab.analysis.power import critical_value

if TYPE_CHECKING:
    from designlab.analysis.fitting import Fit

_GRID = np.linspace(-3, 3, 25)
# The more familiar come first.
_USUAL = {1: "{}", 0: "log({})", 0.5: "sqrt({})", -1: "1/{}", -0.5: "1/sqrt({})", 2: "{}**2"}


class BoxCox(NamedTuple):
    """The best power from -3 to 3, where 0 is the logarithm, and its confidence interval."""

    power: float
    low: float
    high: float
    suggestion: str | None
    """A response to fit instead, if the interval rules out the scale that was fitted."""


def box_cox_of(fit: Fit) -> BoxCox | None:
    seen, precision = fit._seen, fit._precision
    is_plain = fit._model.is_linear and fit.r_squared_about == "mean"
    # With one run to spare, some power would fit exactly.
    if not (is_plain and fit.residual_df > 1 and fit.noise > 0 and seen.measured.min() > 0):
        return None
    scaled = np.exp(np.log(seen.measured) - np.log(seen.measured).mean())
    basis = precision.basis

    def log_squares(power: float) -> float:
        with np.errstate(all="ignore"):
            values = scipy.special.boxcox(scaled, power) / np.sqrt(fit._variances)
            values = precision.independent(values[:, None])[:, 0]
            squares = np.square(values - basis @ (values @ basis)).sum()
        return float(np.log(np.nan_to_num(squares, nan=1e300).clip(1e-300)))

    near = _GRID[np.argmin([log_squares(power) for power in _GRID])]
    bounds = max(near - 0.25, _GRID[0]), min(near + 0.25, _GRID[-1])
    best = float(scipy.optimize.minimize_scalar(log_squares, bounds=bounds, method="bounded").x)
    # Unlike the likelihood ratio's chi-square, this cut allows for few degrees of freedom.
    cut = log_squares(best) + np.log1p(critical_value(1 - fit.confidence, fit._df) ** 2 / fit._df)
    low, high = (
        float(scipy.optimize.brentq(lambda power: log_squares(power) - cut, best, end))
        if log_squares(end) > cut
        else float(end)
        for end in _GRID[[0, -1]]
    )
    current = 1 if seen.transform is None else seen.transform.power
    if current is None or low <= current <= high:
        return BoxCox(best, low, high, None)
    forms = [form for power, form in _USUAL.items() if low <= power <= high]
    forms += [f"{{}}**{round(best, 2):g}"] * (0.01 <= abs(best) <= 2)
    name = seen.name if seen.name.isidentifier() or forms[:1] == ["{}"] else f"`{seen.name}`"
    return BoxCox(best, low, high, forms[0].format(name) if forms else None)
