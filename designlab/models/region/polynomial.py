"""A model's features as polynomials in the axes of a region, where they are such."""

import ast
import functools
import itertools
import math
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy  # its submodules load on first use
from numpy.typing import NDArray

from designlab.checks import Counts, Floats
from designlab.errors import DesignError
from designlab.linalg import EPS
from designlab.models.model import Model
from designlab.models.predictor import LinearPredictor
from designlab.models.region.degrees import degrees, mentions
from designlab.models.region.region import Region
from designlab.tables.placeholders import Placeholders

_MOST_DEGREE = 12
_MOST_ENTRIES = 3 * 10**7

Terms = dict[tuple[int, ...], float]
"""A polynomial as {the variables of a monomial, sorted and with repeats: its coefficient}."""
Shape = tuple[tuple[int, int], ...]
"""The axes of a term, each with its degree."""


@dataclass(frozen=True, eq=False)
class Polynomial:
    """Features = monomials @ coefficients, to within `error` all over the box.

    A number is coded from -1 to 1. On an axis that has `n_labels`, the "power" p stands for the
    indicator of level p, and 0 for the constant.
    """

    powers: Counts
    coefficients: Floats
    n_labels: Counts
    error: Floats

    def at(self, coded: Floats) -> Floats:
        """A label is given by its position."""
        (axes, powers), factors, combination = self._plan
        values = coded.T[axes]
        basis = np.ones((len(axes) + 1, len(coded)))
        for row, axis, power, value in zip(basis[1:], axes, powers, values, strict=True):
            row[:] = value == power if self.n_labels[axis] else math.prod([value] * power)
        monomials = functools.reduce(np.multiply, (basis[each] for each in factors))
        return np.asarray((combination @ monomials).T)

    @functools.cached_property
    def _plan(self) -> tuple[Counts, Counts, "scipy.sparse.csr_array"]:
        """The distinct powers of single axes; which of them each monomial multiplies; the sums."""
        monomials, axes = np.nonzero(self.powers)
        pairs = np.column_stack([axes, self.powers[monomials, axes]])
        used, places = np.unique(pairs, axis=0, return_inverse=True)
        ranks = np.arange(len(monomials)) - np.searchsorted(monomials, monomials)
        factors = np.zeros((ranks.max(initial=0) + 1, len(self.powers)), np.int64)
        factors[ranks, monomials] = places.ravel() + 1
        return used.T, factors, scipy.sparse.csr_array(self.coefficients.T)

    def beside(self, others: "list[Polynomial]") -> Self:
        """With their features after its own."""
        each: list[Polynomial] = [self, *others]
        powers, places = np.unique(np.vstack([p.powers for p in each]), axis=0, return_inverse=True)
        blocks = scipy.linalg.block_diag(*(p.coefficients for p in each))
        coefficients = np.zeros((len(powers), blocks.shape[1]))
        np.add.at(coefficients, places.ravel(), blocks)
        error = np.concatenate([p.error for p in each])
        return replace(self, powers=powers, coefficients=coefficients, error=error)

    def on(self, centre: Floats, edges: Floats) -> Self:
        """In the z of the coded points centre + z @ edges. Labels are either kept or pinned."""
        is_label = self.n_labels > 0
        kept = [int(axis) for edge in edges for axis in np.flatnonzero(edge)[:1]]
        pinned = is_label & ~edges.any(axis=0)
        is_live = ((self.powers == 0) | (self.powers == centre))[:, pinned].all(axis=1)
        lines: list[Terms] = [
            {(): middle} | {(int(z),): edge[z] for z in np.flatnonzero(edge)}
            for middle, edge in zip(centre, edges.T, strict=True)
        ]
        found: dict[tuple[int, ...], Floats] = defaultdict(lambda: np.zeros(len(self.error)))
        for powers, row in zip(
            self.powers[is_live] * ~pinned, self.coefficients[is_live], strict=True
        ):
            product: Terms = {(): 1.0}
            for axis in np.flatnonzero(powers).tolist():
                line: Terms = {(kept.index(axis),): 1.0} if is_label[axis] else lines[axis]
                product = functools.reduce(_times, [line] * powers[axis], product)
            for variables, coefficient in product.items():
                found[variables] += coefficient * row
        found = found or {(): 0 * self.error}
        powers = np.array([np.bincount(np.array(key, int), minlength=len(edges)) for key in found])
        coefficients = np.array(list(found.values()))
        return replace(self, powers=powers, coefficients=coefficients, n_labels=self.n_labels[kept])


def _times(first: Terms, second: Terms) -> Terms:
    product: Terms = defaultdict(float)
    for (left, a), (right, b) in itertools.product(first.items(), second.items()):
        if a and b:
            product[tuple(sorted(left + right))] += a * b
    return product


def coded(region: Region, is_label: NDArray[np.bool_], points: Floats) -> Floats:
    """As `Polynomial` takes them."""
    result = ((points - region.low) - (region.high - points)) / region.widths
    for at in np.flatnonzero(is_label):
        result[:, at] = region.axes[at].position(points[:, at], 0).round()
    return np.asarray(result)


def _shapes(model: Model, region: Region) -> tuple[list[Shape], NDArray[np.bool_]] | None:
    """Each term's shape, and the axes that are taken level by level."""
    if not isinstance(model.predictor, LinearPredictor) or model.is_weighted:
        return None
    axis_of = {code: region.axis_of(name) for name, code in Placeholders(region.names).of.items()}
    codes = model.codes
    trees = {code: ast.parse(code, mode="eval").body for term in codes for code in term}
    is_label = np.array([axis.table is not None or axis.count == 1 for axis in region.axes])
    for column in model.factors:
        is_label[region.axis_of(column.name)] |= column.levels is not None
    for tree in trees.values():
        if degrees(tree, [code for code, at in axis_of.items() if not is_label[at]]) is None:
            for at in (axis_of[code] for code in mentions(tree) & axis_of.keys()):
                is_label[at] |= not region.axes[at].slides
    numbers = [code for code, at in axis_of.items() if not is_label[at]]
    shapes = []
    for term in codes:
        shape: Counter[int] = Counter()
        for tree in map(trees.__getitem__, term):
            if (found := degrees(tree, numbers)) is None:
                return None
            for code in mentions(tree) & axis_of.keys():
                shape[axis_of[code]] += found[code]
        if max(shape.values(), default=0) > _MOST_DEGREE:
            return None
        for at in filter(is_label.__getitem__, shape):
            shape[at] = int(region.axes[at].count) - 1
        shapes.append(tuple(sorted((+shape).items())))
    return shapes, is_label


def chebyshev_nodes(degree: int) -> Floats:
    return np.sin(np.pi * (np.arange(degree + 1) / degree - 0.5))


def _interpolated(
    values: Floats, shape: Shape, is_label: NDArray[np.bool_], blur: Floats
) -> tuple[Floats, Floats]:
    """From some terms' values at the nodes: their coefficients, and a bound on each one's error."""
    tensor, growth = values.reshape(*(degree + 1 for _, degree in shape), -1), 1.0
    for place, (at, degree) in enumerate(shape):
        tensor = np.moveaxis(tensor, place, 0)
        if is_label[at]:
            tensor = np.concatenate([tensor[:1], tensor[1:] - tensor[:1]])
        else:
            inverse = scipy.linalg.inv(np.vander(chebyshev_nodes(degree), increasing=True))
            tensor, growth = np.tensordot(inverse, tensor, 1), growth * abs(inverse).sum()
        tensor = np.moveaxis(tensor, 0, place)
    numbers = [(at, degree) for at, degree in shape if not is_label[at]]
    dust = 4 * EPS * abs(values).max(axis=0) * (1 + sum(d * blur[at] for at, d in numbers))
    growth = (growth + math.prod(d + 1 for _, d in numbers)) * 2 ** (len(shape) - len(numbers))
    flat = tensor.reshape(values.shape)
    return np.where(abs(flat) > dust, flat, 0), dust * growth


def polynomial_of(model: Model, region: Region, inside: Floats) -> Polynomial | None:
    """The formula gives the degrees, and interpolation the coefficients. `inside` is one point."""
    if (found := _shapes(model, region)) is None:
        return None
    shapes, is_label = found
    alike = defaultdict(list)
    for term, shape in enumerate(shapes):
        alike[shape].append(term)
    sizes = [math.prod(degree + 1 for _, degree in shape) for shape in alike]
    if sum(sizes) * max(len(shapes), len(region.axes)) > _MOST_ENTRIES:
        return None
    powers, points = np.zeros((sum(sizes), len(inside)), np.int64), np.tile(inside, (sum(sizes), 1))
    blocks = [slice(*ends) for ends in itertools.pairwise(np.cumsum([0, *sizes]))]
    for shape, block in zip(alike, blocks, strict=True):
        for (at, degree), index in zip(shape, np.indices([d + 1 for _, d in shape]), strict=True):
            axis, share = region.axes[at], chebyshev_nodes(degree)[index.ravel()]
            natural = (axis.low * (1 - share) + axis.high * (1 + share)) / 2
            powers[block, at] = index.ravel()
            points[block, at] = axis.at(index.ravel(), 0) if is_label[at] else natural
    try:
        values = model.linear_rows(region.frame(points))
    except DesignError:  # at a level that the conditions rule out
        return None
    coefficients, error = np.zeros(values.shape), np.zeros(len(shapes))
    # Coding loses the digits that a range's ends have in common.
    blur = 1 + np.maximum(abs(region.low), abs(region.high)) / region.widths
    for (shape, terms), block in zip(alike.items(), blocks, strict=True):
        own = _interpolated(values[block, terms], shape, is_label, blur)
        coefficients[block, terms], error[terms] = own
    rows: dict[tuple[int, ...], Floats] = defaultdict(lambda: np.zeros(len(shapes)))
    for row in np.flatnonzero(coefficients.any(axis=1)):
        rows[tuple(powers[row])] += coefficients[row]
    n_labels = np.array(
        [axis.count if own else 0 for axis, own in zip(region.axes, is_label, strict=True)]
    )
    return Polynomial(np.array(list(rows)), np.array(list(rows.values())), n_labels, error)
