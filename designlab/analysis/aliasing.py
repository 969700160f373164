"""How the terms get in each other's way: inflation, correlation, and whole or partial aliasing."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from designlab.analysis.model import Model
from designlab.analysis.precision import Precision
from designlab.analysis.runs import Runs
from designlab.candidates import Candidates
from designlab.candidates.candidates import Options
from designlab.checks import Floats
from designlab.errors import DesignError
from designlab.files.names import listing
from designlab.linalg import Span, squared_norms

if TYPE_CHECKING:
    import pandas as pd

_ROUNDING = 1e-9
_REASONS_SHOWN = 8


def _centred(model: Model, runs: Runs, columns: Floats) -> Floats:
    """Weighted columns, less what the intercept explains of them, if there is one."""
    roots = np.sqrt(runs.counts)[:, None]
    weighted: Floats = columns * roots
    if model.intercept is None or not runs.rows[:, model.intercept].any():
        return weighted
    constant = runs.rows[:, [model.intercept]] * roots
    centred = weighted - constant @ (constant.T @ weighted) / np.square(constant).sum()
    return np.where(squared_norms(centred.T) > 1e-26 * squared_norms(weighted.T), centred, 0.0)


def variance_inflation(model: Model, runs: Runs, precision: Precision) -> Floats:
    """1 / (1 - R²) of each term on all others and the blocks. The intercept has none.

    The m terms of a category share the m-th root of Fox and Monette's generalised inflation.
    """
    terms, columns = model.levels.averaged_terms, model.levels.centred(runs.rows)
    variances, centred = precision.variances(terms), _centred(model, runs, columns)
    inflation = variances * np.where(np.isinf(variances), 1.0, squared_norms(centred.T))
    for members in (group.positions for group in model.levels.groups):
        if np.isinf(variances[members]).any():
            inflation[members] = np.inf
        elif len(members) > 1:
            product = (
                precision.covariance(terms[members]) @ centred.T[members] @ centred[:, members]
            )
            inflation[members] = np.exp(np.linalg.slogdet(product)[1] / len(members))
    return np.where(np.arange(len(inflation)) == model.intercept, np.nan, inflation)


@dataclass(frozen=True)
class Omitted:
    """On the runs, those terms of a larger model that this one cannot express."""

    terms: list[str]
    columns: Floats
    groups: list[str]
    """For each term, the name that it shares with the other levels of its categories."""


def group_names(model: Model) -> list[str]:
    names = list(model.terms)
    for group in model.levels.groups:
        for at in group.positions if len(group.positions) > 1 else ():
            names[at] = group.name()
    return names


def correlations(model: Model, runs: Runs, omitted: Omitted | None = None) -> pd.DataFrame:
    """Between the columns of the terms over the runs; NaN for a term that does not vary.

    The terms of a category count as one: they get its largest canonical correlation with another.
    """
    import pandas as pd

    kept = [at for at in range(len(model.terms)) if at != model.intercept]
    names, groups = ([each[at] for at in kept] for each in (model.terms, group_names(model)))
    columns = model.levels.centred(runs.rows)[:, kept]
    if omitted is not None:
        names, groups = names + omitted.terms, groups + omitted.groups
        columns = np.hstack([columns, omitted.columns])
    centred = _centred(model, runs, columns)
    lengths = np.linalg.norm(centred, axis=0)
    unit = centred / np.where(lengths > 0, lengths, np.inf)
    members = [np.flatnonzero(np.array(groups) == name) for name in dict.fromkeys(groups)]
    for wide in (each for each in members if len(each) > 1):
        basis, strengths, _ = np.linalg.svd(unit[:, wide], full_matrices=False)
        unit[:, wide] = np.pad(
            basis * (strengths > _ROUNDING), [(0, 0), (0, len(wide) - len(strengths))]
        )
        lengths[wide] = lengths[wide].max()
    matrix = unit.T @ unit
    for wide in members:
        for other in members if len(wide) > 1 else ():
            if other is wide:
                matrix[np.ix_(wide, wide)] = np.eye(len(wide))
            elif len(other) == 1 or other[0] > wide[0]:
                strength = np.linalg.norm(matrix[np.ix_(wide, other)], 2)
                matrix[np.ix_(wide, other)] = matrix[np.ix_(other, wide)] = strength
    matrix = np.where(abs(matrix) < _ROUNDING, 0.0, matrix.clip(-1, 1))
    matrix[lengths == 0] = matrix[:, lengths == 0] = np.nan
    return pd.DataFrame(matrix, index=pd.Index(names, name="term"), columns=names)


def aliased_in_words(model: Model, precision: Precision) -> list[str]:
    """Why the runs cannot tell some terms apart. Empty if they can."""
    from designlab.candidates.aliasing import aliased_terms

    n_nuisance = precision.nuisance.shape[1]
    if precision.rank == n_nuisance + len(model.terms):
        return []
    names = [*["the blocks"] * n_nuisance, *model.terms]
    rows = model.levels.centred(precision.rows) * precision.rows.any(axis=0)
    found = aliased_terms(np.hstack([precision.nuisance, rows]), 1e-11)
    return [
        f"{names[at]} is aliased with {listing(dict.fromkeys(names[s] for s in sources), 6)}"
        if sources
        else f"{names[at]} is zero in every run"
        for at, sources in found.items()
        if at >= n_nuisance
    ]


def aliased_text(reasons: list[str]) -> str:
    more = len(reasons) - _REASONS_SHOWN
    return "; ".join(reasons[:_REASONS_SHOWN]) + f"; and {more} more" * (more > 0)


def omitted_terms(model: Model, runs: Runs, larger: str) -> Omitted:
    from designlab.candidates.formula import NAMED_MODELS

    candidates = model.described("a model of omitted terms")
    if runs.settings is None or not model.is_linear:
        raise DesignError("omitted terms need a linear model, and runs given by their settings")
    if isinstance(larger, str) and larger.strip().casefold() in NAMED_MODELS:
        larger = f"{larger.strip()}({', '.join(f'`{factor.name}`' for factor in model.factors)})"
    coding = "coded" if model.is_coded else "raw"
    options: Options = {"types": candidates.types, "coding": coding, "drop_aliased": True}
    wider = Model(Candidates(model.feature_map.settings, larger, options))
    own, extra = model.predictors.take(model.sample), wider.source.take(model.sample)
    basis = Span.of(own).whiten(own) / np.sqrt(len(own))
    left = np.linalg.norm(extra - basis @ (basis.T @ extra), axis=0)
    new = np.flatnonzero(left > _ROUNDING * np.linalg.norm(extra, axis=0))
    columns = wider.levels.centred(wider.linear_rows(runs.settings))[:, new]
    terms, groups = ([names[at] for at in new] for names in (wider.terms, group_names(wider)))
    return Omitted(terms, columns / np.sqrt(model.noise_variances(runs.settings))[:, None], groups)


def alias_matrix(model: Model, precision: Precision, omitted: Omitted) -> pd.DataFrame:
    """A = (XᵀX)⁻¹XᵀZ: an estimate's bias is its row of A times the omitted coefficients."""
    import pandas as pd

    roots = np.sqrt(precision.counts)[:, None]
    rows = np.hstack([model.levels.centred(precision.rows), precision.nuisance]) * roots
    columns = omitted.columns * roots
    span = Span.of(rows)
    matrix = span.whitener @ (span.whiten(rows).T @ columns) / len(rows)
    share = abs(matrix) * np.linalg.norm(rows, axis=0)[:, None]
    matrix[share <= _ROUNDING * np.linalg.norm(columns, axis=0)] = 0.0
    matrix[~span.contains(np.eye(len(matrix)))] = np.nan
    index = pd.Index(model.terms, name="term")
    return pd.DataFrame(matrix[: len(index)], index=index, columns=omitted.terms)
