"""The guard's default inner policy."""

import math
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

import designlab as dl
from bandits.actions import Counts
from bandits.policies.budget import bias_variance
from bandits.policies.fair import FairPhasedElimination
from bandits.policies.information import InformationDirectedSampling
from bandits.tolerance import exceeds


class ThriftySampling(InformationDirectedSampling):
    """Stops comparing the groups where the bias is too dear to learn.

    That is where Fair Phased Elimination would commit without measuring it, and once this policy
    has lost as much within the groups as that one's first phase would.
    """

    @cached_property
    def _first_phase(self) -> Counts | None:
        """The pulls of that phase, or None if the bias is worth measuring."""
        actions, rate = self._actions, math.log(self.horizon) / self.horizon
        if exceeds(self.max_gap**2, 64 * self.noise**2 * bias_variance(actions) * rate):
            return None
        options: Any = {name: getattr(self, name) for name in ("horizon", "noise", "max_gap")}
        return FairPhasedElimination(actions.covariates, actions.groups, **options)._outstanding()

    def _rivals(self, fit: "dl.LeastSquares", leader: int) -> NDArray[np.bool_]:
        rivals, sides = super()._rivals(fit, leader), self._actions.membership
        if self._first_phase is None:
            return rivals
        feedback = self._features @ fit.coefficients
        losses = np.array([feedback[sides == side].max() for side in range(2)])[sides] - feedback
        if exceeds(self._counts @ losses, self._first_phase @ losses):
            rivals &= sides == sides[leader]
        return rivals
