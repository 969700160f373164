"""Runs that are asked for by name: centre points, and replicates."""

import numpy as np

from designlab.checks import Counts, Floats
from designlab.errors import DesignError
from designlab.models.region.model import RegionModel
from designlab.models.region.moments import part_rule
from designlab.models.region.settling import DIGITS, settled
from designlab.regions.worth import Runs


def dealt(count: int, room: Counts) -> Counts:
    """So many runs, shared among the blocks in proportion to their room."""
    shares = np.zeros(len(room), np.int64)
    for _ in range(count):
        shares[np.argmax(room / (2 * shares + 1) * (shares < room))] += 1
    return shares


def centres(model: RegionModel, count: int) -> Floats:
    """The middle of each range, or the centroid where conditions cut it. Labels take turns."""
    region = model.region
    if model.given._domain.source_rows is not None:
        raise DesignError(
            "the rows of a table have no centre that could be run; leave out center_points"
        )
    numbers = [at for at, axis in enumerate(region.axes) if axis.table is None]
    if not numbers:
        raise DesignError("center_points needs a factor that is a number, and these are all labels")
    middle = (region.low + region.high) / 2
    labels = np.setdiff1d(np.arange(len(middle)), numbers)
    points = np.tile(middle, (count, 1))
    points[:, labels] = np.arange(count)[:, None] % [region.axes[at].count for at in labels]
    if region.components or not region.contains(points).all():
        for part in (part for part in region.parts if part[0] in region.conditioned):
            own = np.intersect1d(part, numbers).astype(np.intp)
            rule = part_rule(region, part, 2, model.probe[0]) or (model.uniform, None)
            points[:, own] = np.average(rule[0], 0, rule[1])[own]
    rounded, inside = settled(region, points, DIGITS)
    # Two levels stand for the ends of a range, and a centre point is run between them.
    ends = [at for at in numbers if region.axes[at].count == 2 and region.axes[at].step is None]
    rounded[:, ends] = points[:, ends].round(12)
    if not (inside & region.contains(rounded)).all():
        raise DesignError(
            "the middle of this region does not meet its conditions, so it has no centre point"
        )
    return rounded


def laid_out(n_axes: int, sizes: Counts, replicates: int) -> Runs:
    """The repeats and the block of each distinct run. A replicate shares its original's block."""
    if replicates > (sizes - 1).clip(0).sum():
        raise DesignError(
            f"{replicates} replicates leave no runs to repeat; n_runs counts the centre points and "
            "the replicates too"
        )
    doubled = dealt(replicates, (sizes - 1).clip(0))
    amounts = [
        np.bincount(np.arange(size) % max(size - extra, 1))
        for size, extra in zip(sizes, doubled, strict=True)
    ]
    blocks = np.repeat(np.arange(len(sizes)), list(map(len, amounts)))
    return Runs(np.zeros((len(blocks), n_axes)), np.concatenate(amounts).astype(float), blocks)
