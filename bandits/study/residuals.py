"""Whether the scores contradict the stated noise or the linear model."""

import math

import numpy as np

import designlab as dl
from bandits.actions import whitening
from bandits.policies.allocation import worth_of
from bandits.policies.stopping import StoppingPolicy
from bandits.study.records import Records
from bandits.tolerance import exceeds, without_dust

# Strict, because status is looked at again and again, and adaptive pulls make the tests inexact.
_LEVEL = 1e-3
_MIN_REPEATS = 10


def residual_warnings(records: Records, used_noise: float) -> tuple[list[str], bool]:
    """The pure-error and lack-of-fit tests, and whether they contradict a stated individual_sd.

    Repeats of one action measure the noise whatever the model; the actions' means then measure
    the model. `used_noise` is the one behind the intervals.
    """
    from scipy.special import chdtr, chdtrc, fdtrc

    settings, (pulled, scores) = records.settings, records.scores
    seen, position, counts = np.unique(pulled, return_inverse=True, return_counts=True)
    means = np.bincount(position, weights=scores) / counts
    scatter, pure_freedom = float(np.sum((scores - means[position]) ** 2)), len(scores) - len(seen)
    noise = settings.noise or used_noise
    if not (len(scores) and noise > 0 and (settings.noise or pure_freedom >= _MIN_REPEATS)):
        return [], False
    features = records.actions.features
    rows = without_dust(features @ whitening(features))[seen]
    worth = worth_of(counts, ((settings.individual_sd or 0) / noise) ** 2)
    fit = dl.least_squares(rows, counts=worth, sums=worth * means)
    strays = worth * ((means - rows @ fit.coefficients) / noise) ** 2
    pure, misfit = scatter / noise / noise, float(strays.sum())
    misfit_freedom = len(seen) - fit.rank
    warnings = []

    ratio = math.sqrt(pure / pure_freedom) if pure_freedom else 1.0
    finding = f"repeated scores of one action vary by {ratio * noise:.3g}"
    if settings.noise and exceeds(ratio, 1.1) and chdtrc(pure_freedom, pure) < _LEVEL:
        warnings.append(
            f"{finding}, more than the stated noise of {noise:.3g}: the policy explores too little"
        )
    elif settings.noise and exceeds(0.5, ratio) and chdtr(pure_freedom, pure) < _LEVEL:
        harm = ", and the intervals are unreliable" if settings.individual_sd else ""
        warnings.append(
            f"{finding}, far less than the stated noise of {noise:.3g}: the policy explores more "
            f"than needed, unless repeats are not independent{harm}"
        )

    is_allowed_for = settings.individual_sd is None
    if misfit_freedom > 0 and not (is_allowed_for and settings.is_a(StoppingPolicy)):
        suspect = "the linear model does not fit"
        if settings.individual_sd:
            chance = chdtrc(misfit_freedom, misfit)
            suspect = f"individuals stray by more than the stated {settings.individual_sd:.3g}"
        elif pure_freedom >= _MIN_REPEATS:
            chance = fdtrc(
                misfit_freedom, pure_freedom, misfit / misfit_freedom / max(ratio, 1e-6) ** 2
            )
        else:
            chance = chdtrc(misfit_freedom, misfit)
            suspect += ", or the noise is larger than stated"
        if chance < _LEVEL:
            worst = seen[dl.ties.first_largest(strays)]
            harm = (
                "The intervals allow for that, but this policy trusts the model, and may never "
                "try the best action; the policies best and audit do not"
                if is_allowed_for
                else "So the bias and the ranking may be wrong"
            )
            warnings.append(
                f"{suspect}: the actions' mean scores lie too far from the model "
                f"(action {worst} most). {harm}"
            )
            return warnings, not is_allowed_for
    return warnings, False
