"""The features of a linear model, and the rule that decides whether numbers are coded."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
import pandas as pd

from designlab.checks import Floats
from designlab.errors import DesignError
from designlab.linalg import DUST, RANK_TOLERANCE
from designlab.models.formula import Formula
from designlab.rows.source import require_solvable_size
from designlab.tables.columns import Column
from designlab.tables.rowwise import ROUNDING, dependence, dependence_error
from designlab.wording import listing

CODINGS = ("auto", "coded", "raw")
# These give about 1e-16 where they mean 0, which among a few runs would pass for information.
_CANCELLING = re.compile(r"\b(sin|cos|tan|poly|center|scale|standardize)\(")


class Predictor(ABC):
    """The function η of a run's checked settings and of the coefficients, one for each term."""

    columns: Sequence[Column]
    terms: list[str]
    coding: str
    is_coded = False
    formula: Formula | None = None
    """None unless η is linear in the coefficients."""
    codes: list[list[str]]
    """With a formula: for each term, the code of the functions that it multiplies."""
    description: str
    response: str | None = None
    """The column of results, if the model names it."""
    responses: Sequence[str] = ()
    """If a run returns several measurements, their names. η then has a column for each."""
    linked_names: list[list[str]]
    """Each derivative is a product of functions, each of one of these sets of columns."""
    accuracy: float | Floats
    """The relative size below which a difference between terms is error: one, or one for each."""
    doubts: Sequence[str] = ()
    """Warnings, which are due only if the model is not refused."""

    @abstractmethod
    def gradients(self, frame: pd.DataFrame, values: Floats | None = None) -> Floats:
        """The derivatives of η by the coefficients: at these values, or else at the guess."""

    def at(self, frame: pd.DataFrame, values: Floats) -> Floats:
        return self.gradients(frame) @ values


class LinearPredictor(Predictor):
    formula: Formula

    def __init__(self, formula: Formula, reference: pd.DataFrame, coding: str) -> None:
        """`reference` holds the rows on which splines and the like fix their knots."""
        if coding not in CODINGS:
            raise DesignError(f'coding must be "auto", "coded" or "raw", not {coding!r}')
        self.formula = formula
        self.columns = formula.columns
        self.description, self.response = formula.text, formula.response
        self.linked_names = formula.linked_names
        self._numeric = [
            column
            for column in self.columns
            if column.levels is None and column.name not in formula.uncoded
        ]
        self.is_coded = coding == "coded" or (coding == "auto" and self._coding_keeps_span())
        if formula.uncoded and (self.is_coded or not self._numeric):
            self.coding = (
                "proportions as they are"
                + "; other numbers coded from -1 to 1 over their range" * bool(self._numeric)
            )
            self.is_coded = bool(self._numeric)
        elif not self._numeric:
            self.coding = "categories only, so no numbers to code"
        elif self.is_coded:
            self.coding = "coded: numbers run from -1 to 1 over their range"
        elif coding == "auto":
            self.coding = "raw: natural units, because coding would change this model"
        else:
            self.coding = "raw: natural units"
        self.accuracy = 1e-11 if self.is_coded else RANK_TOLERANCE
        matrix, self._specification = formula.fit(self._scaled(reference))
        names = formula.term_names(self._specification)
        sizes = abs(matrix).max(axis=0, where=np.isfinite(matrix), initial=0.0)
        self._dust = DUST * sizes * [bool(_CANCELLING.search(name)) for name in names]
        self._skip = int(formula.omits_intercept and names[:1] == ["Intercept"])
        self.terms = names[self._skip :]
        self.codes = formula.term_codes(self._specification)[self._skip :]
        require_solvable_size(1, len(self.terms))
        if not formula.is_plainly_rowwise:
            moved = dependence(self.gradients, reference)
            if moved.max() > ROUNDING:
                term = self.terms[np.argmax(moved > ROUNDING)]
                raise dependence_error(f"the term {term}", ", or use center(x) or scale(x)")
        self.doubts = self._doubts_of_origin() if coding == "auto" and not self.is_coded else []

    def _scaled(self, frame: pd.DataFrame) -> pd.DataFrame:
        return self._coded(frame) if self.is_coded else frame

    def _coded(self, frame: pd.DataFrame, slope: float = 1.0, shift: float = 0.0) -> pd.DataFrame:
        columns = {name: frame[name].array for name in frame.columns}
        for column in self._numeric:
            columns[column.name] = slope * column.coded(frame[column.name].to_numpy()) + shift
        return pd.DataFrame(columns, index=frame.index)

    def _probe(self, size: int) -> pd.DataFrame:
        """Points all over the box, so that relations among the candidates play no part."""
        rng = np.random.default_rng(0)
        columns = {
            column.name: column.categorical(rng.integers(len(column.levels), size=size))
            if column.levels
            else column.natural(rng.uniform(-1, 1, size))
            for column in self.columns
        }
        if names := self.formula.uncoded:
            columns |= dict(zip(names, rng.dirichlet(np.ones(len(names)), size).T, strict=True))
        return pd.DataFrame(columns)

    def _coding_keeps_span(self) -> bool:
        if all((column.low, column.high) == (-1, 1) for column in self._numeric):
            return True
        if self.formula.singles_out_values or (
            self.formula.omits_intercept and not self.formula.uncoded
        ):
            return False
        try:
            probe = self._probe(400)
            coded = self.formula.fit(self._coded(probe))[0]
            require_solvable_size(1, coded.shape[1])
            if coded.shape[1] > 50:
                probe = self._probe(4 * coded.shape[1] + 200)
                coded = self.formula.fit(self._coded(probe))[0]
            # A huge offset can hide a changed span in rounding, so a mild one is tried too.
            others = [self.formula.fit(f)[0] for f in (probe, self._coded(probe, 0.6, 0.3))]
        except DesignError:
            return False
        if any(m.shape != coded.shape or not np.isfinite(m).all() for m in (coded, *others)):
            return False
        targets = np.hstack(others)
        residual = targets - coded @ np.linalg.lstsq(coded, targets)[0]
        return bool((abs(residual).max(axis=0) <= 1e-9 * abs(targets).max(axis=0)).all())

    def _doubts_of_origin(self) -> list[str]:
        if not (missing := self.formula.missing_terms()):
            return []
        remedy = ', or centre every number on its range (coding="coded", --coding coded)'
        try:
            can_code = bool(np.isfinite(self.formula.fit(self._coded(self._probe(400)))[0]).all())
        except DesignError:
            can_code = False
        return [
            f"the model lacks {listing(missing, 6)}, so all numbers stay in natural units, and its "
            "squares and products are centred at 0, not in the middle of the range. Add "
            f"{' + '.join(missing[:6])} to the model"
            f"{remedy if can_code and not self.formula.singles_out_values else ''}. "
            'If 0 is meant, say so (coding="raw", --coding raw)'
        ]

    def gradients(self, frame: pd.DataFrame, values: Floats | None = None) -> Floats:
        rows = self.formula.apply(self._specification, self._scaled(frame))
        if self._dust.any():
            rows = np.where(abs(rows) < self._dust, 0.0, rows)
        return rows[:, self._skip :]
