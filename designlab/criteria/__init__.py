"""The criteria, by name or as objects."""

from designlab.criteria.determinant import DOptimal, DsOptimal
from designlab.criteria.eigenvalue import EOptimal
from designlab.criteria.minimax import MinimaxVariance
from designlab.criteria.objective import Criterion
from designlab.criteria.trace import AOptimal, COptimal, IOptimal, LOptimal
from designlab.errors import DesignError

__all__ = [
    "COptimal",
    "Criterion",
    "DsOptimal",
    "IOptimal",
    "LOptimal",
    "MinimaxVariance",
    "resolve_criterion",
]

_NAMED = {
    "D": DOptimal(),
    "G": MinimaxVariance(),
    "A": AOptimal(),
    "I": IOptimal(),
    "E": EOptimal(),
}


def resolve_criterion(criterion: str | Criterion) -> Criterion:
    if isinstance(criterion, Criterion):
        return criterion
    if isinstance(criterion, str) and criterion.upper() in _NAMED:
        return _NAMED[criterion.upper()]
    raise DesignError(
        f"unknown criterion {criterion!r}: use one of {', '.join(_NAMED)}, or COptimal(c), "
        "LOptimal(contrasts), DsOptimal(contrasts), IOptimal(region) or MinimaxVariance(targets)"
    )
