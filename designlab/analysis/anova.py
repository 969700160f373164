"""The analysis of variance: each term after the others, with no level singled out (type III)."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import scipy  # its submodules load on first use

from designlab.checks import Floats
from designlab.models import blends
from designlab.models.family import NORMAL
from designlab.names import sheet_column

if TYPE_CHECKING:
    from designlab.analysis.fitting import Fit

_Row = tuple[float, float, float, float, float]


@dataclass(frozen=True)
class Term:
    """As the formula has it: a category or a spline is one, however many coefficients it has."""

    name: str
    positions: list[int]
    codes: list[str]
    """The functions that it multiplies, with placeholders for the columns."""
    factors: list[str]
    is_level: bool = False
    """Whether it stands in for the intercept, as a mixture's linear terms do together."""

    @property
    def is_blend(self) -> bool:
        return self.is_level and len(self.factors) > 1


def terms_of(fit: Fit) -> list[Term]:
    """All but the intercept. For a mean function they are its parameters."""
    model = fit._model
    if (formula := model.predictor.formula) is None:
        return [Term(name, [at], [], []) for at, name in enumerate(model.terms)]
    members: dict[tuple[str, ...], list[int]] = {}
    for at, codes in enumerate(model.codes):
        members.setdefault(tuple(codes), []).append(at)
    terms = [
        Term(formula.name_of(codes), positions, list(codes), formula.columns_in(codes))
        for codes, positions in members.items()
        if codes != ("1",)
    ]
    return terms if ("1",) in members else _with_level(fit, terms)


def _with_level(fit: Fit, terms: list[Term]) -> list[Term]:
    """Main effects that add up to a constant become one term, which says how they differ."""
    mains = [at for term in terms if len(term.factors) == 1 for at in term.positions]
    rows = fit._model.linear_rows(fit._seen.table)[:, mains]
    if not (mains and fit._seen.candidates.fits_a_constant_on(fit._seen.table)):
        return terms
    shares = np.linalg.lstsq(rows, np.ones(len(rows)))[0]
    chosen = shares > 0.5 * shares.max()
    if not chosen.any() or abs(rows[:, chosen] @ shares[chosen] - 1).max() > blends.SLACK:
        return terms
    positions = np.array(mains)[chosen].tolist()
    parts = [term for term in terms if set(term.positions) & set(positions)]
    factors = [name for term in parts for name in term.factors]
    level = Term(" + ".join(term.name for term in parts), positions, [], factors, is_level=True)
    return [level] * (len(positions) > 1) + [term for term in terms if term not in parts]


def pure_error(fit: Fit) -> tuple[float, int] | None:
    """The sum of squares among repeats within a block and its df, if it can test lack of fit."""
    seen, weights = fit._seen, 1 / fit._variances
    if fit._model.family is not NORMAL or not fit._model.factors or seen.grouping:
        return None
    settings = fit._model.checked(seen.table).reset_index(drop=True)
    keys = [*(column for _, column in settings.items()), *[seen.blocks] * (seen.blocks is not None)]
    groups = settings.groupby(keys, observed=True).ngroup().to_numpy()
    means = np.bincount(groups, weights * seen.responses) / np.bincount(groups, weights)
    squares, df = fit._deviance(means[groups]), fit.n_runs - len(means)
    is_real = squares > 1e-28 * fit._deviance(0 * weights)
    return (squares, df) if is_real and 0 < df < fit.residual_df else None


def _row(df: float, squares: float, variance: float, error_df: float) -> _Row:
    if not (df > 0 and variance > 0 and error_df > 0):
        return df, squares, math.nan, math.nan, math.nan
    statistic = squares / df / variance
    chance = (
        scipy.special.chdtrc(df, df * statistic)
        if math.isinf(error_df)
        else scipy.special.fdtrc(df, error_df, statistic)
    )
    return df, squares, statistic, float(chance), error_df


def misfit(fit: Fit) -> _Row:
    """The F test of the residuals against the pure error."""
    if fit._pure_error is None:
        return (math.nan,) * 5
    squares, df = fit._pure_error
    return _row(fit.residual_df - df, max(fit.deviance - squares, 0.0), squares / df, df)


class WaldTests:
    """Wald's tests, which for least squares are the F tests of leaving terms out."""

    def __init__(self, fit: Fit) -> None:
        self._fit, precision = fit, fit._precision
        levels, n_terms = fit._seen.candidates.levels, len(fit._model.terms)
        self.coding = levels.orthonormal_terms if levels.has_reference else np.eye(n_terms)
        self._blind = None
        if precision.rank < len(fit._solution):
            columns = np.hstack([precision.rows, precision.nuisance])
            lengths = np.linalg.norm(columns, axis=0)
            self._lengths = np.where(lengths > 0, lengths, 1.0)
            triangle = np.linalg.qr(columns / self._lengths, mode="r")
            self._blind = np.linalg.svd(triangle)[2][precision.rank :].T

    def contrasts(self, term: Term) -> Floats:
        own = self.coding[term.positions]
        return scipy.linalg.helmert(len(own)) @ own if term.is_level else own

    def before_products(self, blend: Term) -> Floats:
        """The linear blend, as it is fitted without the components' other terms.

        After those it would compare the pure components, which may lie far outside the region.
        """
        fit, precision = self._fit, self._fit._precision
        columns = precision.independent(np.hstack([precision.rows, precision.nuisance]))
        others = [t for t in fit._terms if t is not blend and set(t.factors) & set(blend.factors)]
        kept = np.delete(np.arange(columns.shape[1]), [at for t in others for at in t.positions])
        aliases = np.linalg.lstsq(columns[:, kept], columns)[0]
        own = aliases[np.searchsorted(kept, blend.positions)]
        return np.asarray(scipy.linalg.helmert(len(own)) @ own)

    def _estimable_part(self, contrasts: Floats) -> Floats:
        if self._blind is None:
            return contrasts
        basis = np.linalg.qr((contrasts / self._lengths).T)[0].T
        mixes, leaks, _ = np.linalg.svd(basis @ self._blind)
        n_lost = np.count_nonzero(leaks > 1e-7)
        return mixes[:, n_lost:].T @ basis * self._lengths if n_lost else contrasts

    def _error_df(self, contrasts: Floats, roots: Floats) -> float:
        """Fai and Cornelius's pooling of Satterthwaite's df, as in lmerTest."""
        fit = self._fit
        if fit._precision.shared is None:
            return fit._df
        independent = np.linalg.svd(roots, full_matrices=False)[0].T @ contrasts
        each = fit._precision.degrees_of_freedom(independent, fit._df)
        if each.min() <= 2:
            return float(each.min())
        mean = (each / (each - 2)).mean()
        return float(2 * mean / (mean - 1))

    def of(self, contrasts: Floats) -> _Row:
        """That all these independent contrasts, of the terms and then the blocks, are zero."""
        fit = self._fit
        padded = np.pad(contrasts, [(0, 0), (0, len(fit._solution) - contrasts.shape[1])])
        if len(contrasts := self._estimable_part(padded)) == 0:
            return _row(0, math.nan, 0, 0)
        roots = contrasts @ fit._precision.factor
        triangle = np.linalg.qr(roots.T)[1]
        scores = scipy.linalg.solve_triangular(triangle.T, contrasts @ fit._solution, lower=True)
        squares = float(scores @ scores)
        return _row(len(contrasts), squares, fit.noise**2, self._error_df(contrasts, roots))


def anova_of(fit: Fit) -> pd.DataFrame:
    n_terms, tests = len(fit._model.terms), fit._wald
    contrasts = {term.name: tests.contrasts(term) for term in fit._terms}
    first, last = {}, {"Residual": _row(fit.residual_df, fit.deviance, 0, 0)}
    if contrasts and not fit._model.is_curved:
        first["Model"] = tests.of(np.vstack(list(contrasts.values())))
    if fit.blocks is not None:
        first["Blocks"] = tests.of(np.eye(len(fit._solution))[n_terms:])
    if fit._pure_error is not None:
        last |= {"Lack of fit": misfit(fit), "Pure error": _row(*fit._pure_error[::-1], 0, 0)}
    if fit._seen.grouping is not None:
        last = {}  # each stratum has an error of its own
    contrasts |= {term.name: tests.before_products(term) for term in fit._terms if term.is_blend}
    names = list(contrasts)
    rows = {sheet_column(name, names): row for name, row in first.items()}
    rows |= {name: tests.of(each) for name, each in contrasts.items()}
    rows |= {sheet_column(name, names): row for name, row in last.items()}
    columns = ["df", "sum_sq", "statistic", "p_value", "error_df"]
    table = pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="term"), columns, float)
    return table.astype({"df": int}).iloc[:, : 4 + (fit._seen.grouping is not None)]


def chances_of(fit: Fit) -> dict[str, float]:
    """Each term's p-value, by Lenth's test if no run is to spare. NaN if it cannot be tested."""
    if fit.noise > 0:
        return {term.name: fit.anova["p_value"][term.name] for term in fit._terms}
    if fit.noise == 0:
        dust, squares = 1e-24 * fit._deviance(np.zeros(fit.n_runs)), fit.anova["sum_sq"]
        return {t.name: float(squares[t.name] <= dust) + 0 * squares[t.name] for t in fit._terms}
    known = pd.Series() if fit.lenth is None else fit.lenth["p_value"]
    chances = known.reindex(fit._model.terms).to_numpy(float)
    # Bonferroni's correction for a term of several coefficients.
    return {t.name: min(chances[t.positions].min() * len(t.positions), 1) for t in fit._terms}
