"""A criterion as users state it, before it meets any candidates."""

from abc import ABC, abstractmethod

import numpy as np

from designlab.criteria.objective import Objective
from designlab.models.candidate_set import CandidateSet
from designlab.rows.space import Space


class Criterion(ABC):
    """What a design should be good for."""

    @abstractmethod
    def _bind(self, candidates: CandidateSet, space: Space, constrained: bool) -> Objective: ...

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
