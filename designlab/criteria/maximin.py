"""The least efficiency under any guess (Dette's standardised maximin criterion)."""

from dataclasses import dataclass

from designlab.criteria.criterion import Asked, Criterion
from designlab.criteria.objective import Objective
from designlab.criteria.registry import resolve_criterion
from designlab.errors import DesignError
from designlab.models.candidate_set import CandidateSet
from designlab.models.ensemble import Ensemble
from designlab.rows.space import Space


@dataclass(frozen=True, eq=False)
class Maximin(Criterion):
    """Maximise the least of φ(M_s) / φ*_s over the guesses s, whatever their probabilities.

    φ is D, Ds or one over a sum of variances. φ*_s is the best that any weights reach under the
    guess s and the same constraints. The value is that least efficiency, proven from below.
    """

    criterion: str | Criterion = "D"

    _is_for_worst_guess = True

    def _bind(self, candidates: CandidateSet, space: Space, constrained: bool) -> Objective:
        raise DesignError("Maximin is for optimal_design, exact_design and certify")

    def _under(self, ensemble: Ensemble) -> Asked:
        return resolve_criterion(self.criterion)._under(ensemble)
