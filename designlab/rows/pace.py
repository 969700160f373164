"""Refuse a time limit that the passes over the candidates, which no proof can skip, would break."""

import math
import time

import numpy as np

from designlab.checks import Floats, Indices
from designlab.errors import DesignError
from designlab.linalg import Span
from designlab.rows import scan
from designlab.rows.source import RowSource
from designlab.rows.space import SURVEY_ROWS

_TIMED_ENTRIES = 2**22
_KEPT = 2**16
_OVERRUN = 1.25
# Nobody would rather have a refusal than wait this long.
_PATIENCE_SECONDS = 2.0


class _FirstRows(RowSource):
    def __init__(self, source: RowSource, n_rows: int) -> None:
        super().__init__(n_rows, source.n_columns)
        self._source = source

    def take(self, indices: Indices) -> Floats:
        return self._source.take(indices)

    def chunk(self, start: int, stop: int) -> Floats:
        return self._source.chunk(start, stop)


def _seconds_per_pass(source: RowSource, n_timed: int) -> float:
    identity = np.eye(source.n_columns)
    head, span, started = _FirstRows(source, n_timed), Span.of(identity), time.monotonic()
    if source.n_rows <= SURVEY_ROWS:
        scan.survey(head, span, identity)
    else:
        scan.top_scores(head, span, identity, _KEPT)
    return (time.monotonic() - started) * source.n_rows / n_timed


def require_time_for(passes: int, source: RowSource, time_limit: float | None) -> None:
    n_timed = _TIMED_ENTRIES // source.n_columns
    if time_limit is None or source.n_rows < 8 * n_timed or not source.has_cheap_access:
        return
    allowed = max(_OVERRUN * time_limit, _PATIENCE_SECONDS)
    # A second timing keeps a passing hitch from causing a refusal.
    for _ in range(2):
        if (needed := passes * _seconds_per_pass(source, n_timed)) <= allowed:
            return
    raise DesignError(
        f"a time_limit of {time_limit:g} s is too short for {source.n_rows:,} candidates: the "
        f"proof passes over all of them some {passes} times, which takes about {needed:,.0f} s "
        f"here. Allow {math.ceil(2 * needed):,} s, or use fewer candidates"
    )
