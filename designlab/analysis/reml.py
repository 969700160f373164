"""The variance ratios of random effects, by restricted maximum likelihood."""

from typing import Any

import numpy as np
import scipy  # its submodules load on first use

from designlab.analysis.freedom import Freedom
from designlab.checks import Floats
from designlab.covariance import RandomEffects
from designlab.errors import DesignError
from designlab.linalg import Span

# The search is over log(1 + η × the mean size of a group).
_STARTS = (0, 0.3, 1, 2, 3.5, 6, 10, 16)
_HIGHEST = 23.0


def estimated_ratios(effects: RandomEffects, rows: Floats, responses: Floats) -> Floats:
    """NaN for a stratum whose variance these runs cannot tell from the model or from another."""
    span = Span.of(rows)
    basis, ratios = np.linalg.qr(span.whiten(rows))[0], np.zeros(len(effects.effects))
    left, residual_df = responses - basis @ (responses @ basis), len(rows) - span.rank
    free = [at - 1 for at in Freedom(effects.at(ratios), basis, residual_df).estimable if at]
    sizes = np.array([each.power(2).sum() / each.shape[1] for each in effects.effects])[free]
    found = np.where(np.isin(np.arange(len(ratios)), free), 0, np.nan)
    if not free or left @ left <= 1e-26 * (responses @ responses):
        return found
    columns = np.column_stack([basis, left / np.linalg.norm(left)])
    powers = np.append(np.ones(span.rank), residual_df)

    def deviance(point: Floats) -> tuple[float, Floats]:
        ratios[free] = np.expm1(point) / sizes
        covariance = effects.at(ratios)
        axes, triangle = np.linalg.qr(covariance.decorrelated(columns))
        value = covariance.log_determinant + powers @ np.log(triangle.diagonal() ** 2)
        means, own = effects.onto_cells @ axes, [covariance.effects[at] for at in free]
        slopes = [z.data @ z.data - np.square(z.T @ means).sum(axis=0) @ powers for z in own]
        return float(value), np.array(slopes) * np.exp(point) / sizes

    start = min((np.full(len(free), each, float) for each in _STARTS), key=lambda x: deviance(x)[0])
    settings: Any = {"method": "L-BFGS-B", "options": {"ftol": 1e-15, "gtol": 1e-9, "maxls": 8}}
    box = scipy.optimize.Bounds(0, _HIGHEST)
    best = scipy.optimize.minimize(deviance, start, jac=True, bounds=box, **settings).x
    if (is_capped := best > _HIGHEST - 1).any() and (deviance(best)[1][is_capped] < -1e-3).any():
        raise DesignError(
            "within the groups of a random effect, the responses do not vary beyond the model, so "
            "there is no noise to estimate. If each group was measured once, or always gives the "
            "same response, keep one row for each"
        )
    found[free] = np.expm1(best * (best > 1e-9)) / sizes
    return found
