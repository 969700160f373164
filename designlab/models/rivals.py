"""One model under each of its guesses: the rows that runs bring, for many guesses at once."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from designlab.checks import Floats, Indices
from designlab.errors import DesignError, naming
from designlab.linalg import RANK_TOLERANCE
from designlab.models.candidate_set import CandidateSet
from designlab.models.family import NORMAL
from designlab.models.guesses import PROBABILITY, Guesses, assigned, checked_shares
from designlab.models.joint import JointModel
from designlab.models.mean import MeanFunction
from designlab.models.model import Model
from designlab.models.slopes import Slopes
from designlab.models.terms import find_term, read_contrast
from designlab.names import matching_names
from designlab.tables.columns import setting_text
from designlab.wording import listing

# So many guesses × runs are worked on at a time, to stay in the processor's cache.
_BLOCK = 2**15


@dataclass(frozen=True, eq=False)
class Rival:
    """`candidates` hold the model at its central guess."""

    candidates: CandidateSet
    guesses: Guesses | None
    share: float = 1.0
    """The probability that this is the true model."""
    number: int = 0
    """Among several models, counting from 1."""

    @property
    def label(self) -> str:
        return f"model {self.number}" if self.number else ""

    @property
    def model(self) -> Model:
        return self.candidates.model

    @property
    def shares(self) -> Floats:
        return self.share * (np.ones(1) if self.guesses is None else self.guesses._shares)

    @property
    def _function(self) -> MeanFunction:
        assert isinstance(self.model.predictor, MeanFunction)
        return self.model.predictor

    @cached_property
    def _slopes(self) -> Slopes:
        reference = self.candidates.domain.reference(self.model.factors)
        return Slopes(self._function, self._values, reference)

    def restated(self, **changes: bool) -> Self:
        if self.guesses is None or self.guesses._continuum is None:
            return self
        return replace(self, guesses=self.guesses._restated(**changes))

    @cached_property
    def _values(self) -> Floats:
        """A row for each guess, in the order of the predictor's terms."""
        if self.guesses is None:
            return self._function.guess[None]
        names, terms = self.guesses._names, self.model.predictor.terms
        if names is None:
            return self.guesses._values
        found = [
            [*matching_names(name, terms), None][0] or find_term(name, terms) for name in names
        ]
        return self.guesses._values[:, [found.index(term) for term in terms]]

    def name(self, guess: int) -> str:
        values = self.model.guess.words if self.model.guess else ""
        if self.guesses is not None:
            values = assigned(self.model.predictor.terms, self._values[guess])
        words = filter(None, [self.label, values and f"the guess {values}"])
        return " at ".join(words) or "the model"

    def lines(self) -> list[tuple[str, str]]:
        """The model, as the candidates print it."""
        model = self.model if self.guesses is None else replace(self.model, guess=None)
        share = f" (probability {self.share:.3g})" * bool(self.label)
        return [
            (self.label.capitalize() or "Model", f"{model}{share}"),
            *([] if self.guesses is None else [("Guesses", self.guesses._words)]),
            ("Terms", f"{len(model.terms)}: {listing(model.terms, 50)}"),
            *[("Dropped", f"{listing(model.dropped, 50)} (aliased)")] * bool(model.dropped),
        ]

    def to_frame(self) -> pd.DataFrame:
        guess, terms = self.model.guess, self.model.predictor.terms
        frame = pd.DataFrame(index=[0])
        if self.guesses is not None:
            frame = pd.DataFrame(self._values, self.guesses._rows, terms)
        elif guess is not None and guess.natural is not None:
            frame = pd.DataFrame([guess.natural[1]], columns=terms)
        own = {name: f"{name}_" for name in ("model", PROBABILITY, "efficiency")}
        return frame.rename(columns=own)

    def contrasts(self, given: Any, name: str) -> Floats:
        """Of the shape (guesses, contrasts, terms). Text is linearised at each guess."""
        model, items = self.model, [given] if isinstance(given, str) else given
        shape = len(self.shares), len(model.terms)
        if not (isinstance(items, list | tuple) and any(isinstance(i, str) for i in items)):
            return self.candidates.contrasts(given, name)[None].repeat(shape[0], axis=0)
        rows = [
            read_contrast(item, model.terms, model.factors, self._coefficients, self.name)
            if isinstance(item, str)
            else self.candidates.contrasts(item, name)[0]
            for item in items
        ]
        return np.stack([np.broadcast_to(row, shape) for row in rows], axis=1)

    @cached_property
    def _coefficients(self) -> Floats | None:
        """The guesses in the terms' own coding."""
        model = self.model
        if self.guesses is None or model.guessed is None:
            return model.guessed
        if model.is_curved:
            return self._values
        frame = self.candidates.domain.reference(model.factors)
        recoding = np.linalg.lstsq(model.predictor.gradients(frame), self._natural_rows(frame))[0]
        return np.asarray(self._values @ recoding.T)

    def _natural_rows(self, frame: pd.DataFrame) -> Floats:
        assert self.model.guess is not None
        assert self.model.guess.natural is not None
        return self.model.guess.natural[0].gradients(frame)

    @property
    def accuracy(self) -> float:
        """The relative size below which a direction among the rows may be only error."""
        is_rough = self.model.is_curved and not self._slopes.is_traced
        return float(np.max(self._function.accuracy)) if is_rough else RANK_TOLERANCE

    def rows(
        self, table: pd.DataFrame, chosen: Indices, variances: Floats | None, is_weighed: bool
    ) -> Floats:
        """Of the shape (guesses, terms, responses, runs). Unweighed, they are the mean's slopes."""
        model = self.model
        if self.guesses is None and not model.is_curved:
            own = model.rows(table, variances) if is_weighed else model.gradients(table)
            return own.T[None, :, None]
        frame = model.checked(table)
        rows = np.empty((len(chosen), len(model.terms), len(model.responses) or 1, len(frame)))
        with np.errstate(all="ignore"):
            for some, runs, predictor, slopes in self._blocks(frame, chosen):
                block = self._scaled(frame, runs, chosen[some], predictor, slopes, is_weighed)
                rows[some, ..., runs] = block[:, model.kept]
        if is_weighed and model.variance is not None:
            rows /= np.sqrt(model.variances(table) if variances is None else variances)
        return rows

    def _scaled(
        self,
        frame: pd.DataFrame,
        runs: slice,
        chosen: Indices,
        predictor: Floats,
        slopes: Floats,
        is_weighed: bool,
    ) -> Floats:
        model = self.model
        if model.family is not NORMAL:
            log_slope, log_variance = model.family.log_slope_and_variance(predictor)
            slopes = slopes * np.exp(log_slope - log_variance / 2 * is_weighed)[:, None]
        elif isinstance(model, JointModel) and is_weighed:
            try:
                slopes = model.standardised(slopes, predictor[:, None], frame.iloc[runs])
            except DesignError:
                for guess, own in zip(chosen, predictor, strict=True):
                    with naming(f"under {self.name(guess)}"):
                        model.standardised(own, own, frame.iloc[runs])
        if not np.isfinite(slopes.sum()) and (wrong := ~np.isfinite(slopes)).any():
            guess, term = np.argwhere(wrong)[0, :2]
            raise DesignError(
                f"under {self.name(chosen[guess])}, the information on "
                f"{model.predictor.terms[term]} is not finite at "
                f"{setting_text(frame.iloc[runs], wrong[guess, term].any(axis=0))}; narrow the "
                "guesses, or leave out that setting"
            )
        return slopes

    def _blocks(
        self, frame: pd.DataFrame, chosen: Indices
    ) -> Iterator[tuple[slice, slice, Floats, Floats]]:
        """Some guesses, some runs, their η (guesses, responses, runs), and its derivatives."""
        function = self.model.predictor
        for first in range(0, len(frame), _BLOCK):
            part, runs = frame.iloc[first : first + _BLOCK], slice(first, first + _BLOCK)
            if not isinstance(function, MeanFunction):
                features, natural = function.gradients(part).T, self._natural_rows(part).T
            for start in range(0, len(chosen), size := max(_BLOCK // len(part), 1)):
                values = self._values[chosen[some := slice(start, start + size)]]
                if isinstance(function, MeanFunction):
                    yield some, runs, *self._slopes.at(part, values)
                else:
                    yield some, runs, (values @ natural)[:, None], features[None, :, None]


def checked_rivals(models: list[list[Rival]], probabilities: Any) -> list[Rival]:
    """Numbered, and without those that have no chance."""
    given = np.ones(len(models)) if probabilities is None else probabilities
    shares, first = checked_shares(given, len(models)), models[0][0].candidates.domain
    rivals = [
        replace(each, share=each.share * share)
        for own, share in zip(models, shares, strict=True)
        for each in own
    ]
    for number, rival in enumerate(rivals, start=1):
        own = rival.candidates.domain
        is_same = (own.scope, own.names) == (first.scope, first.names) and len(own) == len(first)
        if not (is_same and np.array_equal(own.sample.astype(str), first.sample.astype(str))):
            raise DesignError(
                f"rival models need the same candidates, in the same order, but those of model "
                f"{number} differ from the first one's; give each the same table or factors"
            )
    if len(rivals) > 1:
        rivals = [replace(each, number=at + 1) for at, each in enumerate(rivals)]
    return [each for each in rivals if each.share]
