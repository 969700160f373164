"""The minimum-volume enclosing ellipsoid, which is the dual of the D-optimal design."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from designlab.certificate import warn_if_short
from designlab.checks import Floats, Indices, finite_matrix, proper_fraction
from designlab.errors import DesignError, warn
from designlab.linalg import EPS, Span, squared_norms
from designlab.precise import Split
from designlab.verbs.weights import optimal_design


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
    lifted = cloud if centered else np.column_stack([cloud - origin, np.ones(len(cloud))])
    design = optimal_design(lifted, "G", tol=tol / (dimension + 1))
    if design.rank < lifted.shape[1]:
        raise DesignError(
            f"the points lie in a flat of dimension {design.rank - (not centered)}, so an "
            f"ellipsoid around them in {dimension} dimensions can have any small volume"
        )
    weights, support = design.support_weights, design.support
    center = origin if centered else origin + weights @ lifted[support, :-1]
    spread = Span.of((cloud[support] - center) * np.sqrt(weights[:, None]), n_rows=1)
    offsets = spread.whiten(
        cloud - center if spread.is_well_conditioned else Split.difference(cloud, center)
    )
    reach = float(squared_norms(offsets).max()) * (1 + 2 * spread.rounding_error)
    # Rounding leaves the centre off the mean, and the whitened covariance off the identity.
    held = offsets[support] - (0 if centered else weights @ offsets[support])
    log_spread = np.linalg.slogdet((held.T * weights) @ held)[1]
    log_ball = dimension / 2 * math.log(math.pi) - math.lgamma(dimension / 2 + 1)
    efficiency = min(math.exp((log_spread + dimension * math.log(dimension / reach)) / 2), 1.0)
    if (blur := EPS * spread.condition**2) > tol:
        warn(
            f"the points are so nearly flat that the rounding of `shape` may move its surface by a "
            f"share of {min(blur, 1):.0e}; the volume is not affected. Rotate them onto their "
            "principal axes first"
        )
    warn_if_short(efficiency, tol)
    return Ellipsoid(
        center=center,
        shape=spread.whitener @ spread.whitener.T / reach,
        log_volume=log_ball + (spread.log_volume + dimension * math.log(reach)) / 2,
        efficiency=efficiency,
        support=support,
    )
