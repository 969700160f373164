"""The families of responses: all that a design or a fit needs to know of each."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy  # its submodules load on first use

from designlab.checks import Floats
from designlab.names import find_name


@dataclass(frozen=True)
class Family:
    """The mean μ is a monotone function of the predictor η."""

    name: str
    mean: Callable[[Floats], Floats]
    link: Callable[[Floats], Floats]
    log_slope_and_variance: Callable[[Floats], tuple[Floats, Floats]]
    """log |dμ/dη| and log Var(y) at η. Logs spare the tails."""
    deviance: Callable[[Floats, Floats], Floats]
    allows: Callable[[Floats], Any]
    allowed: str
    fixes_noise: bool = False
    """Whether the mean decides the variance, so that no run is spent on estimating it."""
    direction: int = 1
    """-1 if the mean falls as η rises, which must then be positive."""

    def slope_and_variance(self, predictor: Floats) -> tuple[Floats, Floats]:
        log_slope, log_variance = self.log_slope_and_variance(predictor)
        # Far in a tail both vanish. The floor keeps such a run's weight at zero, and not 0/0.
        return self.direction * np.exp(log_slope), np.exp(np.maximum(log_variance, -690))

    def __reduce__(self) -> Any:
        return "NORMAL" if self is NORMAL else (family_named, (self.name,))


NORMAL = Family(
    "normal",
    np.positive,
    np.positive,
    lambda eta: (np.zeros(len(eta)), np.zeros(len(eta))),
    lambda y, mean: (y - mean) ** 2,
    np.isfinite,
    "finite",
)


def family_named(name: object) -> Family:
    special = scipy.special
    share = (
        lambda y, mean: 2 * (special.rel_entr(y, mean) + special.rel_entr(1 - y, 1 - mean)),
        lambda y: (y >= 0) & (y <= 1),
        "0, 1 or a proportion",
        True,
    )
    count = (lambda y, mean: 2 * special.kl_div(y, mean), lambda y: y >= 0, "a count from 0 up")
    positive = (lambda y, mean: 2 * (y / mean - 1 - np.log(y / mean)), lambda y: y > 0, "above 0")

    def logistic(eta: Floats) -> tuple[Floats, Floats]:
        return (special.log_expit(eta) + special.log_expit(-eta),) * 2

    def probit(eta: Floats) -> tuple[Floats, Floats]:
        return -(eta**2 + np.log(2 * np.pi)) / 2, special.log_ndtr(eta) + special.log_ndtr(-eta)

    families: dict[str, Any] = {
        "logistic": (special.expit, special.logit, logistic, *share),
        "probit": (special.ndtr, special.ndtri, probit, *share),
        "poisson": (np.exp, np.log, lambda eta: (eta, eta), *count, True),
        "gamma": (
            _inverse,
            np.reciprocal,
            lambda eta: (-2 * np.log(eta),) * 2,
            *positive,
            False,
            -1,
        ),
        "gamma-log": (np.exp, np.log, lambda eta: (eta, 2 * eta), *positive),
    }
    found = find_name(str(name), families, "family name")
    return Family(found, *families[found])


def _inverse(predictor: Floats) -> Floats:
    """Where η is not positive, the inverse link has no finite mean."""
    return 1 / np.maximum(predictor, 0.0)
