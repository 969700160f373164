"""The candidates in whitened coordinates, with a memory of the last scan."""

import functools
import time
from dataclasses import dataclass

import numpy as np

from designlab.checks import Floats, Indices, require_finite
from designlab.errors import NotEstimableError
from designlab.linalg import Span, independent_rows, squared_norms
from designlab.rows import scan
from designlab.rows.source import RowSource

# A sample stands for the whole set only if it is clearly of full rank, and no row dwarfs it.
_SAMPLE_CONDITION_LIMIT = 1e9
_SAMPLE_LEVERAGE_LIMIT = 1e8


@dataclass(frozen=True)
class Pool:
    """Rows kept at hand. Under `witness`, no other row scored above `floor`."""

    witness: Floats
    indices: Indices
    rows: Floats
    floor: float

    def scores(self, witness: Floats) -> Floats:
        product = witness @ self.rows.T
        scores: Floats = np.einsum("ij,ij->j", product, product)
        return scores

    def bound_outside(self, witness: Floats) -> float:
        """A bound on ‖Hb‖² outside the pool, from ‖Hb‖ <= ‖H H₀⁻¹‖ ‖H₀b‖."""
        if self.floor == -np.inf or np.array_equal(witness, self.witness):
            return self.floor
        if self.witness.shape[0] < self.witness.shape[1] or np.linalg.cond(self.witness) > 1e6:
            return np.inf
        change = np.linalg.solve(self.witness.T, witness.T)
        return self.floor * float(np.linalg.norm(change, 2)) ** 2 * (1 + 1e-6)


class Space:
    """Checked candidate rows on their span. `known` rows, such as earlier runs, widen the span."""

    def __init__(self, source: RowSource, names: list[str], known: Floats | None = None) -> None:
        self.source = source
        self.names = names
        self.n_rows = source.n_rows
        self.scans = 0
        self.scan_seconds = 0.0
        self._pool_size = min(max(self.n_rows // 64, 4096, 2 * source.n_columns**2), 65536)
        self._known = np.empty((0, source.n_columns)) if known is None else known
        self._sample = self._draw_sample()
        sample = source.take(self._sample)
        require_finite(sample, "candidates", self._sample)
        self.span = Span.of(np.concatenate([sample, self._known]))
        self._sample_spans = True
        if len(sample) == self.n_rows:
            self._require_information()
            self.pool = Pool(np.eye(self.rank), self._sample, self.span.whiten(sample), -np.inf)
        elif not self._sample_is_representative():
            self._sample_spans = False
            factor = np.concatenate([scan.checked_factor(source), self._known])
            self.span = Span.of(factor, self.n_rows)
            self._require_information()
            self.rescan(np.eye(self.rank))

    def _draw_sample(self) -> Indices:
        size = max(1024, 40 * self.source.n_columns)
        if self.n_rows <= 2 * size:
            return np.arange(self.n_rows)
        return self.source.sample(size)

    def _sample_is_representative(self) -> bool:
        if self.rank < self.source.n_columns or self.span.condition > _SAMPLE_CONDITION_LIMIT:
            return False
        # Earlier runs may hide from the sample a direction that only a few candidates hold.
        if len(self._known) and Span.of(self.source.take(self._sample)).rank < self.rank:
            return False
        self.rescan(np.eye(self.rank))
        return bool(np.abs(self.pool.rows).max() < np.sqrt(_SAMPLE_LEVERAGE_LIMIT))

    def _require_information(self) -> None:
        if self.rank == 0:
            raise NotEstimableError("every candidate row is zero, so nothing can be estimated")

    @property
    def rank(self) -> int:
        return self.span.rank

    @functools.cached_property
    def spanning(self) -> Indices:
        """A few candidates that span all of them."""
        if not self._sample_spans:
            return scan.spanning_rows(self.source, self.span)
        return self._sample[independent_rows(self.take(self._sample))]

    def take(self, indices: Indices) -> Floats:
        if len(self._sample) == self.n_rows:
            return self.pool.rows[indices]
        return self.span.whiten(self.source.take(indices))

    def scores(self, witness: Floats) -> Floats:
        """‖Hb‖² for every row."""
        if len(self._sample) == self.n_rows:
            return squared_norms(self.pool.rows @ witness.T)
        self.scans += 1
        return scan.all_scores(self.source, self.span, witness)

    def rescan(self, witness: Floats) -> None:
        """Score every row, and keep the best as the new pool."""
        started = time.monotonic()
        indices, scores = scan.top_scores(self.source, self.span, witness, self._pool_size)
        floor = float(scores.min()) if len(indices) < self.n_rows else -np.inf
        # The sample shows solvers the regions that this witness overlooks.
        indices = np.union1d(indices, self._sample)
        with np.errstate(over="ignore", invalid="ignore"):
            self.pool = Pool(witness, indices, self.take(indices), floor)
        self.scans += 1
        self.scan_seconds = time.monotonic() - started

    def strongest(self, witness: Floats) -> tuple[Indices, Floats]:
        """Rows and their ‖Hb‖², certain to include the largest among all candidates."""
        scores = self.pool.scores(witness)
        if not self.pool.bound_outside(witness) <= scores.max():
            self.rescan(witness)
            scores = self.pool.scores(witness)
        return self.pool.indices, scores

    def whiten_estimable(self, contrasts: Floats, name: str) -> Floats:
        """Whitened contrasts, or a refusal that says why one of them cannot be estimated."""
        if self.rank < self.source.n_columns:
            broken = np.argwhere(self.span.outside(contrasts))
            if len(broken):
                row, column = broken[0]
                label = name if len(contrasts) == 1 else f"{name} (row {row})"
                raise NotEstimableError(
                    f"{label} cannot be estimated: on every usable candidate, "
                    f"{self.span.relation(column, self.names)}, so these effects cannot be told "
                    "apart. More runs cannot help; add candidates that break this relation"
                )
        return self.span.whiten(contrasts)
