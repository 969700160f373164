"""Slide the runs of a split plot over its ranges, and round them to settings."""

import numpy as np

from designlab.checks import Floats
from designlab.linalg import inverse_root
from designlab.models.region.settling import settled
from designlab.regions.climbing import climbed
from designlab.split_plots.ground import keys_of
from designlab.split_plots.task import Task


class Polish:
    """A plot's factor slides for all its runs at once, or not at all if a condition names it."""

    def __init__(self, task: Task) -> None:
        model, held = task.ground.model, task.ground.held
        assert model is not None
        self._task, self._model = task, model
        self.region = model.region.holding([a for a in held[-1] if a in model.region.conditioned])
        strata = list(zip(held, task.grouping.labels.T, strict=True))
        self._plots = {axis: labels for axes, labels in reversed(strata) for axis in axes}

    def _tied(self, values: Floats) -> Floats:
        values = values.copy()
        for own, axis in zip(values.T, self.region.sliding, strict=True):
            if (plots := self._plots.get(axis)) is not None:
                own[:] = (np.bincount(plots, own) / np.bincount(plots))[plots]
        return values

    def slid(self, points: Floats, is_rough: bool) -> Floats:
        task, count = self._task, len(points)
        whitener = task.problem.space.span.whitener

        def merit(rows: Floats) -> tuple[float, Floats]:
            net = task.net(rows)
            value, witness = task.objective.gradient_witness(inverse_root(net))
            pull = task.covariance.decorrelated(net[-count:]) @ witness.T @ witness @ whitener.T
            return count * value, 2 * count**0.5 * pull

        tol, n_steps = (1e-8, 30) if is_rough else (1e-13, 300)
        return climbed(self.region, self._model.rows, merit, points, tol, n_steps, tie=self._tied)

    def rounded(self, points: Floats, digits: int) -> Floats | None:
        """None if some run would then leave the region or its plot."""
        settings, inside = settled(self.region, points, digits)
        is_held = all(
            keys_of(np.column_stack([plots, settings[:, axis]]), [0, 1]).max() == plots.max()
            for axis, plots in self._plots.items()
        )
        return settings if is_held and inside.all() else None
