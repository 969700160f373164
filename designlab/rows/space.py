"""The candidates in whitened coordinates, with a memory of the last scan."""

import copy
import functools
import time
from typing import Self

import numpy as np

from designlab.checks import Floats, Indices, require_finite
from designlab.errors import DesignError, NotEstimableError
from designlab.linalg import EPS, FRAGILE, Information, Span, independent_rows, squared_norms
from designlab.precise import Split
from designlab.rows import scan
from designlab.rows.shortlist import Shortlist, Survey, frozen
from designlab.rows.source import RowSource, SelectedRows

# A sample stands for the whole set only if it is clearly of full rank, and no row dwarfs it.
_SAMPLE_CONDITION_LIMIT = 1e9
_SAMPLE_LEVERAGE_LIMIT = 1e8
_MAX_SCALE = 1e140
# Up to this many rows, a scan's scores are kept, at four bytes each.
SURVEY_ROWS = 2**24
# Below this share of one rounding, a relation is exact.
_EXACT = 1e-4


def rank_doubt(
    span: Span, rows: Floats, names: list[str], subject: str, leeway: float = 2.0
) -> str | None:
    """A warning if the span is smaller than that of these rows, by more than `leeway` roundings."""
    if span.relations is None:
        return None
    if leeway == np.inf and not span.is_whole and span.condition <= FRAGILE:
        return None
    leeway = _EXACT if span.needs_exactness(rows).all() else leeway
    if (column := span.doubted_column(rows, leeway=leeway)) is None:
        return None
    return (
        f"{subject} were taken to have rank {span.rank}, with {span.relation(column, names)}. "
        "That is not exact, but too close to tell from rounding, and the result "
        "holds only if it is meant exactly. If so, drop a column, or merge the rows that nearly "
        "coincide; if not, centre and rescale the data"
    )


class Space:
    """Checked candidate rows on their span.

    `known` rows, such as earlier runs, widen the span. A `guess` of rows and weights aims the
    first scan, which also checks the input.
    """

    def __init__(
        self,
        source: RowSource,
        names: list[str],
        known: Floats | None = None,
        guess: tuple[Indices, Floats] | None = None,
    ) -> None:
        self._guess = guess
        self.source = source
        self.names = names
        self.n_rows = source.n_rows
        self.scans = 0
        self.doubt: str | None = None
        """A warning, if more than rounding explains was taken for rounding."""
        self.slip = 0.0
        """The share by which a variance may move, if rounding was left out of its contrast."""
        self._outer_condition = 1.0
        self.scan_seconds = 0.0
        self._survey: Survey | None = None
        self._covered: tuple[Floats, Floats] | None = None
        self._shortlist_size = min(max(self.n_rows // 128, 3072, 2 * source.n_columns**2), 65536)
        self._known = np.empty((0, source.n_columns)) if known is None else known
        self._sample = self._draw_sample()
        sample = source.take(self._sample)
        require_finite(sample, "candidates", self._sample)
        rows = np.concatenate([sample, self._known]) if len(self._known) else sample
        self.span = Span.of(rows)
        self._sample_spans = True
        if len(sample) == self.n_rows:
            self._require_information()
            self.doubt = rank_doubt(self.span, rows, names, "the candidates")
            self.shortlist = Shortlist(
                self._first_witness(), self._sample, self.span.whiten(sample), -np.inf
            )
        elif not self._sample_is_representative():
            self._sample_spans = False
            factor = np.concatenate([scan.checked_factor(source), self._known])
            self.span = Span.of(factor, self.n_rows)
            self._require_information()
            if self.rank < source.n_columns:
                self.span = self.span.refitted(np.vstack([source.take(self.spanning), self._known]))
                rows = np.concatenate([scan.strays(source, self.span), self._known])
                self.doubt = rank_doubt(self.span, rows, names, "the candidates")
            self._rescan(self._first_witness())

    def in_coordinates(self, span: Span) -> Self:
        """The same candidates, whitened by another span."""
        other = copy.copy(self)
        other.span, other.doubt, other._survey, other._covered = span, None, None, None
        other.slip, other._outer_condition = 0.0, self.span.condition
        del other.shortlist
        return other

    @functools.cached_property
    def shortlist(self) -> Shortlist:
        """Before any scan: the sample, which says nothing of the other rows."""
        rows = self.span.whiten(self.source.take(self._sample))
        floor = -np.inf if len(rows) == self.n_rows else np.inf
        return Shortlist(np.eye(self.rank), self._sample, rows, floor)

    def _first_witness(self) -> Floats:
        identity = np.eye(self.rank)
        if self._guess is None:
            return identity
        indices, weights = self._guess
        rows = self.source.take(indices)
        require_finite(rows, "candidates", indices)
        whitened = self.span.whiten(rows)
        weighted = whitened * np.sqrt(weights[:, None])
        matrix = Information.of(weighted, self.span.noise)
        # A design that is far from optimal on its own rows is a worse guide than the uniform one.
        if matrix.basis is None and squared_norms(whitened @ matrix.root).max() < 1.1 * self.rank:
            return matrix.root.T
        return identity

    def _draw_sample(self) -> Indices:
        size = max(1024, 40 * self.source.n_columns)
        if self.n_rows <= 2 * size:
            return np.arange(self.n_rows)
        return self.source.sample(size)

    def _sample_is_representative(self) -> bool:
        if self.rank < self.source.n_columns or self.span.condition > _SAMPLE_CONDITION_LIMIT:
            return False
        if not self._has_representable_squares():
            return False
        # Earlier runs may hide from the sample a direction that only a few candidates hold.
        if len(self._known) and Span.of(self.source.take(self._sample)).rank < self.rank:
            return False
        self._rescan(self._first_witness())
        rows = self.shortlist.rows
        return bool(max(rows.max(), -rows.min()) < np.sqrt(_SAMPLE_LEVERAGE_LIMIT))

    def _require_information(self) -> None:
        if self.rank == 0:
            raise NotEstimableError("every candidate row is zero, so nothing can be estimated")
        if not self._has_representable_squares():
            column = int(np.abs(np.log(self.span.scale)).argmax())
            raise DesignError(
                f"{self.names[column]} is of size {self.span.scale[column]:.0e}, and variances "
                f"would overflow; rescale it to between {1 / _MAX_SCALE:g} and {_MAX_SCALE:g}"
            )

    def _has_representable_squares(self) -> bool:
        return self.span.extreme_scale <= _MAX_SCALE

    @property
    def rank(self) -> int:
        return self.span.rank

    @functools.cached_property
    def spanning(self) -> Indices:
        """A few candidates that span all of them."""
        if not self._sample_spans:
            return scan.spanning_rows(self.source, self.span)
        return self._sample[independent_rows(self.take(self._sample))]

    @functools.cached_property
    def _spread(self) -> Indices:
        return self.source.sample(min(self._shortlist_size // 2, self.n_rows))

    def take(self, indices: Indices) -> Floats:
        if len(self._sample) == self.n_rows:
            return self.shortlist.rows.take(indices, axis=0)
        return self.span.whiten(self.source.take(indices))

    def scores(self, witness: Floats) -> Floats:
        """‖Hb‖² for every row."""
        if len(self._sample) == self.n_rows:
            return squared_norms(self.shortlist.rows.dot(witness.T))
        self.scans += 1
        return scan.all_scores(self.source, self.span, witness)

    def _rescan(self, witness: Floats) -> None:
        """Score every row, and keep the best as the new shortlist."""
        started, witness = time.monotonic(), witness.copy()
        if self.n_rows <= SURVEY_ROWS and self.source.has_cheap_access:
            rough, champion, peak = scan.survey(self.source, self.span, witness)
            self._survey = Survey(witness, rough)
            indices, floor = self._survey.best(self._shortlist_size)
            # In single precision very many rows may tie with the best.
            if floor > peak:
                tied = squared_norms(self.take(indices) @ witness.T).max()
                if peak > tied * (1 + self.span.rounding_error):
                    indices = np.append(indices, champion)
        else:
            indices, scores = scan.top_scores(self.source, self.span, witness, self._shortlist_size)
            floor = float(scores.min())
        # A spread of other rows shows solvers the regions that this witness overlooks.
        indices = scan.union(indices, self._spread)
        with np.errstate(over="ignore", invalid="ignore"):
            rows = self.take(indices)
        self.shortlist = Shortlist(
            witness, indices, rows, floor if len(indices) < self.n_rows else -np.inf
        )
        self.scans += 1
        self.scan_seconds = time.monotonic() - started

    def _rescan_suspects(self, witness: Floats, floor: float) -> bool:
        """Rescore only the rows that the last scan cannot hold below `floor`, if they are few."""
        suspects = None if self._survey is None else self._survey.suspects(witness, floor)
        if suspects is None:
            return False
        indices, scores = scan.top_scores(
            SelectedRows(self.source, suspects), self.span, witness, self._shortlist_size
        )
        if len(indices) < len(suspects):
            floor = max(floor, float(scores.min()))
        indices = suspects[indices[scores >= floor]]
        best = self.shortlist.indices[
            scan.largest(self.shortlist.scores(witness), self._shortlist_size // 4)
        ]
        indices = scan.union(indices, best, self._sample)
        self.shortlist = Shortlist(witness.copy(), indices, self.take(indices), floor)
        return True

    def strongest(self, witness: Floats) -> tuple[Indices, Floats]:
        """Rows and their ‖Hb‖², certain to include the largest among all candidates."""
        if self.shortlist.floor == -np.inf:
            return self.shortlist.indices, self.shortlist.scores(witness)
        if self._covered is not None and np.array_equal(self._covered[0], witness):
            return self.shortlist.indices, self._covered[1]
        scores = self.shortlist.scores(witness)
        if not self.shortlist.bound_outside(witness) <= scores.max():
            if not self._rescan_suspects(witness, 0.98 * float(scores.max())):
                self._rescan(witness)
            scores = self.shortlist.scores(witness)
        self._covered = frozen(witness.copy()), frozen(scores)
        return self.shortlist.indices, scores

    @property
    def inexactness(self) -> str:
        """To add to a refusal that quotes a relation among the columns."""
        hint = ". It holds only to 13 digits or so: if it is not meant, centre the data"
        return hint if self.doubt else ""

    def whiten_estimable(self, contrasts: Floats, name: str) -> Floats:
        """Whitened contrasts, or a refusal that says why one of them cannot be estimated."""
        self.require_estimable(contrasts, name)
        return self.span.whiten(contrasts)

    def require_estimable(
        self, contrasts: Floats | Split, name: str, sizes: Floats | None = None
    ) -> None:
        """`sizes` are those of the numbers that the contrasts are differences of."""
        if self.rank < self.source.n_columns:
            broken = np.argwhere(self.span.outside(Split.of(contrasts).head, sizes))
            if len(broken):
                row, column = broken[0]
                label = name if len(contrasts) == 1 else f"{name} (row {row})"
                raise NotEstimableError(
                    f"{label} cannot be estimated: on every usable candidate, "
                    f"{self.span.relation(column, self.names)}, so these effects cannot be told "
                    "apart. More runs cannot help; add candidates that break this relation"
                    f"{self.inexactness}"
                )
            if (column := self.span.doubted_column(contrasts, sizes, _EXACT)) is None:
                return
            condition = max(self.span.condition, self._outer_condition)
            self.slip = 8 * EPS * min(condition, FRAGILE)
            if condition > FRAGILE or self.span.doubted_column(contrasts, sizes) is not None:
                self.doubt = self.doubt or (
                    f"{name} can be estimated only if a small part of it is taken for rounding: "
                    f"the runs have {self.span.relation(column, self.names)}, and it does not "
                    "quite. The result leaves that part out. Give the numbers to full precision, "
                    "centre them, or allow runs that break this relation"
                )
