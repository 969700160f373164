"""Designs whose effects are little biased by terms that the model omits (Jones and Nachtsheim).

The aliasing is the sum of squares of A = (XᵀX)⁻¹XᵀZ, over every row but the intercept's.
"""

import itertools
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from designlab import ties
from designlab.allocation import Allocation
from designlab.checks import Floats, Indices
from designlab.errors import DesignError, naming
from designlab.linalg import squared_norms
from designlab.models.candidate_set import CandidateSet
from designlab.models.omitted import wider_model
from designlab.models.region.model import RegionModel
from designlab.models.region.scatter import neighbours
from designlab.models.region.settling import DIGITS, settled
from designlab.regions.constructions import cyclic_designs, definitive_designs, two_level_designs
from designlab.regions.worth import Runs, Worth
from designlab.results import Aliasing

_CLEAR = 1e-14
_RIDGE = 1e-7
_MOST_SWEEPS = 12
_MOST_LEVELS = 2000
_MOST_PRODUCTS = 20_000


def _centring(candidates: CandidateSet) -> Floats:
    """From feature rows to terms that reach ±1, so that two labels count like two numbers."""
    centring = candidates.levels.centred(np.eye(len(candidates.terms)))
    return np.asarray(centring / abs(candidates.sample_rows @ centring).max(axis=0))


@dataclass(frozen=True)
class OmittedTerms:
    description: str
    names: list[str]
    columns: Callable[[Floats], Floats]
    """At any points."""
    is_square: np.typing.NDArray[np.bool_]
    """Those in a single factor."""
    existing: Floats

    @classmethod
    def of(cls, model: RegionModel, larger: str, existing: Allocation | None) -> Self:
        domain = model.given._domain
        if not model.model.factors:
            raise DesignError("omitted needs a model with effects that could be biased")
        with naming("omitted"):
            wider, new = wider_model(
                model.given._set, larger, domain.names if domain.source_rows is None else None
            )
        if len(new) == 0:
            raise DesignError(
                f"omitted: the model holds every term of {larger!r} that these factors allow"
            )
        if existing is not None and existing.settings is None:
            raise DesignError("with omitted, existing runs must be given by their settings")
        other, levels = wider.described()._over_region, wider.levels
        centring = _centring(wider)[:, new]
        done = np.zeros((0, len(wider.terms)))
        if existing is not None and existing.settings is not None:
            done = wider.model.linear_rows(existing.settings)
        is_square = np.array([len(levels.parts[at]) == 1 for at in new])
        names = [wider.terms[at] for at in new]
        return cls(
            f"the other terms of {larger}",
            names,
            lambda points: other.rows(points) @ centring,
            is_square,
            done @ centring,
        )

    @classmethod
    def interactions(cls, model: RegionModel, existing: Allocation | None) -> Self | None:
        """For a model of main effects alone."""
        given = model.given._set
        if (owners := model.main_effects) is None or len(owners) ** 2 > 2 * _MOST_PRODUCTS:
            return None
        first, second = np.nonzero((owners[:, None] < owners) & (owners[:, None] >= 0))
        centring = _centring(given)

        def products(rows: Floats) -> Floats:
            effects = rows @ centring
            return effects[:, first] * effects[:, second]

        names = [f"{given.terms[a]}:{given.terms[b]}" for a, b in zip(first, second, strict=True)]
        done = products(centring[:0] if existing is None else existing.rows)
        return cls(
            "two-factor interactions",
            names,
            lambda points: products(model.rows(points)),
            np.zeros(len(names), bool),
            done,
        )


def constructed(
    model: RegionModel, layout: Runs, seed: int, is_start: bool = False, is_definitive: bool = False
) -> Iterator[Runs]:
    """Classical designs, where each factor has two ends and nothing links them."""
    region, (n_runs, n_factors) = model.region, layout.points.shape
    if region.conditioned or any(
        axis.table is not None and axis.count != 2 for axis in region.axes
    ):
        return
    middle = np.array([axis.nearest(np.array((axis.low + axis.high) / 2)) for axis in region.axes])
    is_two_level = [axis.count == 2 for axis in region.axes]
    rng = np.random.default_rng(seed)
    for signs in itertools.chain(
        definitive_designs(n_runs, n_factors) if is_definitive else (),
        two_level_designs(n_runs, n_factors, rng),
        cyclic_designs(n_runs, n_factors, rng) if is_start else (),
    ):
        signs = np.where((signs == 0) & is_two_level, (-1) ** np.arange(n_runs)[:, None], signs)
        yield layout.at(np.choose(signs + 1, [region.low, middle, region.high]))


class Screen:
    def __init__(self, worth: Worth, omitted: OmittedTerms) -> None:
        self._worth, self._omitted = worth, omitted
        given, problem = worth.model.given._set, worth.problem
        self._centring = _centring(given)
        self._effects = np.array(
            [at for at in range(len(given.terms)) if at != given.intercept], np.intp
        )
        rows = np.hstack([worth.known @ self._centring, worth.known_blocks]) * math.sqrt(
            problem.relaxation.unit
        )
        fixed = omitted.columns(worth.fixed.points) * np.sqrt(worth.fixed.amounts)[:, None]
        prior = np.zeros((len(problem.known) - len(omitted.existing), len(omitted.names)))
        self._known = rows, np.vstack([omitted.existing, prior, fixed])

    def _rows(self, runs: Runs) -> tuple[Floats, Floats]:
        """Of X, with the blocks, and of Z."""
        worth, roots = self._worth, np.sqrt(runs.amounts)[:, None]
        own = np.hstack(
            [
                worth.model.rows(runs.points) @ self._centring,
                worth.problem.nuisance.columns[runs.blocks],
            ]
        )
        return own * roots, self._omitted.columns(runs.points) * roots

    def _whole(self, runs: Runs) -> tuple[Floats, Floats]:
        rows, columns = self._rows(runs)
        return np.vstack([self._known[0], rows]), np.vstack([self._known[1], columns])

    def _matrix(self, rows: Floats, columns: Floats) -> Floats:
        return np.asarray(np.linalg.lstsq(rows, columns)[0][self._effects])

    def summary(self, runs: Runs, sacrificed: float) -> Aliasing:
        rows, columns = self._whole(runs)
        sizes = abs(self._matrix(rows, columns)).round(12)
        effect, other = np.unravel_index(ties.first_largest(sizes.ravel()), sizes.shape)
        pair = self._worth.model.given.terms[self._effects[effect]], self._omitted.names[other]
        return Aliasing(
            self._omitted.description,
            float(sizes.max()),
            pair if sizes.any() else None,
            float(np.square(sizes).sum()),
            sacrificed,
            self._n_inseparable(rows, columns),
        )

    def _standing(self, runs: Runs, score: float) -> tuple[float, ...]:
        """In turn: little aliasing, separable squares, the score, even aliasing, and distinct Z."""
        rows, columns = self._whole(runs)
        squares = np.square(self._matrix(rows, columns))
        sizes = [squares.sum() + _CLEAR, 1 + self._n_inseparable(rows, columns), 1 / score]
        sizes += [np.square(each).sum() + _CLEAR for each in (squares, columns @ columns.T)]
        return tuple(ties.binned(np.log(sizes), 1e-7))

    def _n_inseparable(self, rows: Floats, columns: Floats) -> int:
        """How many of the omitted squares could not be added to the model."""
        both = np.hstack([rows, columns[:, self._omitted.is_square]])
        scaled = both / (np.linalg.norm(both, axis=0) + 1e-300)
        ranks = [np.linalg.matrix_rank(each, 1e-8) for each in (scaled, scaled[:, : rows.shape[1]])]
        return int(self._omitted.is_square.sum() - ranks[0] + ranks[1])

    @cached_property
    def _levels(self) -> tuple[Indices, Floats]:
        """Each setting of a single factor that is tried: its axis, and its value."""
        model = self._worth.model
        count = 3 if self._omitted.is_square.any() or model.main_effects is None else 2
        levels = [axis.spread(count)[:_MOST_LEVELS] for axis in model.region.axes]
        return np.repeat(np.arange(len(levels)), list(map(len, levels))), np.concatenate(levels)

    def _moves(self, point: Floats, rng: np.random.Generator) -> Floats:
        """The point itself comes first."""
        region = self._worth.model.region
        if region.conditioned:
            trials, inside = settled(region, neighbours(region, point[None], rng)[0], DIGITS)
            return np.vstack([point, trials[inside]])
        axes, levels = self._levels
        trials = np.tile(point, (len(axes) + 1, 1))
        trials[np.arange(len(axes)) + 1, axes] = levels
        return trials

    def _descended(
        self, runs: Runs, price: float, rng: np.random.Generator, deadline: float
    ) -> Iterator[Runs]:
        """Coordinate exchange on price × aliasing - log det, by recursive least squares."""
        points, (rows, columns), first = runs.points.copy(), self._whole(runs), len(self._known[0])
        ridge = _RIDGE * np.diag(squared_norms(rows.T) + _RIDGE)
        for _ in range(_MOST_SWEEPS):
            before = points.copy()
            for run in rng.permutation(len(points)):
                trials = self._moves(points[run], rng)
                same = np.full(len(trials), run)
                entering, omitted = self._rows(Runs(trials, runs.amounts[same], runs.blocks[same]))
                rows[first + run] = 0
                inverse = np.linalg.inv(rows.T @ rows + ridge)
                matrix, gains = inverse @ rows.T @ columns, entering @ inverse
                ratios = 1 + np.einsum("ij,ij->i", gains, entering)
                misses = omitted - entering @ matrix
                gains = gains[:, self._effects] / ratios[:, None]
                changes = 2 * np.einsum("ij,ij->i", gains @ matrix[self._effects], misses)
                changes += squared_norms(gains) * squared_norms(misses)
                chosen = ties.first_largest(np.log(ratios) - price * changes, 1e-6, 1)
                points[run] = trials[chosen]
                rows[first + run], columns[first + run] = entering[chosen], omitted[chosen]
            if np.array_equal(points, before) or time.monotonic() > deadline:
                return
            yield runs.at(points.copy())

    def least_aliased(
        self, designs: list[Runs], floor: float, work: float, seed: int, deadline: float
    ) -> Runs:
        """Of these and of descents from them, with a score of `floor` or more, as the first has."""
        worth, rng, region = self._worth, np.random.default_rng(seed), self._worth.model.region
        best, standing = designs[0], self._standing(designs[0], worth.score(designs[0]))

        def consider(runs: Runs) -> None:
            nonlocal best, standing
            rough = worth.score(runs, is_rough=True)
            is_rival = rough >= floor and self._standing(runs, rough) < standing
            if is_rival and (score := worth.score(runs)) >= floor:
                best, standing = min(
                    (best, standing), (runs, self._standing(runs, score)), key=lambda each: each[1]
                )

        for runs in designs[1:]:
            consider(runs)
        size = (
            len(best.points)
            * (1 + len(self._levels[0]) * len(self._effects) * len(self._omitted.names) / 2e5)
            * (50 if region.curved else 10 if region.conditioned else 1)
        )
        aliasing = np.square(self._matrix(*self._whole(designs[0]))).sum()
        for index in range(int(work / size / 4)):
            if standing[0] <= ties.binned(np.log(2 * _CLEAR), 1e-7) or time.monotonic() > deadline:
                break
            start = best if index % 2 else designs[rng.integers(len(designs))]
            points = start.points.copy()
            for run in rng.integers(len(points), size=rng.integers(len(points)) * (index > 1)):
                points[run] = rng.choice(self._moves(points[run], rng))
            price = 10 ** rng.uniform(-1.5, 1) * len(self._effects) / max(aliasing, 1e-9)
            for runs in self._descended(start.at(points), price, rng, deadline):
                consider(runs)
        return best
