"""The rows of a question with several guesses or responses, as fractions, one guess at a time."""

from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np

from designlab.constraints.specification import Constraints
from designlab.errors import DesignError
from designlab.models.candidates import Candidates
from designlab.results import Design, ExactDesign
from designlab.testing.question import FeatureRows, another_question, prior_of, require_small
from designlab.testing.rational import Rationals, exact

MAX_GUESSED_ENTRIES = 10**7


class GuessedRows:
    """The models give their rows, as they do for a single guess. Nothing else is borrowed."""

    def __init__(
        self, candidates: Any, design: Design | ExactDesign, given: Constraints, is_worst: bool
    ) -> None:
        self._models, self._cache, self.constraints = None, dict[str, Any](), given
        self._existing, self.shares = given.existing, exact([1.0])
        if isinstance(candidates, Candidates):
            self._given, self._listed = candidates, _listed(candidates, design)
            self._models = candidates._set.ensemble.on(self._listed._set)
            self._models = self._models.restated(is_for_worst=True) if is_worst else self._models
            self.shares = exact(self._models.shares) / exact(self._models.shares).sum()
            shape = len(self._listed), self._models.depth, self._models.width
            self._existing = _settings_of(given.existing)
            if not candidates._domain.is_listed:
                self.constraints = _per_point(self._listed, given)
        else:
            self._array = np.asarray(candidates, dtype=float)
            self._array = self._array.reshape(len(self._array), -1, self._array.shape[-1])
            shape = self._array.shape
            if isinstance(done := given.existing, ExactDesign):
                self._existing = self._array[done.runs]
        if shape[0] != design.n_candidates:
            raise another_question(f"it has {design.n_candidates:,} candidates, not {shape[0]:,}")
        require_small(shape[0] * shape[1], shape[2], "candidates")
        if (entries := len(self.shares) * np.prod(shape)) > MAX_GUESSED_ENTRIES:
            raise DesignError(
                f"verify works in exact arithmetic, and takes at most {MAX_GUESSED_ENTRIES:,} "
                f"entries over all the guesses, not {entries:,}"
            )
        self.n_existing = 0 if self._existing is None else len(self._existing)
        self._columns = FeatureRows(np.zeros((1, shape[2])), 1)
        self._columns._terms = list(getattr(candidates, "terms", []))

    def _width(self, guess: int) -> int:
        return self._array.shape[2] if self._models is None else int(self._models.widths[guess])

    def under(self, guess: int) -> tuple[Rationals, Rationals, Rationals]:
        """The candidates' rows (candidates, rows, terms); those of the earlier runs; the prior."""
        width = self._width(guess)
        models = self._models
        one = np.array([guess])
        done = self._existing
        if self.n_existing and hasattr(done, "columns") and models is not None:
            done = models.of_settings(done, one)[0, :width].T  # type: ignore[attr-defined]
        existing = exact(np.reshape(done if self.n_existing else [], (-1, width)))
        prior = prior_of(self._columns, self.constraints.prior)[:width, :width]
        if models is None:
            return exact(self._array), existing, prior
        return exact(models.take(np.arange(len(self._listed)), one)[0, :width].T), existing, prior

    def contrasts(self, given: Any, guess: int) -> Rationals:
        if self._models is None:
            return self._columns.numbers(given)
        if "contrasts" not in self._cache:
            self._cache["contrasts"] = self._models.contrasts(given, "contrasts")
        return exact(self._cache["contrasts"][guess, :, : self._width(guess)])

    def predictions(self, region: Any, guess: int) -> tuple[Rationals, int]:
        """Rows whose variances add up to so many times the mean."""
        if self._models is None:
            targets = self._array if region is None else np.asarray(region, dtype=float)
            return exact(targets.reshape(-1, self._width(guess))), len(np.atleast_2d(targets))
        if "predictions" not in self._cache:
            asked = self._models.on(self._given._set)
            self._cache["predictions"] = asked.predictions(region)[0]
        return exact(self._cache["predictions"][guess, :, : self._width(guess)]), 1

    def spaced(self, spacing: Any) -> tuple[Rationals, Fraction]:
        """Each candidate's place, and the least distance."""
        ((name, gap),) = spacing.items()
        if self._models is None:
            raise another_question("a spacing needs a Candidates, not a plain array")
        return exact(_column(self._listed, name)), exact(gap).item()


def _column(candidates: Candidates, name: str) -> Any:
    settings = candidates.settings()
    for own in (name, *(each for each in settings if str(each).casefold() == str(name).casefold())):
        if own in settings:
            return settings[own]
    raise another_question(f"there is no factor {name!r}")


def _listed(candidates: Candidates, design: Design | ExactDesign) -> Candidates:
    """The design's own candidates, if they are the given ones followed by some more."""
    own, count = design.candidates, len(candidates)
    if own is None or len(own) <= count or not hasattr(own._domain, "base"):
        return candidates
    theirs, ours = (each.settings(np.arange(count)).astype(str) for each in (own, candidates))
    if not np.array_equal(theirs, ours):
        raise another_question("it was made on other settings")
    return own


def _settings_of(existing: Any) -> Any:
    """With a row for each run."""
    if isinstance(existing, ExactDesign) and existing.candidates is not None:
        return existing.candidates.settings(existing.runs)
    if isinstance(existing, dict):
        import pandas as pd

        return pd.DataFrame(existing)
    if hasattr(existing, "columns") and existing.index.name == "candidate" and "count" in existing:
        return existing.iloc[np.arange(len(existing)).repeat(existing["count"])]
    return existing


def _per_point(listed: Candidates, given: Constraints) -> Constraints:
    """Over a region, the groups are a factor's name, and the cost is a function of the settings."""
    cost, groups = given.cost, given.groups
    if listed._over_region.region.has_units:
        raise DesignError("verify does not cover units crossed with factors")
    if isinstance(cost, str):
        cost = np.asarray(listed.settings().eval(cost.replace("^", "**")), dtype=float)
    return replace(
        given,
        cost=cost(listed.settings()) if callable(cost) else cost,
        groups=_column(listed, groups).to_numpy() if isinstance(groups, str) else groups,
    )
