"""Optimal experimental designs, each with a proof of how good it is."""

from designlab import analysis as _analysis
from designlab import candidates as _candidates
from designlab import checks
from designlab import exact as _exact
from designlab.analysis import *  # noqa: F403
from designlab.bias.delta import DeltaDesign, delta_optimal_design
from designlab.bias.kappa import KappaStar, kappa_star
from designlab.candidates import *  # noqa: F403
from designlab.constraints.specification import Constraints
from designlab.criteria import COptimal, Criterion, DsOptimal, IOptimal, LOptimal, MinimaxVariance
from designlab.ellipsoid import Ellipsoid, minimum_volume_ellipsoid
from designlab.errors import DesignError, InfeasibleError, NotEstimableError, ToleranceWarning
from designlab.estimation import LeastSquares, least_squares, sample_size
from designlab.exact import *  # noqa: F403
from designlab.optimize import certify, optimal_design
from designlab.rounding import apportion, round_up
from designlab.solution import Certificate, Design

__all__ = [
    "COptimal",
    "Certificate",
    "Constraints",
    "Criterion",
    "DeltaDesign",
    "Design",
    "DesignError",
    "DsOptimal",
    "Ellipsoid",
    "IOptimal",
    "InfeasibleError",
    "KappaStar",
    "LOptimal",
    "LeastSquares",
    "MinimaxVariance",
    "NotEstimableError",
    "ToleranceWarning",
    "apportion",
    "certify",
    "checks",
    "delta_optimal_design",
    "kappa_star",
    "least_squares",
    "minimum_volume_ellipsoid",
    "optimal_design",
    "round_up",
    "sample_size",
]
__all__ += _candidates.__all__
__all__ += _exact.__all__
__all__ += _analysis.__all__
