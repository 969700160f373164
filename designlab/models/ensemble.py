"""Every guess of every rival model on the same candidates, each of which may bring several rows.

Rows have the shape (guesses, terms, responses, runs), with zeros where a model has fewer of them.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from designlab.checks import Floats, Indices, require_finite
from designlab.errors import DesignError, naming
from designlab.linalg import RANK_TOLERANCE, triangular_factor

if TYPE_CHECKING:
    import pandas as pd

    from designlab.models.candidate_set import CandidateSet
    from designlab.models.rivals import Rival

_CHUNK_ENTRIES = 2**22
_MOST_ENTRIES = 2 * 10**10
_MOST_PER_GUESS = 10**8
Rows = Callable[[Indices, Indices], Floats]
"""From the positions of runs and of guesses."""


class Ensemble:
    """Of a plain array, which is one guess."""

    is_continuous = False
    """Whether its guesses are the nodes of a quadrature."""

    def __init__(self, candidates: CandidateSet) -> None:
        self.candidates = candidates
        self.shares = np.ones(1)
        self.widths = np.array([len(candidates.terms)])
        """The number of terms under each guess."""
        self.depth = candidates.depth

    def __len__(self) -> int:
        return len(self.shares)

    @property
    def width(self) -> int:
        return int(self.widths.max())

    @property
    def accuracies(self) -> Floats:
        """For each guess, the relative size below which a direction may be only error."""
        return np.full(1, RANK_TOLERANCE)

    @property
    def scope(self) -> str | None:
        """In words, the runs and the guesses that a proof covers."""
        return None

    def require_solvable(self) -> None:
        each = len(self.candidates) * self.depth * self.width
        if each > _MOST_PER_GUESS or each * len(self) > _MOST_ENTRIES:
            raise DesignError(
                f"candidates × rows × terms may come to {_MOST_PER_GUESS:,}, and to "
                f"{_MOST_ENTRIES:,} over all the guesses, not {each:,} and {each * len(self):,}; "
                "use fewer levels or guesses"
            )

    def on(self, candidates: CandidateSet) -> Self:
        """With the same models, on other candidates."""
        other = copy.copy(self)
        other.candidates = candidates
        return other

    def restated(self, **changes: bool) -> Ensemble:
        """With a continuous prior under another rule of quadrature."""
        return self

    def name(self, guess: int) -> str:
        return "the model"

    def terms(self, guess: int) -> list[str]:
        return self.candidates.terms

    def to_frame(self) -> pd.DataFrame:
        import pandas as pd

        return pd.DataFrame({"probability": self.shares}).rename_axis("guess")

    def take(self, indices: Indices, guesses: Indices) -> Floats:
        require_finite(rows := self.candidates.source.take(indices), "candidates", indices)
        return self.of_rows(rows)

    def of_rows(self, rows: Floats) -> Floats:
        """From each run's rows, side by side."""
        return rows.reshape(len(rows), self.depth, self.width).T[None]

    def of_runs(self, rows: Floats, settings: pd.DataFrame | None) -> Floats:
        """Of runs that need not be candidates, under every guess."""
        return self.of_rows(rows)

    def contrasts(self, given: Any, name: str) -> Floats:
        """Of the shape (guesses, contrasts, terms)."""
        return self.candidates.contrasts(given, name)[None]

    def identity(self) -> Floats:
        return np.eye(self.width) * (np.arange(self.width) < self.widths[:, None, None])

    def factor(self, rows: Rows, count: int, guesses: Indices) -> Floats:
        """For each guess, a square R for which RᵀR sums the outer products of so many runs."""
        size = self.depth * self.width
        height = max(min(count, _CHUNK_ENTRIES // size), 1)
        factors = np.zeros((len(guesses), self.width, self.width))
        for first in range(0, count, height):
            runs = np.arange(first, min(first + height, count))
            for start in range(0, len(guesses), step := _CHUNK_ENTRIES // size // height or 1):
                some = slice(start, start + step)
                block = rows(runs, guesses[some]).reshape(len(factors[some]), self.width, -1)
                factors[some] = np.linalg.qr(np.concatenate([factors[some], block.mT], 1), "r")
        return factors

    @property
    def _n_given(self) -> int:
        """The candidates, without any runs that were added to them for grading."""
        own = self.candidates
        return len(own if own.public is None else getattr(own.domain, "base", own))

    def predictions(self, region: Any) -> tuple[Floats, str]:
        """Contrasts whose variances add up to the mean variance of prediction, and over what."""
        if region is None:
            count, every = self._n_given, np.arange(len(self))
            return self.factor(self.take, count, every) / np.sqrt(count), "the candidates"
        if isinstance(region, str):
            raise DesignError(f"region must be None or rows here, not {region!r}")
        is_deep = np.ndim(region) == 3
        rows = (self.candidates.features if is_deep else self.candidates.contrasts)(
            region, "region"
        )
        factor = triangular_factor(rows.reshape(-1, self.width)) / np.sqrt(len(rows))
        return factor[None], "the given rows"


class Models(Ensemble):
    """Of a `Candidates`."""

    def __init__(self, candidates: CandidateSet, rivals: Sequence[Rival]) -> None:
        self.candidates, self.rivals = candidates, rivals
        sizes = [len(rival.shares) for rival in rivals]
        self._starts = np.cumsum([0, *sizes])
        self.shares = np.concatenate([rival.shares for rival in rivals])
        self.widths = np.repeat([len(rival.model.terms) for rival in rivals], sizes)
        self.depth = max(rival.candidates.depth for rival in rivals)
        self.is_continuous = any(rival.guesses and rival.guesses._continuum for rival in rivals)

    def restated(self, **changes: bool) -> Ensemble:
        if not self.is_continuous:
            return self
        return Models(self.candidates, [rival.restated(**changes) for rival in self.rivals])

    def __str__(self) -> str:
        """The guesses that a proof is for."""
        if len(self.rivals) == 1:
            return repr(self.rivals[0].guesses)
        rules = [f"; {each.label} at {each.guesses!r}" for each in self.rivals if each.guesses]
        return f"{len(self.rivals)} rival models{''.join(rules)}"

    @property
    def accuracies(self) -> Floats:
        return np.repeat([rival.accuracy for rival in self.rivals], np.diff(self._starts))

    @property
    def scope(self) -> str:
        public = self.candidates.described()
        return f"{self.candidates.scope}, for {self}" if public._is_uncertain else public.scope

    def _owner(self, guess: int) -> tuple[Rival, int]:
        at = int(np.searchsorted(self._starts, guess, "right")) - 1
        return self.rivals[at], guess - self._starts[at]

    def _owners(self, guesses: Indices) -> Iterator[tuple[Rival, int, Any]]:
        """Each rival, its first guess, and which of these guesses are its own."""
        for rival, start in zip(self.rivals, self._starts, strict=False):
            yield rival, start, (start <= guesses) & (guesses < start + len(rival.shares))

    def name(self, guess: int) -> str:
        rival, own = self._owner(guess)
        return rival.name(own)

    def terms(self, guess: int) -> list[str]:
        return self._owner(guess)[0].model.terms

    def to_frame(self) -> pd.DataFrame:
        import pandas as pd

        frames = [rival.to_frame() for rival in self.rivals]
        frame = pd.concat(frames, ignore_index=len(frames) > 1)
        if len(frames) > 1:
            numbers = [rival.number for rival in self.rivals]
            frame.insert(0, "model", np.repeat(numbers, np.diff(self._starts)))
        return frame.assign(probability=self.shares).rename_axis("guess")

    def at(
        self,
        table: pd.DataFrame,
        guesses: Indices,
        indices: Indices | None = None,
        is_weighed: bool = True,
    ) -> Floats:
        """`indices` are the runs' positions, if they are candidates."""
        rows = np.zeros((len(guesses), self.width, self.depth, len(table)))
        for rival, start, is_own in self._owners(guesses):
            if not (is_own.any() and len(table)):
                continue
            listed = rival.model.variance
            is_listed = isinstance(listed, np.ndarray) and indices is not None
            variances = np.asarray(listed)[indices] if is_listed else None
            own = rival.rows(table, guesses[is_own] - start, variances, is_weighed)
            if own.shape == rows.shape and is_own.all():
                return own
            rows[is_own, : own.shape[1], : own.shape[2]] = own
        return rows

    def take(self, indices: Indices, guesses: Indices) -> Floats:
        return self.at(self.candidates.domain.at(indices), guesses, indices)

    def of_runs(self, rows: Floats, settings: pd.DataFrame | None) -> Floats:
        if settings is not None:
            return self.of_settings(settings, np.arange(len(self)))
        if len(self) > 1:
            raise DesignError(
                "a run's features differ from guess to guess, so give the runs by their settings"
            )
        return self.of_rows(rows)

    def of_settings(self, done: pd.DataFrame, guesses: Indices) -> Floats:
        """A response whose cell is empty brings nothing."""
        rows = self.at(done, guesses)
        for rival, _, is_own in self._owners(guesses):
            if (count := len(rival.model.responses)) and hasattr(rival.model, "measured"):
                own = rows[is_own, :, :count]
                rows[is_own, :, :count] = np.einsum(
                    "nab,stbn->stan", rival.model.measured(done), own
                )
        return rows

    def contrasts(self, given: Any, name: str) -> Floats:
        parts = []
        for rival in self.rivals:
            with naming(rival.label):
                own = rival.contrasts(given, name)
            parts.append(np.pad(own, [(0, 0), (0, 0), (0, self.width - own.shape[2])]))
        return np.concatenate(parts)

    def predictions(self, region: Any) -> tuple[Floats, str]:
        from designlab.models.box import box_rule
        from designlab.models.region.moments import region_rule
        from designlab.models.region.scatter import Probe
        from designlab.tables.columns import as_table

        over = self.candidates.over_region
        if region is None and over is not None:
            table, weights, is_sampled = region_rule(over.region, Probe(over.probe, over.is_whole))
            words = "the region" + ", estimated from a sample of it" * is_sampled
        elif isinstance(region, str) and region == "box":
            table, weights = box_rule(self.candidates.model.columns, self.candidates.domain)
            words = "the box of the factors"
        elif hasattr(region, "columns"):
            table, words = as_table(region), "the given rows"
            if table.empty:
                raise DesignError("region must not be empty")
            weights = np.full(len(table), 1 / len(table))
        elif region is None or len(self) == 1:
            return super().predictions(region)
        else:
            raise DesignError('region must be None, "box" or a frame of settings')

        def rows(runs: Indices, guesses: Indices) -> Floats:
            own = self.at(table.iloc[runs], guesses, is_weighed=region is None)
            return np.asarray(own * np.sqrt(weights[runs]))

        return self.factor(rows, len(table), np.arange(len(self))), words
