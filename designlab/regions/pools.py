"""The search for listed candidates, on a pool of a region's points.

It takes every criterion and restriction, and suits a region whose factors are all linked.
"""

import time
from dataclasses import replace

import numpy as np

from designlab.blocks import in_blocks
from designlab.checks import Counts, Floats
from designlab.constraints.whole_runs import WholeRunSet
from designlab.exact.refusals import none_found, require_enough
from designlab.exact.relaxation import relax
from designlab.exact.search import Outcome, Search
from designlab.exact.starts import first_trials
from designlab.exact.valuation import Valuation
from designlab.models.region.scatter import crowd, neighbours
from designlab.models.region.settling import distinct, usable
from designlab.regions.brief import Brief
from designlab.regions.worth import Runs
from designlab.results import ROW

_RANKING_TOL = 3e-3
_MOST_NEIGHBOURS = 8000


def searched_pool(
    brief: Brief,
    block_sizes: Counts | None,
    promising: Floats,
    best: Runs | None,
    rng: np.random.Generator,
    n_walks: int,
    deadline: float,
) -> tuple[list[Runs], Outcome]:
    """The best few designs on the probe, the promising points, and those at and near the best."""
    model, extra = brief.model, promising
    if not model.is_whole and best is not None:
        near = rng.permutation(neighbours(model.region, best.points, rng)[0])[:_MOST_NEIGHBOURS]
        extra = np.vstack([best.points, promising, usable(model.region, near)])
    if brief.uncapped is not brief:
        size = int(brief.given.n_runs or _MOST_NEIGHBOURS)
        extra = np.vstack([extra, crowd(model.region, promising, size)])
    extra = distinct(model.region, np.vstack([model.probe, extra]))[len(model.probe) :]
    points, rows = brief.with_probe(extra)
    allowed = WholeRunSet.within(brief.feasible(points), block_sizes)
    allowed.require_feasible()
    allowed = allowed.tightened()
    problem = brief.posed(points, rows, allowed)
    if block_sizes is not None:
        problem = in_blocks(problem, block_sizes, allowed.may_be_run())
    require_enough(problem, allowed)
    seconds = max((deadline - time.monotonic()) / 2, 0.01)
    ranking = relax(problem, allowed, _RANKING_TOL, seconds, False)[1]
    valuation = Valuation(problem, ranking)
    starts = first_trials(valuation, allowed, ranking, rng)
    if best is not None:
        own = [
            abs((points - point) / model.region.widths).max(axis=1).argmin()
            for point in best.points
        ]
        if allowed.allows(np.bincount(own, best.amounts, len(points)).astype(np.int64)):
            keys, places = np.unique(
                np.column_stack([own, best.blocks]), axis=0, return_inverse=True
            )
            starts.append(
                valuation.trial(
                    np.column_stack([keys, np.bincount(places.ravel(), best.amounts)]).astype(
                        np.int64
                    )
                )
            )
    search = Search(
        valuation,
        allowed,
        ranking,
        starts,
        ranking.ceiling * (1 - 1e-9),
        int(rng.integers(2**62)),
        lambda *_: "searching a pool of settings",
    )
    outcome = search.run(n_walks, deadline)
    if outcome.best.score == 0 and best is None:
        raise none_found(valuation, allowed, ranking)
    slots = [trial.slots for trial in outcome.elite or [outcome.best] if trial.score > 0]
    found = [Runs.in_slots(points[each[:, ROW]], each) for each in slots]
    return found, replace(outcome, is_repeatable=outcome.is_repeatable and not ranking.was_hurried)
