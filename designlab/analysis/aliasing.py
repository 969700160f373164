"""How the terms get in each other's way: inflation, correlation, and whole or partial aliasing."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from designlab.allocation import Allocation
from designlab.analysis.precision import BlockedPrecision
from designlab.checks import Floats
from designlab.errors import DesignError
from designlab.linalg import Span, squared_norms
from designlab.models.aliasing import aliased_terms
from designlab.models.candidate_set import CandidateSet
from designlab.models.omitted import wider_model
from designlab.wording import listing

_ROUNDING = 1e-9
_REASONS_SHOWN = 8


def _centred(candidates: CandidateSet, runs: Allocation, columns: Floats) -> Floats:
    """Weighted columns, less what the intercept explains of them, if there is one."""
    roots = np.sqrt(runs.amounts)[:, None]
    weighted: Floats = columns * roots
    if candidates.intercept is None or not runs.rows[:, candidates.intercept].any():
        return weighted
    constant = runs.rows[:, [candidates.intercept]] * roots
    centred = weighted - constant @ (constant.T @ weighted) / np.square(constant).sum()
    return np.where(squared_norms(centred.T) > 1e-26 * squared_norms(weighted.T), centred, 0.0)


def variance_inflation(
    candidates: CandidateSet, runs: Allocation, precision: BlockedPrecision
) -> Floats:
    """1 / (1 - R²) of each term on all others and the blocks. The intercept has none.

    The m terms of a category share the m-th root of Fox and Monette's generalised inflation.
    """
    runs = replace(runs, rows=precision.independent(runs.rows))
    terms, columns = candidates.levels.averaged_terms, candidates.levels.centred(runs.rows)
    variances, centred = precision.variances(terms), _centred(candidates, runs, columns)
    inflation = variances * np.where(np.isinf(variances), 1.0, squared_norms(centred.T))
    for members in (group.positions for group in candidates.levels.groups):
        if np.isinf(variances[members]).any():
            inflation[members] = np.inf
        elif len(members) > 1:
            product = (
                precision.covariance(terms[members]) @ centred.T[members] @ centred[:, members]
            )
            inflation[members] = np.exp(np.linalg.slogdet(product)[1] / len(members))
    return np.where(np.arange(len(inflation)) == candidates.intercept, np.nan, inflation)


@dataclass(frozen=True)
class Omitted:
    """On the runs, those terms of a larger model that this one cannot express."""

    terms: list[str]
    columns: Floats
    groups: list[str]
    """For each term, the name that it shares with the other levels of its categories."""


def correlations(
    candidates: CandidateSet, runs: Allocation, omitted: Omitted | None = None
) -> pd.DataFrame:
    """Between the columns of the terms over the runs; NaN for a term that does not vary.

    The terms of a category count as one: they get its largest canonical correlation with another.
    """
    kept = [at for at in range(len(candidates.terms)) if at != candidates.intercept]
    names, groups = (
        [each[at] for at in kept] for each in (candidates.terms, candidates.levels.group_names)
    )
    columns = candidates.levels.centred(runs.rows)[:, kept]
    if omitted is not None:
        names, groups = names + omitted.terms, groups + omitted.groups
        columns = np.hstack([columns, omitted.columns])
    centred = _centred(candidates, runs, columns)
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


def aliased_in_words(candidates: CandidateSet, precision: BlockedPrecision) -> list[str]:
    """Why the runs cannot tell some terms apart. Empty if they can."""
    n_nuisance = precision.nuisance.shape[1]
    if precision.rank == n_nuisance + len(candidates.terms):
        return []
    names = [*["the blocks"] * n_nuisance, *candidates.terms]
    rows = candidates.levels.centred(precision.rows) * precision.rows.any(axis=0)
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


def omitted_terms(candidates: CandidateSet, runs: Allocation, larger: str) -> Omitted:
    candidates.described("a model of omitted terms")
    if runs.settings is None or not candidates.is_linear:
        raise DesignError("omitted terms need a linear model, and runs given by their settings")
    wider, new = wider_model(candidates, larger)
    columns = wider.levels.centred(wider.model.linear_rows(runs.settings))[:, new]
    terms, groups = ([names[at] for at in new] for names in (wider.terms, wider.levels.group_names))
    return Omitted(
        terms, columns / np.sqrt(candidates.model.variances(runs.settings))[:, None], groups
    )


def alias_matrix(
    candidates: CandidateSet, precision: BlockedPrecision, omitted: Omitted
) -> pd.DataFrame:
    """A = (XᵀX)⁻¹XᵀZ: an estimate's bias is its row of A times the omitted coefficients."""
    roots = np.sqrt(precision.counts)[:, None]
    rows = np.hstack([candidates.levels.centred(precision.rows), precision.nuisance])
    rows, columns = (precision.independent(each) * roots for each in (rows, omitted.columns))
    span = Span.of(rows)
    matrix = span.whitener @ (span.whiten(rows).T @ columns) / len(rows)
    share = abs(matrix) * np.linalg.norm(rows, axis=0)[:, None]
    matrix[share <= _ROUNDING * np.linalg.norm(columns, axis=0)] = 0.0
    matrix[~span.contains(np.eye(len(matrix)))] = np.nan
    index = pd.Index(candidates.terms, name="term")
    return pd.DataFrame(matrix[: len(index)], index=index, columns=omitted.terms)
