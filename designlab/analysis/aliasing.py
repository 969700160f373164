"""How the terms get in each other's way: inflation, correlation, and whole or partial aliasing."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from designlab.analysis.model import Model
from designlab.analysis.precision import Precision
from designlab.analysis.runs import Runs
from designlab.candidates import Candidates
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


def variance_inflation(model: Model, runs: Runs, variances: Floats) -> Floats:
    """1 / (1 - R²) of each term on all others and the blocks. The intercept has none."""
    spreads = squared_norms(_centred(model, runs, runs.rows).T)
    inflation = variances * np.where(np.isinf(variances), 1.0, spreads)
    return np.where(np.arange(len(inflation)) == model.intercept, np.nan, inflation)


def correlations(model: Model, runs: Runs, omitted: pd.DataFrame | None = None) -> pd.DataFrame:
    """Between the columns of the terms over the runs; NaN for a term that does not vary."""
    import pandas as pd

    kept = [at for at in range(len(model.terms)) if at != model.intercept]
    names, columns = [model.terms[at] for at in kept], runs.rows[:, kept]
    if omitted is not None:
        names, columns = [*names, *omitted.columns], np.hstack([columns, omitted.to_numpy()])
    centred = _centred(model, runs, columns)
    lengths = np.linalg.norm(centred, axis=0)
    unit = centred / np.where(lengths > 0, lengths, np.nan)
    matrix = (unit.T @ unit).clip(-1, 1)
    matrix[abs(matrix) < _ROUNDING] = 0.0
    return pd.DataFrame(matrix, index=pd.Index(names, name="term"), columns=names)


def aliased_in_words(model: Model, precision: Precision) -> list[str]:
    """Why the runs cannot tell some terms apart. Empty if they can."""
    from designlab.candidates.aliasing import aliased_terms

    n_nuisance = precision.nuisance.shape[1]
    if precision.rank == n_nuisance + len(model.terms):
        return []
    names = [*["the blocks"] * n_nuisance, *model.terms]
    found = aliased_terms(np.hstack([precision.nuisance, precision.rows]), 1e-11)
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


def omitted_columns(model: Model, runs: Runs, larger: str) -> pd.DataFrame:
    """On the runs, those terms of a larger model that this one cannot express."""
    import pandas as pd

    from designlab.candidates.formula import NAMED_MODELS

    candidates = model.described("a model of omitted terms")
    if runs.settings is None or not model.is_linear:
        raise DesignError("omitted terms need a linear model, and runs given by their settings")
    if isinstance(larger, str) and larger.strip().casefold() in NAMED_MODELS:
        larger = f"{larger.strip()}({', '.join(f'`{factor.name}`' for factor in model.factors)})"
    coding = "coded" if model.coding.startswith("coded") else "raw"
    wider = Candidates(
        model.feature_map.settings,
        larger,
        {"types": candidates.types, "coding": coding, "drop_aliased": True},
    )
    own, extra = model.predictors.take(model.sample), wider.source.take(model.sample)
    basis = Span.of(own).whiten(own) / np.sqrt(len(own))
    left = np.linalg.norm(extra - basis @ (basis.T @ extra), axis=0)
    is_new = left > _ROUNDING * np.linalg.norm(extra, axis=0)
    columns = (
        wider.transform(runs.settings) / np.sqrt(model.noise_variances(runs.settings))[:, None]
    )
    return pd.DataFrame(columns[:, is_new], columns=np.array(wider.terms)[is_new].tolist())


def alias_matrix(model: Model, precision: Precision, omitted: pd.DataFrame) -> pd.DataFrame:
    """A = (XᵀX)⁻¹XᵀZ: an estimate's bias is its row of A times the omitted coefficients."""
    import pandas as pd

    roots = np.sqrt(precision.counts)[:, None]
    rows, columns = (
        np.hstack([precision.rows, precision.nuisance]) * roots,
        omitted.to_numpy() * roots,
    )
    span = Span.of(rows)
    matrix = span.whitener @ (span.whiten(rows).T @ columns) / len(rows)
    share = abs(matrix) * np.linalg.norm(rows, axis=0)[:, None]
    matrix[share <= _ROUNDING * np.linalg.norm(columns, axis=0)] = 0.0
    matrix = matrix[: len(model.terms)]
    matrix[np.isinf(precision.variances(np.eye(len(model.terms))))] = np.nan
    return pd.DataFrame(matrix, index=pd.Index(model.terms, name="term"), columns=omitted.columns)
