"""What the parameters might be: a weighted list, or a prior that quadrature turns into one."""

from __future__ import annotations

import itertools
import numbers
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from designlab import ties
from designlab.checks import Floats, finite_matrix, nonnegative_vector, positive_integer
from designlab.errors import DesignError, naming
from designlab.models.ranges import Range, as_range
from designlab.names import matching_names, tidy
from designlab.tables.columns import as_table, numbers_in
from designlab.tables.series import by_label
from designlab.wording import listing

MAX_GUESSES = 100_000
PROBABILITY = "probability"
# On each range, by the number of ranges. With more ranges than these, the guesses are drawn.
_GAUSS_NODES = (1, 32, 16, 9, 7, 4, 3, 3)
_EVEN_NODES = (1, 33, 11, 7, 5, 3, 3, 2, 2, 2, 2)
_DRAWS = 1024
_MOST_HALVED = 2500
# Even steps over a wider range than this would leap over its lowest orders of magnitude.
_WIDE = 8.0


def assigned(names: list[str], values: Floats) -> str:
    return listing(f"{name} = {value:g}" for name, value in zip(names, values, strict=True))


@dataclass(frozen=True)
class _Continuum:
    """Independent parameters, each a number, a `Range` or a distribution."""

    parts: dict[str, Any]
    nodes: int | None = None
    draws: int | None = None
    is_for_worst: bool = False
    is_finer: bool = False

    def _shares(self, dimension: int) -> tuple[Floats, Floats | None, str]:
        """Points of the unit cube, their weights, and the rule in words."""
        usual = _EVEN_NODES if self.is_for_worst else _GAUSS_NODES
        if self.draws or (self.nodes is None and dimension >= len(usual)):
            from scipy.stats import qmc

            count = (self.draws or _DRAWS) * (1 + self.is_finer)
            sobol = qmc.Sobol(max(dimension, 1), seed=int(self.is_finer))
            points = sobol.random_base2((count - 1).bit_length())[:count, :dimension] + 2.0**-31
            if self.is_for_worst and not self.draws:
                points[::2] = points[::2].round()
                return points, None, f"{count:,} points, half of them corners"
            return points, None, f"{count:,} quasi-random draws (Sobol')"
        count = self.nodes or usual[dimension]
        if count**dimension > MAX_GUESSES:
            raise DesignError(
                f"{count} nodes on each of {dimension} ranges are more than the limit of "
                f"{MAX_GUESSES:,} guesses; use fewer nodes"
            )
        if self.is_finer:
            count = 2 * count - 1 if (2 * count - 1) ** dimension <= _MOST_HALVED else count + 1
        size = " × ".join([str(count)] * dimension) or "1"
        if self.is_for_worst:
            nodes, weights = np.linspace(0, 1, count), np.r_[0.5, np.ones(count - 2), 0.5]
            words = f"a grid of {size} values, with the ends"
        else:
            nodes, weights = np.polynomial.legendre.leggauss(count)
            nodes, words = (nodes + 1) / 2, f"Gauss–Legendre quadrature on {size} nodes"
        points = np.array(list(itertools.product(nodes, repeat=dimension)))
        return points, np.prod(list(itertools.product(weights, repeat=dimension)), axis=1), words

    def listed(self) -> Guesses:
        columns = dict(self.parts)
        varied = [name for name, part in columns.items() if not isinstance(part, float)]
        points, weights, rule = self._shares(len(varied))
        words = {name: f"{name} = {part:g}" for name, part in columns.items() if name not in varied}
        for name, shares in zip(varied, points.T, strict=True):
            if isinstance(part := columns[name], Range):
                even = part.low * (1 - shares) + part.high * shares
                # A mean may treat exactly 0 apart, which rounding must not miss.
                columns[name] = np.where(abs(even) < 1e-14 * min(-part.low, part.high), 0, even)
                words[name] = f"{name} from {part.low:g} to {part.high:g}"
                sizes = sorted(map(abs, (part.low, part.high)))
                if self.is_for_worst and part.low * part.high > 0 and sizes[1] > _WIDE * sizes[0]:
                    powers = abs(part.low) ** (1 - shares) * abs(part.high) ** shares
                    columns[name] = np.sign(part.low) * powers
                    words[name] += " in geometric steps"
                    weights = powers if weights is None else weights * powers
            else:
                columns[name] = part.ppf(shares) if hasattr(part, "ppf") else part.icdf(shares)
                words[name] = f"{name} from its distribution"
        guesses = Guesses(pd.DataFrame(columns, index=range(len(points))), weights)
        guesses._continuum, guesses._rule = self, rule
        guesses._words = listing(words[name] for name in columns)
        return guesses


def _parts(given: object, may_be_drawn: bool) -> dict[str, Any]:
    if not isinstance(given, Mapping) or not given:
        raise DesignError('give each parameter by its name, as in {"a": (3.3, 5.3), "s": 21.8}')
    parts: dict[str, Any] = {}
    for name, part in given.items():
        with naming(f"the parameter {name}"):
            is_pair = isinstance(part, tuple | list | np.ndarray) and np.shape(part) == (2,)
            if is_pair:
                part = part[0] if part[0] == part[1] else Range(*part)
            if (span := as_range(part)) is not None and span.step is None:
                part = span
            elif isinstance(part, numbers.Real) and np.isfinite(float(part)):
                part = float(part)
            elif not (hasattr(part, "ppf") or hasattr(part, "icdf")):
                raise DesignError(f"expected a number or (lowest, highest), not {part!r}")
            elif not may_be_drawn:
                raise DesignError("a distribution goes to Guesses.from_distributions")
        parts[tidy(str(name))] = part
    return parts


def _several(given: object, name: str) -> int:
    if not 2 <= (count := positive_integer(given, name)) <= MAX_GUESSES:
        raise DesignError(f"{name} must be from 2 to the limit of {MAX_GUESSES:,}, not {count:,}")
    return count


def _are_labels(cells: pd.Series[Any]) -> bool:
    """Such as the names of scenarios, or remarks."""
    is_text = cells.dtype.kind == "O" and cells.notna().any()
    return bool(is_text and not cells.dropna().astype(str).str.match(r"\s*[-+−]?[.,]?\d").any())


class Guesses:
    """Several guesses at a model's parameters, to be passed as `parameters=`.

    table: one row for each guess, in natural units, such as draws from a posterior. A frame or a
        mapping names the parameters; an array holds them in the order of the model's terms.
    probabilities: one for each row, in any scale. By default they are the table's column
        "probability", or else equal. A row with probability 0 is left out.
    """

    def __init__(self, table: Any, probabilities: ArrayLike | None = None) -> None:
        self._names: list[str] | None = None
        if isinstance(table, list | tuple) and table and isinstance(table[0], Mapping):
            table = pd.DataFrame(table)
        if isinstance(table, pd.DataFrame | Mapping):
            is_one = isinstance(table, Mapping) and not any(map(np.ndim, table.values()))
            frame = as_table(pd.DataFrame([table]) if is_one else table)
            frame = frame.drop(columns=["rownames", "Unnamed: 0"], errors="ignore")
            for name in matching_names(PROBABILITY, frame.columns):
                if probabilities is not None:
                    raise DesignError(f"the probabilities are given twice: {name!r} is a column")
                probabilities = numbers_in(frame.pop(name))
            probabilities = by_label(probabilities, frame.index, "probabilities")
            frame = frame.loc[:, [not _are_labels(frame[name]) for name in frame]]
            self._names = list(frame.columns)
            table = np.reshape([numbers_in(frame[name]) for name in frame], frame.shape[::-1]).T
        values = finite_matrix(table, "the table of guesses")
        if len(values) > 2 * MAX_GUESSES:
            raise DesignError(f"{len(values):,} guesses are too many; a sample of 1,000 is plenty")
        shares = np.ones(len(values)) if probabilities is None else probabilities
        shares = checked_shares(shares, len(values))
        self._rows = np.flatnonzero(shares)
        self._values, self._shares = values[self._rows], shares[self._rows]
        self._continuum: _Continuum | None = None
        self._words, self._rule = f"{len(self):,} listed guess{'es' * (len(self) > 1)}", ""

    @classmethod
    def uniform(cls, ranges: Mapping[str, Any], *, nodes: int | None = None) -> Guesses:
        """Independent uniform priors: {name: (lowest, highest) or a known number}.

        An average is taken by Gauss–Legendre quadrature, and a worst case over a grid that
        holds the ends. `nodes` is their number on each range; by default it falls with more ranges.
        """
        count = None if nodes is None else _several(nodes, "nodes")
        return _Continuum(_parts(ranges, may_be_drawn=False), nodes=count).listed()

    @classmethod
    def from_distributions(cls, priors: Mapping[str, Any], *, draws: int = _DRAWS) -> Guesses:
        """Independent priors: {name: a distribution of scipy.stats, (lowest, highest) or a number}.

        The draws are quasi-random, and the same on every call.
        """
        count = _several(draws, "draws")
        return _Continuum(_parts(priors, may_be_drawn=True), draws=count).listed()

    def __len__(self) -> int:
        return len(self._values)

    def to_frame(self) -> pd.DataFrame:
        """One row for each guess, with its `probability`."""
        frame = pd.DataFrame(self._values, pd.Index(self._rows, name="guess"), self._names)
        return frame.assign(**{PROBABILITY: self._shares})

    def __repr__(self) -> str:
        return self._words + f", by {self._rule}" * bool(self._rule)

    def _restated(self, **changes: Any) -> Guesses:
        """Of a continuous prior: under another rule of quadrature."""
        assert self._continuum is not None
        return replace(self._continuum, **changes).listed()

    def _without(self, names: list[str]) -> Guesses:
        other = Guesses(self.to_frame().drop(columns=names))
        other._rows = self._rows
        return other

    @property
    def _central(self) -> int:
        """The guess nearest to their mean, which itself may be no possible value."""
        offsets = self._values - self._shares @ self._values
        offsets /= np.where(np.ptp(self._values, axis=0), np.ptp(self._values, axis=0), np.inf)
        return ties.first_largest(-np.square(offsets).sum(axis=1), scale=1.0)

    def _one(self, at: int) -> Any:
        row = self._values[at].tolist()
        return row if self._names is None else dict(zip(self._names, row, strict=True))


def checked_shares(given: ArrayLike, count: int) -> Floats:
    shares = nonnegative_vector(given, "probabilities", count)
    if not shares.any():
        raise DesignError("probabilities: every entry is zero")
    shares = shares / shares.max()
    return np.asarray(shares / shares.sum())
