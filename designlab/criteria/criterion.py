"""A criterion as users state it, before it meets any candidates."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from designlab.checks import Floats
from designlab.criteria.objective import Objective
from designlab.errors import DesignError
from designlab.models.candidate_set import CandidateSet
from designlab.models.ensemble import Ensemble
from designlab.rows.space import Space


@dataclass(frozen=True)
class Asked:
    """A determinant or a sum of variances, under each guess of an ensemble."""

    description: str
    contrasts: Floats | None
    """Of the shape (guesses, contrasts, terms). None stands for all the terms."""
    is_variance: bool
    is_condensed: bool = False
    """Whether the contrasts are a rounded factor of many rows."""


class Criterion(ABC):
    """What a design should be good for."""

    @abstractmethod
    def _bind(self, candidates: CandidateSet, space: Space, constrained: bool) -> Objective: ...

    def _under(self, ensemble: Ensemble) -> Asked:
        raise DesignError(
            "with several guesses, several rows for each candidate, Maximin or a spacing, the "
            "criterion must be D, Ds or a sum of variances (A, I, c, L). Without constraints, "
            "D also gives the least largest variance, as G would"
        )

    _is_for_worst_guess = False

    @property
    def _by_variances(self) -> Asked | None:
        """What it asks, if without constraints the candidates' variances alone prove a design."""
        return None

    @property
    def _covers_all_candidates(self) -> bool:
        """Whether the criterion is about the candidates' whole span, rather than a given part."""
        return False

    @property
    def _depends_on_coding(self) -> bool:
        return True

    _coding_note = ""
    """How it treats categories, if not as the terms do."""
    _searches_targets = False
    """Whether valuing a design takes a pass over many rows."""


def require_every_parameter(space: Space, criterion: str) -> None:
    space.whiten_estimable(
        np.eye(space.source.n_columns), f"{criterion} needs every parameter, but one of them"
    )
