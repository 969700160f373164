"""Runs, their amounts and their blocks. Every design has an allocation, and any verb takes it."""

from __future__ import annotations

import functools
import inspect
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from designlab.checks import Floats, Indices
from designlab.errors import DesignError, warn
from designlab.models.candidate_set import CandidateSet
from designlab.models.candidates import Candidates
from designlab.names import sheet_column
from designlab.presented import Presented
from designlab.strata import INDIVIDUAL, WHOLE_PLOT, Grouping

if TYPE_CHECKING:
    import pandas as pd

# Published weights are rounded, so their sum may miss 1 by this much.
WEIGHT_SLACK = 0.02

Verb = TypeVar("Verb", bound=Callable[..., "Allocated"])


@dataclass(frozen=True, eq=False)
class Allocation:
    amounts: NDArray[Any]
    """Repeats of each run: positive, but not always whole."""
    positions: Indices = field(default_factory=lambda: np.zeros(0, np.intp))
    """Of the runs among `n_candidates`. Empty if they were given by their settings or rows."""
    n_candidates: int = 0
    made_on: Candidates | None = None
    blocks: Indices | None = None
    """Each run's block, counting from 0. None stands for a single block."""
    is_sized: bool = True
    """False for weights that stand for no particular number of runs."""
    rows: Floats = field(default_factory=lambda: np.zeros((0, 0)))
    """The runs' features. Like their `settings`, they are there once `under` has chosen a model."""
    settings: pd.DataFrame | None = None
    n_existing: int = 0
    """The first runs are already done."""
    origin: str = ""
    """How a table was read."""
    grouping: Grouping | None = None
    """Which runs share random effects."""

    @classmethod
    def of(cls, amounts: NDArray[Any]) -> Self:
        """From one amount for each candidate."""
        support = np.flatnonzero(amounts)
        return cls(amounts[support], support, len(amounts))

    @property
    def total(self) -> float:
        """An int if the sum is whole, but for rounding."""
        total = float(self.amounts.sum())
        return round(total) if math.isclose(total, round(total), rel_tol=1e-12) else total

    @property
    def n_blocks(self) -> int:
        return 1 if self.blocks is None else int(self.blocks.max()) + 1

    def per_candidate(self) -> NDArray[Any]:
        amounts = np.zeros(self.n_candidates, self.amounts.dtype)
        np.add.at(amounts, self.positions, self.amounts)
        return amounts

    def one_by_one(self, purpose: str) -> Self:
        """With an entry for each repeat."""
        counts = self.amounts.round().astype(np.int64)
        if not self.is_sized or not np.allclose(self.amounts, counts, 0, 1e-9):
            raise DesignError(f"{purpose} must be whole runs, not weights; use exact_design")
        each = np.repeat(np.arange(len(counts)), counts)
        return replace(
            self,
            amounts=np.ones(len(each)),
            positions=self.positions[each],
            blocks=None if self.blocks is None else self.blocks[each],
            grouping=self.grouping and self.grouping.take(each),
        )

    @property
    def plots(self) -> dict[str, Indices]:
        """Each run's plot in each stratum, by its column. Individuals are no plots."""
        if self.grouping is None or self.grouping.names == (INDIVIDUAL,):
            return {}
        return dict(zip(self.grouping.names, self.grouping.labels.T, strict=True))

    def followed_by(self, new: Grouping) -> Grouping:
        """For these runs, which are done, and then new ones."""
        if self.grouping is None and len(self.amounts):
            warn(
                "the runs already done name no plots, so each is taken as a whole plot of its own, "
                f"with every factor set anew. If they shared plots, add a column {WHOLE_PLOT}"
            )
        if self.grouping is not None and len(self.grouping.names) > len(new.names):
            warn("the subplots of the runs already done are ignored, as the new runs have none")
        return new.after(self.grouping, len(self.amounts))

    def warn_if_in_plots(self) -> None:
        """For runs that are done, where the new ones have no plots."""
        if self.plots:
            warn(
                f"the runs already done are in {self.grouping}, but the new ones are in none, so "
                "all are taken as independent. Give the new runs whole plots too, even of one run "
                "each (strata=, --whole-plots)"
            )

    def require_size(self, candidates: CandidateSet, remedy: str) -> None:
        if self.n_candidates != len(candidates):
            raise DesignError(
                f"the design is on {self.n_candidates:,} candidates, not these "
                f"{len(candidates):,}; {remedy}"
            )

    def home(self, candidates: CandidateSet) -> CandidateSet:
        """The candidates that hold these runs, if they are the given ones with the runs added."""
        own = self.made_on
        if own is None or candidates.public is None:
            return candidates
        is_extension = getattr(own._domain, "base", None) is candidates.domain
        return own._set if is_extension and own._model is candidates.model else candidates

    def require_made_on(self, candidates: CandidateSet) -> None:
        """The positions must mean the same runs here as where they were chosen."""
        remedy = "evaluate_design takes runs that are not among the candidates"
        self.require_size(candidates, remedy)
        if self.made_on is not None and candidates.public not in (None, self.made_on):
            theirs = self.made_on.settings(self.positions)
            shared = theirs.columns.intersection([factor.name for factor in candidates.factors])
            ours = candidates.described().settings(self.positions)
            if theirs[shared].to_numpy(object).tolist() != ours[shared].to_numpy(object).tolist():
                raise DesignError(
                    f"the design was made on candidates with other settings; {remedy}. To go by "
                    "position, give its weights or counts"
                )

    def under(self, candidates: CandidateSet) -> Self:
        """With rows and settings. From another model or grid, only the settings carry over."""
        model, amounts = candidates.public, self.amounts.astype(float)
        if model is not None and self.made_on is not None and self.made_on is not model:
            settings = self.made_on.settings(self.positions)
            return replace(self, amounts=amounts, rows=model.transform(settings), settings=settings)
        self.require_size(candidates, "give its runs as feature rows")
        own = None if model is None else model.settings(self.positions)
        return replace(
            self, amounts=amounts, rows=candidates.source.take(self.positions), settings=own
        )

    def _labels(self, given: pd.Index[Any] | None) -> pd.Index[Any] | None:
        """The runs' own in the caller's frame, unless those only count its rows."""
        import pandas as pd

        rows = self.positions
        if self.made_on is not None:
            domain = self.made_on._domain
            given = domain.source_index
            rows = rows if domain.source_rows is None else domain.source_rows[rows]
        if given is None or (given.name == "line" and given.dtype.kind == "i"):  # read_table's
            return None
        is_count = given.name is None and given.equals(pd.RangeIndex(self.n_candidates))
        return None if is_count else given[rows]

    def to_frame(self, amount: str, labels: pd.Index[Any] | None) -> pd.DataFrame:
        """`labels` are those of a frame of feature rows."""
        import pandas as pd

        index = pd.Index(self.positions, name="candidate")
        frame = pd.DataFrame(index=index)
        if self.made_on is not None:
            frame = self.made_on.settings(self.positions).set_axis(index)
        if (own := self._labels(labels)) is not None:
            for name, cells in own.to_frame(index=False).items():
                name = "index" if own.names == [None] else name
                if not (name in frame and frame[name].tolist() == cells.tolist()):
                    taken = [*map(str, frame.columns), amount, "candidate", "block", *self.plots]
                    frame[sheet_column(str(name), taken)] = cells.array
        frame.insert(frame.shape[1], amount, self.amounts, allow_duplicates=True)
        if self.blocks is not None:
            frame.insert(0, "block", self.blocks, allow_duplicates=True)
        for name, plots in reversed(self.plots.items()):
            frame.insert(0, name, plots, allow_duplicates=True)
        return frame


class Allocated(Presented, ABC):
    """A result that is a design."""

    _index: pd.Index[Any] | None = None
    """Of the feature rows that it was made on, if they were a frame."""

    @property
    @abstractmethod
    def _allocation(self) -> Allocation: ...


def keeping_index(verb: Verb) -> Verb:
    """For a function that makes a design on its first argument, which may be a frame."""
    first = next(iter(inspect.signature(verb).parameters))

    @functools.wraps(verb)
    def kept(*arguments: Any, **options: Any) -> Any:
        result, rows = verb(*arguments, **options), arguments[0] if arguments else options[first]
        if hasattr(rows, "iloc"):
            vars(result)["_index"] = rows.index
        return result

    return cast(Verb, kept)


def are_weights(amounts: Floats) -> bool:
    """Whether these are shares of the runs, and not numbers of them."""
    return bool((amounts % 1).any() and abs(amounts.sum() - 1) <= WEIGHT_SLACK)


def amounts_of(design: Any) -> Any:
    """The runs per candidate of any kind of result. Anything else is passed on."""
    return design._allocation.per_candidate() if isinstance(design, Allocated) else design
