"""The model's terms with no level of a category singled out.

A category enters a model as 0/1 columns for all levels but the first. Subtracting 1/k from each
gives the same model, in which every other term is averaged over the k levels.
"""

from __future__ import annotations

import itertools
import math
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from designlab import ties
from designlab.checks import Floats
from designlab.names import folded
from designlab.wording import listing

if TYPE_CHECKING:
    from designlab.tables.columns import Column


class TermPart(NamedTuple):
    """One of the functions that a term multiplies. A number has no level."""

    factor: str
    level: str | None = None


@dataclass(frozen=True)
class TermGroup:
    """The terms that differ only in the levels which they compare with the first."""

    parts: list[TermPart]
    compared: list[str]
    positions: list[int]

    def name(self, spelled: Callable[[str], str] = str) -> str:
        return ":".join(
            spelled(factor) if factor in self.compared else factor + f"[{level}]" * bool(level)
            for factor, level in self.parts
        )


class Levels:
    def __init__(
        self,
        terms: Sequence[str],
        columns: Sequence[Column],
        dropped: Sequence[str],
        constant: Callable[[], Floats],
    ) -> None:
        """Without an intercept, `constant()` gives the combination of the terms that is 1."""
        self._terms, self._columns = terms, columns
        self._levels: dict[str, list[str]] = defaultdict(list)
        """For each category as the terms spell it, its levels, with the reference first."""
        read = [self._read(term) for term in (*terms, *dropped)][: len(terms)]
        self.parts = [parts for parts, _ in read]
        self._compared = [compared for _, compared in read]
        self._position = {frozenset(parts): at for at, parts in enumerate(self.parts)}
        self.has_reference = any(self._compared)
        has_intercept = frozenset() in self._position
        self._constant = constant() if self.has_reference and not has_intercept else None
        self.interacting = list(
            dict.fromkeys(
                factor
                for parts, compared in read
                for factor in compared
                if len(parts) > 1 or not has_intercept
            )
        )
        """The categories whose first level gives some term, other than the intercept, its sense."""

    @cached_property
    def _labels(self) -> dict[str, list[str]]:
        return {c.name: list(map(str, c.levels)) for c in self._columns if c.levels}

    @cached_property
    def _splitter(self) -> re.Pattern[str]:
        """A colon joins the parts of a term, unless it belongs to a name or a label."""
        labels = (f"{label}]" for labels in self._labels.values() for label in labels)
        whole = [text for text in (*labels, *(c.name for c in self._columns)) if ":" in text]
        choices = [*map(re.escape, sorted(whole, key=len, reverse=True)), "[^:]"]
        return re.compile(f"(?:{'|'.join(choices)})+")

    def _read(self, term: str) -> tuple[list[TermPart], list[str]]:
        """The parts, and those of their categories that are compared with a first level."""
        parts, compared = [], []
        for text in self._splitter.findall(term) if self._columns and term != "Intercept" else ():
            parts.append(TermPart(text))
            for name, labels in self._labels.items():
                pattern = rf"({re.escape(name)}|C\({re.escape(name)}(?:,.*?)?\))\[(T\.)?(.*)\]"
                match = re.fullmatch(pattern, text, re.DOTALL) if name in text else None
                if match and match[3] in labels:
                    parts[-1] = TermPart(match[1], match[3])
                    levels = self._levels.setdefault(match[1], list(labels))
                    if match[2]:  # whichever level is never compared ends up first
                        compared.append(match[1])
                        levels.append(levels.pop(levels.index(match[3])))
        return parts or [TermPart(term)] * (term != "Intercept"), compared

    def _product(self, parts: frozenset[TermPart]) -> Floats:
        """As a combination of the terms. It is zero for a term that was dropped."""
        combination = np.zeros(len(self._terms))
        if parts in self._position:
            combination[self._position[parts]] = 1.0
            return combination
        if not parts and self._constant is not None:
            return self._constant
        for factor, levels in self._levels.items():
            cells = [parts | {TermPart(factor, level)} for level in levels]
            if all(cell in self._position for cell in cells):
                return sum(map(self._product, cells), combination)
            if (first := TermPart(factor, levels[0])) in parts:
                others = (parts - {first} | {TermPart(factor, level)} for level in levels[1:])
                return self._product(parts - {first}) - sum(map(self._product, others), combination)
        return combination

    def _centring(self, factors: Collection[str]) -> Floats:
        """T, such that in rows @ T these categories' columns average to zero over their levels."""
        matrix = np.eye(len(self._terms))
        for at, (parts, compared) in enumerate(zip(self.parts, self._compared, strict=True)):
            chosen = [part for part in parts if part.factor in compared and part.factor in factors]
            for size in range(1, len(chosen) + 1):
                for left in itertools.combinations(chosen, size):
                    share = math.prod(-1 / len(self._levels[part.factor]) for part in left)
                    matrix[:, at] += share * self._product(frozenset(parts) - set(left))
        return matrix

    @cached_property
    def _full_centring(self) -> Floats:
        return self._centring(self._levels)

    def centred(self, rows: Floats) -> Floats:
        return rows @ self._full_centring if self.has_reference else rows

    @cached_property
    def averaged_terms(self) -> Floats:
        """Each row is a term's coefficient, averaged over the categories that interact with it."""
        return _inverse(self._centring(self.interacting))

    @property
    def averaging_in_words(self) -> str:
        return f"averaged over the levels of {listing(self.interacting, 8)}"

    @cached_property
    def coded_units(self) -> Floats:
        """Each coded coefficient over its size in natural units; NaN unless a product of powers."""
        halves = {c.name: (c.high - c.low) / 2 for c in self._columns if c.levels is None}

        def unit(factor: str) -> float:
            power = re.fullmatch(r"I\((.*)\*\*(\d+)\)", factor)
            name, degree = (power[1], int(power[2])) if power else (factor, 1)
            return float(np.power(halves.get(name, np.nan), degree))

        numbers = ([p.factor for p in parts if p.level is None] for parts in self.parts)
        return np.array([math.prod(map(unit, each)) for each in numbers], dtype=float)

    @cached_property
    def group_names(self) -> list[str]:
        """For each term, the name that it shares with the other levels of its categories."""
        names = list(self._terms)
        for group in self.groups:
            for at in group.positions if len(group.positions) > 1 else ():
                names[at] = group.name()
        return names

    def averaged(self, contrast: Floats) -> Floats:
        """Over the interacting categories that it does not mention."""
        mentioned = {part.factor for at in np.flatnonzero(contrast) for part in self.parts[at]}
        others = [factor for factor in self.interacting if factor not in mentioned]
        return contrast @ _inverse(self._centring(others)) if others else contrast

    @cached_property
    def groups(self) -> list[TermGroup]:
        groups: dict[tuple[TermPart, ...], TermGroup] = {}
        for at, (parts, compared) in enumerate(zip(self.parts, self._compared, strict=True)):
            key = tuple(
                TermPart(part.factor) if part.factor in compared else part for part in parts
            )
            groups.setdefault(key, TermGroup(parts, compared, [])).positions.append(at)
        return list(groups.values())

    def group_named(self, text: str) -> TermGroup | None:
        """As in "catalyst" or "temp:catalyst", for all their levels."""

        def key(name: str) -> list[str]:
            return sorted(map(folded, re.sub(r"\bC\(([^(),]*)\)", r"\1", name).split(":")))

        return next((g for g in self.groups if g.compared and key(g.name()) == key(text)), None)

    @cached_property
    def orthonormal_terms(self) -> Floats:
        """The coefficients, as rows, of a coding that is orthonormal over equally likely levels.

        For two levels it is -1 and 1. Another first level only rotates these rows.
        """
        rows = _inverse(self._full_centring)
        for group in self.groups:
            moments = np.ones((len(group.positions),) * 2)
            for place, (factor, level) in enumerate(group.parts):
                if level is not None:
                    count = len(self._levels[factor])
                    own = np.array([self.parts[at][place].level for at in group.positions])
                    moments *= ((own[:, None] == own) - (factor in group.compared) / count) / count
            rows[group.positions] = np.linalg.cholesky(moments).T @ rows[group.positions]
        return rows

    def conventional_d(self, value: float) -> float:
        """D as it is under the orthonormal coding, in which a balanced factorial has 1."""
        if not self._levels:
            return value
        rows = self.orthonormal_terms
        return value * math.exp(-2 * np.linalg.slogdet(rows)[1] / len(rows))

    def hardest_comparison(self, group: TermGroup, covariance: Floats) -> tuple[str, float] | None:
        """Its name and variance, if one is less precise than all of the group's terms.

        A comparison is a difference of two levels or, between categories, of such differences.
        """
        places = [at for at, part in enumerate(group.parts) if part.factor in group.compared]
        levels = [self._levels[factor] for factor in group.compared]
        shape = tuple(map(len, levels))
        codes = [
            [labels.index(str(self.parts[at][place].level)) for at in group.positions]
            for place, labels in zip(places, levels, strict=True)
        ]
        cells = np.ravel_multi_index(codes, shape)
        variances = np.zeros((math.prod(shape),) * 2)
        variances[np.ix_(cells, cells)] = covariance
        variances = variances.reshape(shape * 2)
        pairs = [np.triu_indices(count, 1) for count in shape]
        for done, (low, high) in enumerate(pairs):
            v = np.moveaxis(variances, [0, len(shape) - done], [-2, -1])
            variances = (
                v[..., low, low] + v[..., high, high] - v[..., low, high] - v[..., high, low]
            )
        if variances.max() <= covariance.diagonal().max() * (1 + ties.TOLERANCE):
            return None
        chosen = np.unravel_index(ties.first_largest(variances.ravel()), variances.shape)
        spelled = {}
        for f, labels, (low, high), at in zip(group.compared, levels, pairs, chosen, strict=True):
            text = f"{f}[{labels[high[at]]}] - {f}[{labels[low[at]]}]"
            spelled[f] = text if len(group.parts) == 1 else f"({text})"
        return group.name(spelled.__getitem__), float(variances.max())


def _inverse(matrix: Floats) -> Floats:
    """Rounding error in place of a zero would make a contrast look inestimable."""
    inverse = np.linalg.inv(matrix).astype(float)
    return np.where(abs(inverse) < 1e-12, 0.0, inverse)
