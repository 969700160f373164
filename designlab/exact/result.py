"""Designs in whole runs, and how they print."""

import html
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Literal

import numpy as np

from designlab.bias.delta import DeltaDesign
from designlab.candidates import Candidates
from designlab.checks import Indices
from designlab.exact.layout import BLOCK, COUNT, ROW, Counts
from designlab.exact.search import Stop
from designlab.solution import Design, percent_down

if TYPE_CHECKING:
    import pandas as pd

Status = Literal["optimal", "feasible"]

_ROWS_SHOWN = 60
_REASONS: dict[Stop, str] = {
    "tolerance": "it reached the efficiency asked for",
    "restarts": "the restarts were used up",
    "time_limit": "time ran out",
    "interrupted": "it was interrupted",
}


@dataclass(frozen=True, eq=False, repr=False)
class WholeRuns(ABC):
    """Whole numbers of runs on the candidates."""

    _slots: Counts = field(repr=False)
    n_candidates: int
    candidates: Candidates | None
    efficiency: float
    """A proven lower bound, whatever the status."""
    status: Status
    stopped: Stop

    @cached_property
    def support(self) -> Indices:
        """Positions of the candidates that are run, in increasing order."""
        return np.unique(self._slots[:, ROW]).astype(np.intp)

    @cached_property
    def support_counts(self) -> Counts:
        counts = np.zeros(len(self.support), np.int64)
        np.add.at(counts, np.searchsorted(self.support, self._slots[:, ROW]), self._slots[:, COUNT])
        return counts

    @cached_property
    def counts(self) -> Counts:
        """The new runs of each candidate. Built on first use, as it may be very long."""
        counts = np.zeros(self.n_candidates, np.int64)
        counts[self.support] = self.support_counts
        return counts

    @property
    def n_runs(self) -> int:
        return int(self._slots[:, COUNT].sum())

    @property
    def runs(self) -> Indices:
        """The candidate of each run, block by block. The order is not randomised."""
        return np.repeat(self._slots[:, ROW], self._slots[:, COUNT]).astype(np.intp)

    def to_frame(self) -> "pd.DataFrame":
        """One row for each distinct run, indexed by its position among the candidates."""
        import pandas as pd

        rows = self._slots[:, ROW]
        if self.candidates is None:
            frame = pd.DataFrame(index=rows)
        else:
            frame = self.candidates.settings(rows).copy()
        frame.index = pd.Index(rows, name="candidate")
        frame.insert(frame.shape[1], "count", self._slots[:, COUNT], allow_duplicates=True)
        return frame

    @abstractmethod
    def _headline(self) -> str: ...

    def __str__(self) -> str:
        return f"{self._headline()}\n{self.to_frame().to_string(max_rows=_ROWS_SHOWN)}"

    def _repr_html_(self) -> str:
        table = self.to_frame().to_html(max_rows=_ROWS_SHOWN)
        return f"<pre>{html.escape(self._headline())}</pre>{table}"


@dataclass(frozen=True, eq=False, repr=False)
class ExactDesign(WholeRuns):
    """A design in whole runs, graded against the relaxation under the same restrictions.

    The status is "optimal" only if the efficiency is at least 1 - tol. A "feasible" design may well
    be the best there is: whole runs seldom match the relaxation.
    """

    criterion: str
    value: float
    """The criterion per run, over new and existing runs together."""
    bound: float
    """No design under the same restrictions has a better value, on the same per-run scale."""
    restarts: int
    """The restarts that were completed."""
    relaxation: Design
    rank: int
    cost: float | None
    _is_blocked: bool
    _conventional: float | None
    repeatable: bool = True
    """Whether the same seed and `restarts`, with no time limit, give this design again."""

    @property
    def blocks(self) -> Indices | None:
        """The block of each of `runs`, counting from 0, or None without blocks."""
        if not self._is_blocked:
            return None
        return np.repeat(self._slots[:, BLOCK], self._slots[:, COUNT]).astype(np.intp)

    @property
    def coding(self) -> str:
        """The coordinates that `value` refers to."""
        return self.relaxation.coding

    def to_frame(self) -> "pd.DataFrame":
        """One row for each distinct run in each block, indexed by its candidate's position."""
        frame = super().to_frame()
        if self._is_blocked:
            frame.insert(0, "block", self._slots[:, BLOCK], allow_duplicates=True)
        return frame

    def _headline(self) -> str:
        size = f"{self.n_runs:,} runs"
        if self._is_blocked:
            size += f" in {self._slots[:, BLOCK].max() + 1} blocks"
        size += f" at {len(self.support):,} of {self.n_candidates:,} candidates, rank {self.rank}"
        lines = [
            f"{self.criterion}: value {self.value:.7g}, at least "
            f"{percent_down(self.efficiency, 2)} of the best possible ({self.status})",
            size if self.cost is None else f"{size}, cost {self.cost:.10g}",
        ]
        if self._conventional is not None:
            lines.insert(1, f"D-efficiency on the conventional scale: {self._conventional:.1%}")
        if self.candidates is not None:
            lines += [f"coding: {self.coding}", f"the proof covers {self.candidates.scope}"]
        lines.append(f"the search stopped after {self.restarts} restarts: {_REASONS[self.stopped]}")
        return "\n".join(lines)

    def __repr__(self) -> str:
        return (
            f"ExactDesign({self.criterion}, n_runs={self.n_runs}, value={self.value:.7g}, "
            f"efficiency>={percent_down(self.efficiency, 2)}, status={self.status!r}, "
            f"stopped={self.stopped!r})"
        )


@dataclass(frozen=True, eq=False, repr=False)
class ExactDeltaDesign(WholeRuns):
    """Whole runs that reach a given variance of the bias. `efficiency` is `bound` over `cost`."""

    cost: float
    variance: float
    """The variance reached, which is at most the one asked for."""
    bound: float
    """No design that reaches the variance asked for, within the cap on the runs, costs less."""
    ceiling_cost: float
    """The cost of rounding up the relaxation, whether or not that fits the cap."""
    relaxation: DeltaDesign
    """The fractional design for a variance of 1, with no cap."""

    def _headline(self) -> str:
        return (
            f"cost {self.cost:.7g} for a variance of {self.variance:.7g}, at least "
            f"{percent_down(self.efficiency, 2)} efficient ({self.status})\n"
            f"{self.n_runs:,} runs at {len(self.support):,} of {self.n_candidates:,} candidates; "
            f"rounding up would cost {self.ceiling_cost:.7g}\n"
            f"the search stopped: {_REASONS[self.stopped]}"
        )

    def __repr__(self) -> str:
        return (
            f"ExactDeltaDesign(n_runs={self.n_runs}, cost={self.cost:.7g}, "
            f"variance={self.variance:.7g}, efficiency>={percent_down(self.efficiency, 2)}, "
            f"status={self.status!r})"
        )
