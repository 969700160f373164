"""The questions that a case's floats may fairly be taken to ask, beside the one that was meant."""

from dataclasses import replace
from typing import Any

import numpy as np

from benchmarks.hunt.problems import Case, as_floats
from benchmarks.hunt.rational import entries, exact, rounded, stacked


def as_given(case: Case) -> Case:
    def given(value: Any) -> Any:
        return exact(as_floats(value)) if hasattr(value, "rref") else value

    limits = {name: given(value) for name, value in case.limits.items()}
    return replace(case, rows=given(case.rows), contrasts=given(case.contrasts), limits=limits)


def _strong_axes(rows: Any, tolerance: float) -> tuple[Any, Any]:
    """The columns' sizes, and the directions of the scaled rows above this share of the first."""
    scale = np.abs(rounded(rows)).max(axis=0, initial=0.0)
    scale[scale == 0] = 1
    _, strengths, axes = np.linalg.svd(rounded(rows) / scale, full_matrices=False)
    return scale, axes[strengths > tolerance * strengths.max(initial=0.0)]


def _usable_rows(case: Case) -> Any:
    caps = case.limits.get("max_repeats", np.ones(case.rows.nrows()))
    known = [case.limits[name] for name in ("existing", "prior") if name in case.limits]
    return stacked(exact(entries(case.rows) * (caps[:, None] > 0)), *known)


def has_faint_direction(case: Case, tolerance: float) -> bool:
    """Whether the rows, or the contrasts of Ds, owe some of their rank to one this weak."""
    matrices = [_usable_rows(case), *[case.contrasts] * (case.criterion == "Ds")]
    return any(len(_strong_axes(each, tolerance)[1]) < each.rank() for each in matrices)


def flattened(case: Case, tolerance: float) -> Case:
    """Without such directions. A contrast loses its part along them only if that is tiny."""
    if not case.criterion:
        covariates, groups = np.hsplit(entries(case.rows), [-1])
        flat = flattened(replace(case, rows=exact(covariates), criterion="D"), tolerance)
        return replace(case, rows=exact(np.hstack([entries(flat.rows), groups])))
    scale, axes = _strong_axes(_usable_rows(case), tolerance)
    if len(axes) in (0, _usable_rows(case).rank()):
        return case
    basis, units = exact(axes), exact(np.diag(scale))
    projector = units.inv() * basis.transpose() * (basis * basis.transpose()).solve(basis) * units

    def project(rows: Any) -> Any:
        scaled = rounded(rows) / scale
        outside = np.linalg.norm(scaled - scaled @ axes.T @ axes, axis=1, keepdims=True)
        is_near = outside <= 1e-10 * np.linalg.norm(scaled, axis=1, keepdims=True)
        return exact(np.where(is_near, entries(rows * projector), entries(rows)))

    limits = dict(case.limits)
    if "existing" in limits:
        limits["existing"] = limits["existing"] * projector
    if "prior" in limits:
        limits["prior"] = projector.transpose() * limits["prior"] * projector
    contrasts = None if case.contrasts is None else project(case.contrasts)
    return replace(case, rows=project(case.rows), contrasts=contrasts, limits=limits)
