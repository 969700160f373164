"""The best design among those that are symmetric on a box, which is found without any points.

Its witness gives the score few monomials, so that their bound stays tight for dozens of factors.
"""

from typing import Any

import numpy as np
import scipy  # its submodules load on first use

from designlab.checks import Floats
from designlab.criteria.objective import Differentiable, Dual
from designlab.linalg import invert_triangle
from designlab.models.region.model import RegionModel
from designlab.models.region.polynomial import Polynomial
from designlab.problem import Problem

_MIDDLE_SHARES = np.linspace(0, 1, 17) ** 2
_MOST_ENTRIES = 2**25


def _moments(polynomial: Polynomial, middle: float) -> Floats:
    """Of the monomials, with independent factors: a curved one is at its middle so often."""
    moments = np.ones((len(polynomial.powers),) * 2)
    for powers, n_labels in zip(polynomial.powers.T, polynomial.n_labels, strict=True):
        own = middle * (powers.max() > 1)
        shares = (
            np.full(n_labels, 1 / n_labels)
            if n_labels
            else np.array([1 - own, 2 * own, 1 - own]) / 2
        )
        levels = np.arange(len(shares))[:, None]
        values = (levels == powers) | (powers == 0) if n_labels else (levels - 1.0) ** powers
        moments *= values.T * shares @ values
    return moments


def symmetric_optimum(model: RegionModel, problem: Problem) -> tuple[float, Dual] | None:
    """Its information, and its proof. None where the method does not apply."""
    polynomial, objective = model.polynomial, problem.objective
    if polynomial is None or model.region.conditioned or not problem.polytope.is_simplex:
        return None
    is_large = len(_MIDDLE_SHARES) * len(polynomial.powers) ** 2 > _MOST_ENTRIES
    if not isinstance(objective, Differentiable) or is_large:
        return None
    whitened = problem.space.span.whiten(polynomial.coefficients)
    held = problem.held.T @ problem.held
    is_curved = (polynomial.powers[:, polynomial.n_labels == 0] > 1).any()
    middles = _MIDDLE_SHARES if is_curved else _MIDDLE_SHARES[:1]
    atoms = np.array([whitened.T @ _moments(polynomial, middle) @ whitened for middle in middles])

    def root(shares: Floats) -> Floats:
        return invert_triangle(np.linalg.cholesky(held + np.tensordot(shares, atoms, 1)).T)

    def loss(shares: Floats) -> tuple[float, Floats]:
        try:
            value, witness = objective.gradient_witness(root(shares + 1e-12))
        except np.linalg.LinAlgError:
            return 1e6, 0 * shares
        return -value, -np.tensordot(atoms, witness.T @ witness)

    shares = np.full(len(atoms), 1 / len(atoms))
    try:
        root(shares)
        if is_curved:
            settings: Any = {"method": "SLSQP", "options": {"ftol": 1e-16, "maxiter": 200}}
            total = scipy.optimize.LinearConstraint(np.ones(len(atoms)), 1, 1)
            settings |= {"bounds": scipy.optimize.Bounds(0, 1), "constraints": total}
            found = scipy.optimize.minimize(loss, shares, jac=True, **settings)
            shares = (found.x.clip(0) + 1e-12) / found.x.clip(0).sum()
        return float(np.exp(-loss(shares)[0])), objective.tangent(root(shares))
    except np.linalg.LinAlgError:  # three levels cannot estimate this model
        return None
