"""Pieces that cover a region, on each of which a polynomial model's score can be bounded."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from designlab.checks import Floats
from designlab.models.box import MOST_POINTS
from designlab.models.region.facets import Facets
from designlab.models.region.model import RegionModel
from designlab.models.region.pieces import MOST_PIECES, pieces
from designlab.models.region.polynomial import Polynomial, coded
from designlab.models.region.region import Region
from designlab.models.region.scatter import lattice
from designlab.regions.score import FEW_AXES, MOST_ENTRIES, Joint, Score

_MOST_LEVELS = 2**14
# For the rounding in a piece's own coordinates.
_SLACK = 1 + 1e-9


def _score(region: Region, polynomial: Polynomial, facets: Facets, joint: Joint) -> Score:
    centre, edges = facets.enclosure
    is_label = polynomial.n_labels > 0
    features = polynomial.on(coded(region, is_label, centre[None])[0], 2 * edges / region.widths)
    owners = [int(np.flatnonzero(edge)[0]) for edge in edges]
    levels: list[Floats | None] = []
    for at, edge in zip(owners, edges, strict=True):
        axis = region.axes[at]
        is_listed = axis.count <= _MOST_LEVELS and not facets.matrix[:, at].any()
        levels.append((axis.spread(math.inf) - centre[at]) / edge[at] if is_listed else None)
    places = [place for place, at in enumerate(owners) if at in joint[0]]
    cells = coded(region, is_label, joint[1])[:, [owners[place] for place in places]]
    return Score(features, levels, *facets.within_enclosure, (places, cells))


def _joint(model: RegionModel, polynomial: Polynomial) -> Joint:
    """Axes that conditions link only with other listed ones, if they would make too many pieces."""
    region, some = model.region, model.probe[0]
    parts = [part for part in region.parts if part[0] in region.conditioned]
    axes = [
        at for part in parts if all(region.axes[a].count < math.inf for a in part) for at in part
    ]
    if math.prod(region.axes[at].count for at in axes) > MOST_PIECES:
        sizes = np.where(polynomial.n_labels, polynomial.n_labels, 2 * polynomial.powers.max(0) + 1)
        rest = math.prod(np.delete(sizes, axes).tolist())
        cells = lattice(region, axes, some, MOST_POINTS)
        if cells is not None and len(cells) * max(rest, len(polynomial.powers) * 3) <= MOST_ENTRIES:
            return axes, cells
    return [], some[None]


@dataclass(frozen=True)
class Cover:
    pieces: list[tuple[int, Score]]
    """With the position of each one's level on the axis that groups the runs."""

    @classmethod
    def of(
        cls, model: RegionModel, grouping: int | None, polynomial: Polynomial | None
    ) -> Self | None:
        """None unless the features are a polynomial, and the region a union of a few polytopes."""
        region = model.region
        if polynomial is None:
            return None
        joint, allowed = _joint(model, polynomial)
        clauses = [clause for clause in region.clauses if not set(clause.axes) <= set(joint)]
        choices = [clause.options for clause in clauses if clause.options is not None]
        if len(choices) < len(clauses):
            return None
        options = [option for each in choices for option in each]
        tested = {region.axis_of(n) for o in options for test in o.tests for n in test.names}
        cut = {int(at) for o in options for at in np.flatnonzero(o.rows[:, :-1].any(axis=0))}
        cut |= set(range(len(region.components))) - set(joint)
        needed = tested | {at for at in cut if polynomial.n_labels[at]}

        def count(axes: set[int]) -> float:
            others = (region.axes[at].count for at in axes - {grouping})
            return math.prod(others) * math.prod(map(len, choices))

        if count(needed) > MOST_PIECES:
            return None
        # A factor with few levels is better taken level by level than as a range.
        pins, coarse = needed, cut - set(region.sliding)
        if sum(axis.table is None for axis in region.axes) <= FEW_AXES:  # pieces are cheap
            for at in sorted(cut, key=lambda at: region.axes[at].count):
                pins = pins | {at} if count(pins | {at}) <= 4 * MOST_PIECES else pins
        elif count(needed | coarse) <= MOST_PIECES:
            pins = needed | coarse
        axes = sorted(pins if grouping is None else pins | {grouping})
        box, found = region.box, []
        if 0 in joint:  # a mixture's total is in the cells
            box = replace(box, matrix=box.matrix[:0], limits=box.limits[:0])
        shared = [at for at in axes if at in joint]
        for cell, piece in pieces(region, box, choices, axes, model.probe[0]):
            own = allowed[np.isclose(allowed[:, shared], cell[shared], 1e-12, 0).all(axis=1)]
            group = 0 if grouping is None else region.axes[grouping].position(cell[grouping], 0)
            if len(own):
                found.append((round(float(group)), _score(region, polynomial, piece, (joint, own))))
        return cls(found)

    def bounds(self, witness: Floats, floors: Floats, tol: float, effort: float) -> Floats:
        """For each group, a bound on ‖Hf(x)‖². Nothing is gained by one below its floor."""
        found, effort = floors.copy(), effort / max(len(self.pieces), 1) ** 0.8
        for group, score in self.pieces:
            found[group] = np.maximum(
                found[group], score.bound(witness, floors[group], tol, effort) * _SLACK
            )
        return found
