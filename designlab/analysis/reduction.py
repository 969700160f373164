"""Backward elimination that keeps a model's hierarchy and its coding."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from designlab import ties
from designlab.analysis.aliasing import aliased_text
from designlab.analysis.anova import Term
from designlab.errors import DesignError, NotEstimableError
from designlab.models.hierarchy import is_part_of

if TYPE_CHECKING:
    from designlab.analysis.fitting import Fit


@dataclass(frozen=True)
class Reduction:
    alpha: float
    removed: dict[str, float]
    """Each term that went, in turn, with its p-value at the time."""
    is_by_lenth: bool
    was_noise: bool
    """Whether nothing stood out in the full model, whatever the terms that are left suggest."""


def _without(fit: Fit, terms: list[Term], is_last: bool) -> Fit:
    model = fit._model.without([at for term in terms for at in term.positions])
    candidates = fit._seen.candidates.described()._reduced_to(model, is_lazy=not is_last)
    return type(fit)(model, replace(fit._seen, candidates=candidates._set), fit.confidence)


def reduced_fit(fit: Fit, alpha: float) -> Fit:
    if fit._model.is_curved:
        raise DesignError("a mean function has no terms to drop; only a formula can be reduced")
    if fit.aliased:
        raise NotEstimableError(
            "the data cannot choose among aliased terms, so leave some out of the model before "
            f"reducing it: {aliased_text(fit.aliased)}"
        )
    before = fit._reduction or Reduction(alpha, {}, False, fit._influence.is_noise)
    removed, terms, chances = dict(before.removed), fit._terms, fit._chances
    # Once small effects are pooled as noise, they make the next smallest look real.
    is_by_lenth = fit._df == 0
    if is_by_lenth and fit.lenth is None:
        raise DesignError("no run is left to test the terms by; add runs, or name fewer terms")
    within = {
        term.name: {t.name for t in terms if t is not term and is_part_of(term.codes, t.codes)}
        for term in terms
    }
    has_constant = "Intercept" in fit._model.terms
    while has_constant or len(terms) > 1:
        free = [
            term
            for term in terms
            if not term.is_level
            and chances[term.name] > alpha
            and within[term.name] <= set(removed)
        ][::-1]
        if not free:
            break
        weakest = free[ties.first_largest(np.array([chances[term.name] for term in free]))]
        removed[weakest.name] = float(chances[weakest.name])
        if not is_by_lenth:
            fit = _without(fit, [weakest], is_last=False)
            chances = fit._chances
        terms = [term for term in fit._terms if term.name not in removed]
    fit = _without(fit, [term for term in fit._terms if term.name in removed], is_last=True)
    fit._reduction = Reduction(alpha, removed, is_by_lenth or before.is_by_lenth, before.was_noise)
    return fit
