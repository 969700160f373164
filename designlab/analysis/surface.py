"""The predictions of one or several fits, wherever a run is allowed, and the best of them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from designlab import ties
from designlab.checks import Floats, Indices
from designlab.errors import DesignError
from designlab.regions.summits import lowest

if TYPE_CHECKING:
    from designlab.analysis.fitting import Fit

Losses = Callable[[Floats], Floats]
"""From a row of linear predictors for each setting. NaN rules a setting out."""

_CHUNK_ENTRIES = 2**21


def _known(fit: Fit, predictor: Floats, rows: Floats) -> Floats:
    is_sure = fit._model.is_linear and not fit.aliased
    return predictor if is_sure else fit._with_errors(predictor, rows)[0]


def _from_rows(fit: Fit, rows: Floats) -> Floats:
    return _known(fit, rows @ fit._solution[: rows.shape[1]], rows)


class Surface:
    def __init__(self, fits: Sequence[Fit]) -> None:
        self.fits, self.candidates = fits, fits[0]._seen.candidates
        self.over = self.candidates.searched
        domain = self.candidates.domain
        for other in (fit._seen.candidates.domain for fit in fits):
            if not (other is domain or (other.scope == domain.scope and other.matches(domain))):
                raise DesignError(
                    "the fits must be made on the same candidates, so that they allow the same "
                    f"settings; one has {domain.scope}, and another {other.scope}"
                )

    def at(self, points: Floats) -> Floats:
        """The predictors at points of the region."""
        assert self.over is not None
        columns, frame = [], None
        for fit in self.fits:
            own = fit._seen.candidates.searched
            if fit._model.is_linear and own is not None and own.region is self.over.region:
                columns.append(_from_rows(fit, own.predictions(points)))
            else:
                frame = self.over.region.frame(points) if frame is None else frame
                columns.append(_known(fit, *fit._predictor(frame)))
        return np.column_stack(columns)

    def _listed(self, start: int, stop: int) -> Floats:
        return np.column_stack(
            [
                _from_rows(fit, fit._seen.candidates.predictors.chunk(start, stop))
                if fit._model.is_linear
                else _known(fit, *fit._predictor(fit._settings(np.arange(start, stop))))
                for fit in self.fits
            ]
        )

    def _best_listed(self, losses: Losses, count: int, scale: float) -> Indices:
        kept, least = np.zeros(0, np.intp), np.zeros(0)
        size = _CHUNK_ENTRIES // max(len(fit._model.terms) for fit in self.fits)
        for start in range(0, len(self.candidates), size):
            found = losses(self._listed(start, min(start + size, len(self.candidates))))
            rivals = np.flatnonzero(found < (least[-1] if len(kept) == count else np.inf))
            kept, least = np.append(kept, start + rivals), np.append(least, found[rivals])
            order = ties.descending(-least, 1e-13, scale)[:count]
            kept, least = kept[order], least[order]
        return kept

    def settings(self, points: Floats) -> pd.DataFrame:
        assert self.over is not None
        if len(points) == 0:
            return self.over.region.frame(points)
        candidates, positions = self.over.placed(points)
        return candidates.settings(positions).set_axis(positions).rename_axis("candidate")

    def best(self, losses: Losses, count: int, scale: float) -> pd.DataFrame:
        """Listed losses tie within 1e-13 of the `scale`."""
        if self.over is None:
            kept = self._best_listed(losses, count, scale)
            return self.fits[0]._settings(kept).set_axis(kept).rename_axis("candidate")
        return self.settings(lowest(self.over, lambda points: losses(self.at(points)), count))
