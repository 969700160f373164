"""Signs that a run was mistyped, or that the model lacks curvature."""

import math
from typing import NamedTuple

import numpy as np

from designlab.analysis.fitting import Fit
from designlab.analysis.power import p_values
from designlab.checks import Floats
from designlab.models import blends

RARE = 0.01
_MOST_CORRELATED_RUNS = 2000


def _added(fit: Fit, columns: Floats) -> tuple[Floats, Floats]:
    """For each column, its coefficient and p-value if it alone joined the model."""
    precision, weights = fit._precision, fit._variances[:, None] ** -0.5
    left = precision.independent(fit.residuals[["residual"]].to_numpy() * weights)[:, 0]
    own = precision.independent(columns * weights)
    whole = np.square(own).sum(axis=0)
    room = whole - np.square(precision.basis.T @ own).sum(axis=0)
    room = np.where(room > 1e-9 * whole, room, np.nan)
    return left @ own / room, _chances(fit, left @ own / np.sqrt(room) / fit.noise)


def _chances(fit: Fit, standardised: Floats) -> Floats:
    """With the noise estimated anew, as if the model had that one term more."""
    df = fit.residual_df - 1
    return p_values(standardised * np.sqrt(df / (df + 1 - standardised**2).clip(1e-12)), df)


class Curvature(NamedTuple):
    difference: float
    """Of the centre runs from what the other runs predict there."""
    p_value: float


def curvature(fit: Fit) -> Curvature | None:
    """For runs that lie at the corners and the centre, where the model cannot tell those apart."""
    numbers = [c for c in fit._model.factors if c.levels is None and not c.is_constant]
    if not (numbers and fit._model.is_linear and fit.noise > 0 and fit.residual_df > 1):
        return None
    runs = fit._model.checked(fit._seen.table)
    sizes = abs(np.column_stack([c.coded(runs[c.name].to_numpy()) for c in numbers]))
    is_central = np.asarray((sizes < 0.1).all(axis=1))
    if not (is_central.any() and (sizes[~is_central] > 0.9).all()):
        return None
    (difference,), (chance,) = _added(fit, is_central[:, None].astype(float))
    return None if math.isnan(difference) else Curvature(float(difference), float(chance))


def outliers(fit: Fit) -> list[str]:
    """Runs whose residual, judged by the other runs alone, passes Bonferroni's test."""
    if not (fit._model.is_linear and fit.noise > 0 and fit.residual_df > 2):
        return []
    if fit._seen.grouping is not None and fit.n_runs <= _MOST_CORRELATED_RUNS:
        chances = _added(fit, np.eye(fit.n_runs))[1]
    else:
        chances = _chances(fit, fit.residuals["standardised"].to_numpy())
    labels = fit.residuals.index
    found = [f"{labels.name} {label}" for label in labels[chances * fit.n_runs < RARE]]
    return [] if len(found) > 1 and fit.lack_of_fit < RARE else found  # the model is at fault


def strays(fit: Fit) -> list[str]:
    """In words, the runs that lie well outside the factors' ranges, or are no blends."""
    labels, runs, found = fit._seen.labels, fit._model.checked(fit._seen.table), []
    for column in (each for each in fit._model.factors if each.levels is None):
        values = runs[column.name].to_numpy()
        slack = 0.1 * (column.high - column.low)
        outside = np.flatnonzero((values < column.low - slack) | (values > column.high + slack))
        span = f"outside {column.low:.10g} to {column.high:.10g}"
        each = [
            f"{labels.name} {labels[at]} has {column.name} at {values[at]:.10g}, {span}"
            for at in outside.tolist()
        ]
        found += each if len(each) < 3 else [f"{len(each):,} runs have {column.name} {span}"]
    if (components := list(fit._seen.candidates.domain.components)) and set(components) <= set(
        runs
    ):
        totals = runs[components].sum(axis=1).to_numpy()
        found += [
            f"the blend of {labels.name} {labels[int(at)]} adds up to {totals[at]:.4g}"
            for at in np.flatnonzero(abs(totals - 1) > blends.SLACK)
        ]
    return found
