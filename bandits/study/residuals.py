"""Whether the scores contradict the stated noise or the linear model."""

import math

import numpy as np

import designlab as dl
from bandits.actions import Counts, Floats
from bandits.tolerance import exceeds

# Strict, because status is looked at again and again, and adaptive pulls make the tests inexact.
_LEVEL = 1e-3
_MIN_REPEATS = 10


def residual_warnings(
    pulled: Counts, scores: Floats, fitted: Floats, rank: int, noise: float
) -> list[str]:
    """The pure-error and lack-of-fit tests. Score i belongs to action `pulled[i]`.

    Repeats of one action measure the noise whatever the model; the actions' means then measure
    the model. `fitted` holds each action's fitted feedback, and `rank` is the fit's rank.
    """
    from scipy.special import chdtr, chdtrc, fdtrc

    seen, position, counts = np.unique(pulled, return_inverse=True, return_counts=True)
    means = np.bincount(position, weights=scores) / counts
    pure = float(np.sum(((scores - means[position]) / noise) ** 2))
    strays = counts * ((means - fitted[seen]) / noise) ** 2
    misfit = float(strays.sum())
    pure_freedom, misfit_freedom = len(scores) - len(seen), len(seen) - rank
    warnings = []

    ratio = math.sqrt(pure / pure_freedom) if pure_freedom else 1.0
    finding = f"repeated scores of one action vary by {ratio * noise:.3g}"
    if exceeds(ratio, 1.1) and chdtrc(pure_freedom, pure) < _LEVEL:
        warnings.append(
            f"{finding}, more than the stated noise of {noise:.3g}: "
            "the intervals are too narrow, and the policy explores too little"
        )
    elif exceeds(0.5, ratio) and chdtr(pure_freedom, pure) < _LEVEL:
        warnings.append(
            f"{finding}, far less than the stated noise of {noise:.3g}: the intervals are wider, "
            "and the policy explores more, than needed, unless repeats are not independent"
        )

    if misfit_freedom > 0:
        if pure_freedom >= _MIN_REPEATS:
            chance = fdtrc(
                misfit_freedom, pure_freedom, misfit / misfit_freedom / max(ratio, 1e-6) ** 2
            )
            suspect = "the linear model does not fit"
        else:
            chance = chdtrc(misfit_freedom, misfit)
            suspect = "the linear model does not fit, or the noise is larger than stated"
        if chance < _LEVEL:
            worst = seen[dl.ties.first_largest(strays)]
            warnings.append(
                f"{suspect}: the actions' mean scores stray too far from it (action {worst} most), "
                "so the bias and the ranking may be wrong"
            )
    return warnings
