"""Move all of a design's runs at once, to raise the least efficiency.

Where several guesses tie for the worst, no single run can move without harm. So the runs climb a
smooth mean, whose shares are renewed until it agrees with the least (exponential multipliers).
"""

import numpy as np

from designlab.checks import Floats
from designlab.models.ensemble import Models
from designlab.models.region.region import Region
from designlab.regions.climbing import climbed
from designlab.regions.worth import Runs
from designlab.robust.aims import diagonal_matrices
from designlab.robust.batch import flat
from designlab.robust.problem import EnsembleProblem

_SOFTNESS = (3e-3, 1e-3, 1e-3)
_STEPS = 50


def slid(problem: EnsembleProblem, region: Region, runs: Runs, deadline: float) -> Floats:
    """The runs' new points. The caller checks that they are allowed, and better."""
    ensemble, aim, shares = problem.ensemble, problem.aim, problem.mean.shares
    assert isinstance(ensemble, Models)
    weights, points = runs.amounts / problem.relaxation.unit, runs.points
    fixed = problem.held @ problem.held.mT + diagonal_matrices(aim.vacant + 1e-10)

    def features(at: Floats) -> Floats:
        rows = problem.whitening.whiten(ensemble.at(region.frame(at), problem.guesses))
        return rows.reshape(-1, len(at)).T

    def tilted(long: Floats, softness: float) -> tuple[float, Floats, Floats]:
        """The smooth mean, each guess's share in it, and its gradient by the rows."""
        rows = long.T.reshape(*problem.stored.shape[:3], -1)
        weighted = flat(rows * weights)
        turn = np.linalg.inv(np.linalg.cholesky(weighted @ flat(rows).mT + fixed))
        logs, direction = aim.tangent(turn)
        terms, witness = shares * np.exp((logs.min() - logs) / softness), direction @ turn
        own = terms / terms.sum()
        pull = 2 * own[:, None, None] * (witness.mT @ witness @ weighted)
        return logs.min() - softness * np.log(terms.sum()), own, pull.reshape(-1, len(long)).T

    for softness in _SOFTNESS:

        def merit(long: Floats, softness: float = softness) -> tuple[float, Floats]:
            value, _, pull = tilted(long, softness)
            return len(long) * value, len(long) * pull

        points = climbed(region, features, merit, points, 1e-10, _STEPS, deadline)
        shares = tilted(features(points), softness)[1] + 1e-6
    return points
