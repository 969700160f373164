"""The minimum-volume enclosing ellipsoid, which is the dual of the D-optimal design."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from designlab.certificate import warn_if_short
from designlab.checks import Floats, Indices, finite_matrix, proper_fraction
from designlab.errors import DesignError
from designlab.linalg import Span, squared_norms
from designlab.optimize import optimal_design


@dataclass(frozen=True, eq=False)
class Ellipsoid:
    """The points x with (x - center)ᵀ shape (x - center) <= 1."""

    center: Floats
    shape: Floats
    log_volume: float
    efficiency: float
    """A proven lower bound on the smallest possible volume divided by this one."""
    support: Indices
    """The points that hold the ellipsoid in place."""

    @property
    def volume(self) -> float:
        """Infinity if it is beyond the range of a float; `log_volume` never is."""
        with np.errstate(over="ignore"):
            return float(np.exp(self.log_volume))


def minimum_volume_ellipsoid(
    points: ArrayLike, *, centered: bool = False, tol: float = 1e-6
) -> Ellipsoid:
    """The smallest ellipsoid that holds the k rows of `points`; if `centered`, around the origin.

    For D-optimal weights with mean m and covariance S in d dimensions, no enclosing ellipsoid is
    smaller than (x - m)ᵀS⁻¹(x - m) <= d (John's theorem). That one is enlarged to hold every point.
    """
    cloud = finite_matrix(points, "points")
    tol, dimension = proper_fraction(tol, "tol"), cloud.shape[1]
    origin = np.zeros(dimension) if centered else cloud.mean(axis=0)
    cloud = cloud - origin
    lifted = cloud if centered else np.column_stack([cloud, np.ones(len(cloud))])
    design = optimal_design(lifted, "G", tol=tol / (dimension + 1))
    if design.rank < lifted.shape[1]:
        raise DesignError(
            f"the points lie in a flat of dimension {design.rank - (not centered)}, so an "
            f"ellipsoid around them in {dimension} dimensions can have any small volume"
        )
    weights, support = design.support_weights, design.support
    center = np.zeros(dimension) if centered else weights @ cloud[support]
    spread = Span.of((cloud[support] - center) * np.sqrt(weights[:, None]), n_rows=1)
    reach = float(squared_norms(spread.whiten(cloud - center)).max()) * (1 + spread.rounding_error)
    log_ball = dimension / 2 * math.log(math.pi) - math.lgamma(dimension / 2 + 1)
    efficiency = min(dimension / reach, 1.0) ** (dimension / 2)
    warn_if_short(efficiency, tol)
    return Ellipsoid(
        center=origin + center,
        shape=spread.whitener @ spread.whitener.T / reach,
        log_volume=log_ball + (spread.log_volume + dimension * math.log(reach)) / 2,
        efficiency=efficiency,
        support=support,
    )
