"""Find the terms that no design can tell apart, and say why in the user's words."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from designlab.checks import Floats
from designlab.errors import NotEstimableError
from designlab.linalg import triangular_factor
from designlab.tables.columns import Column
from designlab.wording import listing


def aliased_terms(rows: Floats, tolerance: float | Floats) -> dict[int, list[int]]:
    """For each column that follows from earlier ones, the positions of those.

    With a tolerance for each column, the largest among the columns compared counts.
    """
    tolerances = np.broadcast_to(tolerance, rows.shape[1])
    scale = abs(rows).max(axis=0)
    factor = triangular_factor(rows / np.where(scale > 0, scale, 1.0))
    lengths = np.linalg.norm(factor, axis=0)
    factor /= np.where(lengths > 0, lengths, 1.0)
    if len(factor) == factor.shape[1] and (abs(factor.diagonal()) > tolerances.max()).all():
        return {}
    basis = np.zeros((len(factor), 0))
    kept: list[int] = []
    for position, column in enumerate(factor.T):
        for _ in range(2):  # Gram–Schmidt needs a second pass to stay orthogonal
            column = column - basis @ (basis.T @ column)
        if (length := np.linalg.norm(column)) > tolerances[[*kept, position]].max():
            basis = np.column_stack([basis, column / length])
            kept.append(position)
    dropped = sorted(set(range(factor.shape[1])) - set(kept))
    loadings = np.linalg.lstsq(factor[:, kept], factor[:, dropped])[0]
    least = max(1e-6, 3 * tolerances[kept].max(initial=0.0))
    return {
        position: [k for k, loading in zip(kept, column, strict=True) if abs(loading) > least]
        for position, column in zip(dropped, loadings.T, strict=True)
    }


def _mixture_reason(names: list[str], sample: pd.DataFrame) -> str | None:
    if len(names) < 2 or not all(n in sample and sample[n].dtype.kind == "f" for n in names):
        return None
    totals = sample[names].sum(axis=1).to_numpy()
    total = float(np.median(totals))
    if np.ptp(totals) > 0.25 * np.ptp(sample[names].to_numpy(), axis=0).max() or not total:
        return None
    blend = " + ".join(names)
    return (
        f"the components {listing(names)} sum to {total:.6g}, so they are aliased with the "
        f'intercept: a mixture model has none, as in "0 + ({blend})**2"'
    )


def aliasing_error(
    aliased: dict[int, list[int]],
    terms: Sequence[str],
    columns: Sequence[Column],
    sample: pd.DataFrame,
    n_candidates: int,
    remarks: Sequence[str] = (),
) -> NotEstimableError:
    reasons = [f"{column.name} is constant" for column in columns if column.is_constant]
    reasons += [
        f"{column.name} differs on every row, so leave it out of the model if it names the rows"
        for column in columns
        if len(column.levels or ()) == n_candidates > 2
    ]
    if n_candidates < len(terms):
        reasons.append(f"there are {len(terms)} terms but only {n_candidates} candidates")
    for position, sources in aliased.items():
        term, others = terms[position], [terms[source] for source in sources]
        varying = [name for name in others if name != "Intercept"]
        mixture = _mixture_reason([*varying, term], sample) if "Intercept" in terms else None
        squared = term.removeprefix("I(").removesuffix("**2)")
        if mixture:
            reasons.append(mixture)
            break  # whatever else is aliased follows from this
        if squared != term and squared in sample and sample[squared].nunique() == 2:
            reasons.append(
                f"{term} is aliased, because {squared} has 2 levels and a square needs 3"
            )
        elif varying:
            reasons.append(f"{term} is aliased with {listing(others, 6)}")
        else:
            reasons.append(f"{term} is constant" if others else f"{term} is always zero")
    reasons = list(dict.fromkeys(reasons))
    more = f"; and {len(reasons) - 8} more" if len(reasons) > 8 else ""
    return NotEstimableError(
        f"the model cannot be estimated on these candidates: {'; '.join(reasons[:8])}{more}. "
        "More runs cannot help. Change the model or the candidates, or drop such terms "
        "(drop_aliased=True, --drop-aliased)" + "".join(f". Note that {text}" for text in remarks)
    )
