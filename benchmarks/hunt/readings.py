"""The questions that a case's floats may fairly be taken to ask, beside the one that was meant."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from benchmarks.hunt.problems import Case, as_floats
from benchmarks.hunt.rational import entries, exact, gram, rounded, stacked


def as_given(case: Case) -> Case:
    def given(value: Any) -> Any:
        return exact(as_floats(value)) if hasattr(value, "rref") else value

    limits = {name: given(value) for name, value in case.limits.items()}
    return replace(case, rows=given(case.rows), contrasts=given(case.contrasts), limits=limits)


def _with_known(case: Case, used: Any = None) -> Any:
    used = case.limits.get("max_repeats", np.ones(case.rows.nrows())) if used is None else used
    known = [case.limits["existing"]] if "existing" in case.limits else []
    if (prior := case.limits.get("prior")) is not None:
        known.append(exact(np.diag(rounded(prior).diagonal().clip(1e-300) ** -0.5)) * prior)
    return stacked(exact(entries(case.rows) * (used[:, None] > 0)), *known)


def _column_sizes(rows: Any) -> Any:
    return np.abs(rounded(rows)).max(axis=0).clip(1e-300)


def has_faint_direction(case: Case, used: Any, tolerance: float) -> bool:
    """Whether all rows, the used ones or Ds's contrasts owe some rank to a direction this weak."""
    matrices = [_with_known(case), _with_known(case, used)]
    return any(
        np.linalg.matrix_rank(rounded(each) / _column_sizes(each), rtol=tolerance) < each.rank()
        for each in matrices + [case.contrasts] * (case.criterion == "Ds")
    )


def lower_ranks(case: Case, used: Any, tolerance: float) -> Iterator[Case]:
    """With some columns replaced by their fit to the others, where that hardly moves any entry.

    The fit is to all the rows, and then to the used ones together with the contrasts.
    """
    groups = [_with_known(case)]
    sizes = _column_sizes(groups[0])
    if case.contrasts is not None:
        lengths = np.abs(rounded(case.contrasts) / sizes).max(axis=1).clip(1e-300)
        groups.append(
            stacked(_with_known(case, used), exact(np.diag(1 / lengths)) * case.contrasts)
        )
    for rows in groups:
        subsets = (itertools.combinations(range(len(sizes)), n) for n in range(1, rows.rank()))
        for kept in itertools.chain(*subsets):
            chosen = exact(np.eye(len(sizes))[:, kept])
            if (rows * chosen).rank() == len(kept):
                fit = chosen * gram(rows * chosen).solve((rows * chosen).transpose() * rows)
                if (np.abs(rounded(rows * fit - rows)) <= tolerance * sizes).all():
                    yield _fitted(case, fit, sizes, tolerance)


def _fitted(case: Case, fit: Any, sizes: Any, tolerance: float) -> Case:
    def moved(rows: Any, is_relative: bool = False) -> Any:
        """A row that would have to move further stays where it is."""
        change, size = (np.abs(rounded(each) / sizes).max(1) for each in (rows * fit - rows, rows))
        is_near = change <= tolerance * (size if is_relative else 1)
        return exact(np.where(is_near[:, None], entries(rows * fit), entries(rows)))

    limits = dict(case.limits)
    if "existing" in limits:
        limits["existing"] = limits["existing"] * fit
    if "prior" in limits:
        limits["prior"] = fit.transpose() * limits["prior"] * fit
    contrasts = None if case.contrasts is None else moved(case.contrasts, is_relative=True)
    return replace(case, rows=moved(case.rows), contrasts=contrasts, limits=limits)
