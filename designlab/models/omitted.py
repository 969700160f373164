"""Models larger than the one to be fitted, whose other terms are omitted or fitted if possible."""

import ast

import numpy as np

from designlab.checks import Floats, Indices
from designlab.errors import DesignError
from designlab.linalg import Span
from designlab.models.candidate_set import CandidateSet
from designlab.models.candidates import Candidates, Options
from designlab.models.formula import NAMED_MODELS
from designlab.models.region.degrees import degrees
from designlab.tables.placeholders import Placeholders

_ROUNDING = 1e-9


def _unexplained(candidates: CandidateSet, wider: CandidateSet) -> tuple[Floats, Indices]:
    """On some candidates, what the model leaves of the wider one's terms; and the new terms."""
    own, extra = candidates.predictors.take(candidates.sample), wider.source.take(candidates.sample)
    basis = Span.of(own).whiten(own) / np.sqrt(len(own))
    left = extra - basis @ (basis.T @ extra)
    return left, np.flatnonzero(
        np.linalg.norm(left, axis=0) > _ROUNDING * np.linalg.norm(extra, axis=0)
    )


def _is_polynomial(candidates: Candidates) -> bool:
    model = candidates._model
    names = Placeholders(candidates._domain.names).of
    numbers = [names[factor.name] for factor in model.factors if factor.levels is None]
    codes = (code for term in getattr(model.predictor, "codes", ()) for code in term)
    return all(degrees(ast.parse(code, mode="eval").body, numbers) is not None for code in codes)


def _built(
    candidates: CandidateSet, formula: str, added: str, is_coded: bool, options: Options
) -> CandidateSet:
    """Coded like the model, unless that would change an `added` term such as log(x)."""

    def under(coding: str) -> Candidates:
        own: Options = {"drop_aliased": True, "coding": coding}
        return Candidates(candidates.domain, formula, options | own)

    if not is_coded:
        return CandidateSet.of(under("raw"))
    # Only a call can hold a function, and a model that has one is coded only on request.
    may_change = "(" in str(added) and _is_polynomial(candidates.described())
    is_raw = may_change and not _is_polynomial(raw := under("raw"))
    return CandidateSet.of(raw if is_raw else under("coded"))


def wider_model(
    candidates: CandidateSet, larger: str, names: list[str] | None = None
) -> tuple[CandidateSet, Indices]:
    """The larger model on the same runs, and those of its terms that this one cannot express.

    A named model covers the factors of this one, unless their `names` are given.
    """
    described = candidates.described("a model of omitted terms")
    if not candidates.is_linear:
        raise DesignError("omitted terms need a linear model")
    formula = larger
    if isinstance(larger, str) and larger.strip().casefold() in NAMED_MODELS:
        names = names or [factor.name for factor in candidates.factors]
        formula = f"{larger.strip()}({', '.join(f'`{name}`' for name in names)})"
    wider = _built(candidates, formula, larger, candidates.is_coded, {"types": described.types})
    return wider, _unexplained(candidates, wider)[1]


def with_possible_terms(candidates: CandidateSet, possible: str) -> tuple[CandidateSet, Floats]:
    """The model with these terms too, and DuMouchel and Jones's prior on them.

    Each is expected to be about as large as the noise, over the range of what the model itself
    leaves of it.
    """
    candidates.described("possible")
    formula = candidates.model.predictor.formula
    if formula is None or candidates.is_weighted or not isinstance(possible, str):
        raise DesignError(
            'possible takes a formula such as "interactions", for a linear model with equal noise'
        )
    is_coded = candidates.is_coded or all(factor.levels for factor in candidates.factors)
    wider = _built(
        candidates, formula.extended(possible), possible, is_coded, {"exclude": formula.excluded}
    )
    left, new = _unexplained(candidates, wider)
    if len(new) == 0:
        raise DesignError(
            f"possible: the model already holds every term of {possible!r}; to let terms go "
            'unestimated, take them out of the model, which may be just "1"'
        )
    precisions = np.zeros(len(wider.terms))
    precisions[new] = np.ptp(left[:, new], axis=0) ** 2
    return wider, np.diag(precisions)
