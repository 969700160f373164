"""The average of f(x) f(x)ᵀ over the whole box of the factors, by Gaussian quadrature."""

import functools
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import special

from designlab.checks import Floats
from designlab.errors import DesignError
from designlab.models.domain import Domain
from designlab.models.generated import Features, axis_tables, product_factor
from designlab.models.model import Model
from designlab.models.region.facets import linked_sets
from designlab.tables.columns import Column

_MOST_NODES = 64
_POINTS_WANTED = 20_000
MOST_POINTS = 600_000

Rule = tuple[pd.DataFrame, Floats]


def nodes_for(dimension: int) -> int:
    """On each of so many factors that meet inside one function."""
    return int(np.clip(_POINTS_WANTED ** (1 / max(dimension, 1)), 3, _MOST_NODES))


def _interval_rule(column: Column, n_nodes: int) -> Rule:
    if column.levels:
        count = len(column.levels)
        labels = column.categorical(np.arange(count))
        return pd.DataFrame({column.name: labels}), np.full(count, 1 / count)
    nodes, weights = special.roots_legendre(n_nodes)
    return pd.DataFrame({column.name: column.natural(nodes)}), weights / 2


def crossed(first: Rule, second: Rule) -> Rule:
    if len(first[1]) * len(second[1]) > MOST_POINTS:
        raise DesignError(
            "too many factors meet inside one function to average over the box; "
            "give the region as rows instead"
        )
    return first[0].merge(second[0], how="cross"), np.outer(first[1], second[1]).ravel()


def simplex_rule(names: Sequence[str], n_nodes: int) -> Rule:
    """Stroud's conical product: each component takes a Beta-distributed share of what is left."""
    shares = []
    for position, name in enumerate(names[:-1]):
        nodes, weights = special.roots_jacobi(n_nodes, len(names) - 2 - position, 0)
        shares.append((pd.DataFrame({name: (1 + nodes) / 2}), weights / weights.sum()))
    points, weights = functools.reduce(crossed, shares)
    left = np.ones(len(points))
    for name in names[:-1]:
        points[name], left = left * points[name], left * (1 - points[name].to_numpy())
    return points.assign(**{names[-1]: left}), weights


def _group_rule(group: list[Column], components: Sequence[str]) -> Rule:
    others = [column for column in group if column.name not in components]
    is_blend = len(others) < len(group)
    dimension = sum(column.levels is None for column in others) + is_blend * (len(components) - 1)
    n_nodes = nodes_for(dimension)
    rules = [_interval_rule(column, n_nodes) for column in others]
    if is_blend:
        rules.append(simplex_rule(components, n_nodes))
    return functools.reduce(crossed, rules)


def box_rule(columns: list[Column], domain: Domain) -> Rule:
    """For features in which all the factors meet."""
    return _group_rule(columns, domain.components)


def box_rows(model: Model, domain: Domain) -> Floats:
    """Rows whose mean outer product is the moment matrix.

    Factors that never meet inside one function are integrated one at a time.
    """
    features, components = model.gradients, domain.components
    anchors = domain.sample.iloc[:: 1 + len(domain.sample) // 10_000]
    places = {column.name: at for at, column in enumerate(model.factors)}
    links = ([places[n] for n in link if n in places] for link in (*model.linked_names, components))
    groups = [[model.factors[at] for at in group] for group in linked_sets(len(places), links)]
    return integrated(features, [_group_rule(group, components) for group in groups], anchors)


def integrated(features: Features, rules: list[Rule], anchors: pd.DataFrame) -> Floats:
    """Over the product of the rules. Each feature is a product of one function for each of them."""
    if not rules:
        return features(anchors.iloc[:1])
    tables = axis_tables(features, [points for points, _ in rules], anchors)
    if tables is None:
        rules = [functools.reduce(crossed, rules)]
        tables = [features(rules[0][0])]
    weighted = zip(tables, rules, strict=True)
    factor = product_factor([table * np.sqrt(weights)[:, None] for table, (_, weights) in weighted])
    return np.asarray(factor * np.sqrt(len(factor)))
