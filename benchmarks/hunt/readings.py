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


def _is_faint(rows: Any, tolerance: float) -> bool:
    return np.linalg.matrix_rank(rounded(rows) / _column_sizes(rows), rtol=tolerance) < rows.rank()


def _unit_contrasts(case: Case) -> Any:
    lengths = np.abs(rounded(case.contrasts) / _column_sizes(_with_known(case))).max(axis=1)
    return exact(np.diag(1 / lengths.clip(1e-300))) * case.contrasts


def has_faint_direction(case: Case, used: Any, tolerance: float) -> bool:
    """Whether all rows, the used ones or Ds's contrasts owe some rank to a direction this weak."""
    matrices = [_with_known(case), _with_known(case, used)]
    matrices += [case.contrasts] * (case.criterion == "Ds")
    return any(_is_faint(each, tolerance) for each in matrices)


def hangs_on_rounding(case: Case, used: Any) -> bool:
    """Whether a prior that is nearly singular, or a direction near the rank limit, is in play."""
    if (prior := case.limits.get("prior")) is not None:
        sizes = np.sqrt(rounded(prior).diagonal().clip(1e-300))
        strengths = np.linalg.eigvalsh(rounded(prior) / sizes / sizes[:, None])
        if np.count_nonzero(strengths > 1e-7) < prior.rank():
            return True
    if case.contrasts is not None:
        rows = stacked(_with_known(case, used), _unit_contrasts(case))
        if _is_faint(rows, 1e-7):
            return True
    return has_faint_direction(case, used, 1e-12)


def lower_ranks(case: Case, used: Any, tolerance: float) -> Iterator[Case]:
    """With some columns replaced by their fit to the others, where that hardly moves any entry.

    The fit is to each set of rows whose rank matters: those that may be run, all of them (a row
    that may not be run is still a target), those with no gap, and the used ones with the contrasts.
    """
    groups = [_with_known(case)]
    sizes = _column_sizes(groups[0])
    if "max_repeats" in case.limits:
        groups.append(_with_known(case, np.ones(case.rows.nrows())))
    if case.verb.startswith("delta"):
        groups.append(_with_known(case, case.amounts == 0))
    if case.contrasts is not None:
        groups.append(stacked(_with_known(case, used), _unit_contrasts(case)))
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
