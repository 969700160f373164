"""The average of f(x) f(x)ᵀ over a region, by quadrature on each of its parts."""

import functools
import math
from collections.abc import Callable

import numpy as np
import pandas as pd
import scipy  # its submodules load on first use

from designlab.checks import Counts, Floats
from designlab.models.box import MOST_POINTS, Rule, crossed, integrated, nodes_for, simplex_rule
from designlab.models.region.facets import Facets
from designlab.models.region.pieces import MOST_PIECES, disjoint, pieces
from designlab.models.region.region import Region
from designlab.models.region.scatter import Probe, lattice, uniform

_SAMPLE_SIZE = 2**15
_MOST_CORNERS = 2000


def _polytope_rule(facets: Facets, n_nodes: int) -> tuple[Floats, Floats] | None:
    """Stroud's rule on each simplex of Delaunay's triangulation. The weights measure volume."""
    if (corners := facets.corners) is None:
        return None
    (centre, edges), size = facets.enclosure, corners.shape[1]
    if size == 0:
        return centre[None], np.ones(1)
    simplices = corners[None]
    if len(corners) > size + 1:
        if len(corners) ** (size / 2) > _MOST_CORNERS**2:
            return None
        simplices = corners[scipy.spatial.Delaunay(corners, qhull_options="QJ").simplices]
    volumes = abs(np.linalg.det(simplices[:, 1:] - simplices[:, :1]))
    simplices, volumes = simplices[volumes > 1e-12], volumes[volumes > 1e-12]
    if len(simplices) * n_nodes**size > MOST_POINTS:
        return None
    shares, weights = simplex_rule(list(map(str, range(size + 1))), n_nodes)
    points = (shares.to_numpy() @ simplices).reshape(-1, size)
    unit_edges = edges / np.where(facets.high > facets.low, facets.high - facets.low, 1)
    scale = np.linalg.svd(unit_edges, compute_uv=False).prod()
    return centre + points @ edges, np.outer(scale * volumes, weights).ravel()


def part_rule(
    region: Region, axes: list[int], n_nodes: int, inside: Floats
) -> tuple[Floats, Floats] | None:
    """Points and weights on some axes, the others being as at `inside`; if there is a rule."""
    listed = [at for at in axes if region.axes[at].count <= MOST_POINTS]
    if listed == axes:
        every = lattice(region, axes, inside, MOST_POINTS)
        return None if every is None else (every, np.full(len(every), 1 / len(every)))
    clauses = [clause for clause in region.clauses if set(clause.axes) & set(axes)]
    choices = [clause.options for clause in clauses if clause.options is not None]
    count = math.prod([*(region.axes[at].count for at in listed), *map(len, choices)])
    if len(choices) < len(clauses) or count > MOST_PIECES:
        return None
    slices = disjoint(
        [each.on(axes) for _, each in pieces(region, region.box, choices, listed, inside)]
    )
    if not slices:
        return None
    # A slice of a lower dimension has no volume.
    most = max(len(each.enclosure[1]) for each in slices)
    rules = [_polytope_rule(each, n_nodes) for each in slices if len(each.enclosure[1]) == most]
    known = [rule for rule in rules if rule is not None]
    if len(known) < len(rules) or sum(len(rule[1]) for rule in known) > MOST_POINTS:
        return None
    nodes, weights = map(np.concatenate, zip(*known, strict=True))
    points = np.tile(inside, (len(nodes), 1))
    points[:, axes] = nodes
    return points, weights / weights.sum()


def _on(axes: list[int], points: Floats, weights: Floats) -> Rule:
    return pd.DataFrame(points[:, axes], columns=axes), weights


def _rules(
    groups: list[list[int]], region: Region, inside: Floats, powers: Counts | None
) -> tuple[list[Rule], bool]:
    spread = functools.cache(lambda: uniform(region, _SAMPLE_SIZE))

    rules, is_sampled = [], False
    for group in groups:
        parts = [part for part in region.parts if part[0] in group]
        n_nodes = nodes_for(
            len(set(group) & set(region.sliding)) - (0 in group and bool(region.components))
        )
        if powers is not None:
            n_nodes = int(powers[:, np.intersect1d(group, region.sliding)].sum(axis=1).max()) + 1
        found = [part_rule(region, part, n_nodes, inside) for part in parts]
        known = [_on(part, *rule) for rule, part in zip(found, parts, strict=True) if rule]
        if len(known) == len(parts) and math.prod(len(rule[1]) for rule in known) <= MOST_POINTS:
            rules.append(functools.reduce(crossed, known))
        else:
            rules.append(_on(group, spread(), np.full(len(spread()), 1 / len(spread()))))
            is_sampled = True
    return rules, is_sampled


def moment_rows(
    features: Callable[[Floats], Floats],
    groups: list[list[int]],
    region: Region,
    anchors: Floats,
    powers: Counts | None,
) -> tuple[Floats, bool]:
    """Rows whose mean outer product is the moment matrix, and whether a sample had to give it.

    Each feature is a product of one function for each of the `groups` of axes. With the `powers` of
    a polynomial, the quadrature is exact.
    """
    rules, is_sampled = _rules(groups, region, anchors[0], powers)
    rows = integrated(lambda points: features(points.to_numpy()), rules, pd.DataFrame(anchors))
    return rows, is_sampled


def region_rule(region: Region, probe: Probe) -> tuple[pd.DataFrame, Floats, bool]:
    """Settings and weights for features in which all the axes meet, and whether they are drawn."""
    if probe.is_whole:
        return region.frame(probe.points), np.full(len(probe.points), 1 / len(probe.points)), False
    axes = list(range(len(region.axes)))
    ((points, weights),), is_sampled = _rules([axes], region, probe.points[0], None)
    return region.frame(points[axes].to_numpy()), weights, is_sampled
