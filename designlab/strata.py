"""Runs that share a random effect: in a whole plot, a subplot, a random block or an individual."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

import numpy as np

from designlab.checks import Indices, nonnegative_number, positive_integer
from designlab.errors import DesignError
from designlab.wording import counted

WHOLE_PLOT, SUBPLOT = PLOT_COLUMNS = ("whole_plot", "subplot")
INDIVIDUAL = "individual"
MAX_RATIO = 1e6

Ratios: TypeAlias = float | Sequence[float] | None


def checked_ratio(value: object) -> float:
    if (ratio := nonnegative_number(value, "variance_ratio")) > MAX_RATIO:
        raise DesignError(f"variance_ratio is limited to {MAX_RATIO:,.0f}, not {ratio:g}")
    return ratio


@dataclass(frozen=True)
class Stratum:
    """Plots of consecutive runs, each with a random effect of its own.

    sizes: the number of runs in each plot.
    factors: those that are set once for each plot. With none, the plots are random blocks.
    variance_ratio: the variance between plots, over that of a run within one.
    """

    sizes: Sequence[int]
    factors: Sequence[str] = ()
    variance_ratio: float = 1.0

    def __post_init__(self) -> None:
        given: Any = self.sizes
        if isinstance(given, str) or not np.iterable(given) or not (given := list(given)):
            raise DesignError(f"sizes must list the runs in each plot, as [4] * 10 does: {given!r}")
        names: Any = self.factors
        names = tuple(names) if np.iterable(names) and not isinstance(names, str) else (names,)
        if not all(isinstance(name, str) for name in names):
            raise DesignError(f"factors must be names, not {self.factors!r}")
        sizes = tuple(positive_integer(size, "the size of a plot") for size in given)
        vars(self).update(
            sizes=sizes, factors=names, variance_ratio=checked_ratio(self.variance_ratio)
        )


def checked_strata(given: Any) -> list[Stratum]:
    strata = list(given) if isinstance(given, list | tuple) else [given]
    if not 1 <= len(strata) <= 2 or not all(isinstance(each, Stratum) for each in strata):
        raise DesignError("strata must be a list of one Stratum or two, the outermost first")
    outer, inner = (np.cumsum(each.sizes, dtype=object) for each in (strata[0], strata[-1]))
    if outer[-1] != inner[-1]:
        raise DesignError(
            f"the whole plots hold {outer[-1]} runs and the subplots {inner[-1]}; give the size of "
            "each in runs, so that both add up alike"
        )
    if straddled := sorted(set(outer) - set(inner)):
        raise DesignError(
            f"each subplot must lie in one whole plot, but one straddles the end of a whole plot "
            f"at run {straddled[0]}; list the whole plots first"
        )
    return strata


def one_plot(strata: list[Stratum]) -> list[Stratum]:
    """The strata of one whole plot, which all the others must be like."""
    count = len(strata[0].sizes)
    first = [replace(each, sizes=each.sizes[: max(len(each.sizes) // count, 1)]) for each in strata]
    if any(tuple(one.sizes) * count != each.sizes for one, each in zip(first, strata, strict=True)):
        raise DesignError("to find how many plots are needed, give the size of one whole plot")
    return first


@dataclass(frozen=True, eq=False)
class Grouping:
    """For each run and stratum, the run's plot, counting from 0."""

    labels: Indices
    names: tuple[str, ...]
    """The strata's columns."""
    ratios: tuple[float, ...]
    factors: tuple[tuple[str, ...], ...] | None = None
    """Those that had to be held within each stratum's plots, if that is known."""

    @classmethod
    def of(cls, strata: Sequence[Stratum]) -> Self:
        labels = [np.repeat(np.arange(len(each.sizes)), each.sizes) for each in strata]
        return cls(
            np.column_stack(labels),
            PLOT_COLUMNS[: len(strata)],
            tuple(each.variance_ratio for each in strata),
            tuple(tuple(each.factors) for each in strata),
        )

    def take(self, runs: Any) -> Self:
        return replace(self, labels=self.labels[runs])

    @property
    def counts(self) -> list[int]:
        """Of the plots in each stratum."""
        return [len(np.unique(labels)) for labels in self.labels.T]

    @property
    def is_nested(self) -> bool:
        """Whether each stratum's plots lie within those of all before it."""
        prefixes = (self.labels[:, : at + 1] for at in range(len(self.names)))
        return [len(np.unique(each, axis=0)) for each in prefixes] == self.counts

    def after(self, earlier: "Grouping | None", n_earlier: int) -> Self:
        """Earlier runs come first. In a stratum that they lack, each is a plot of its own."""
        done = np.tile(np.arange(n_earlier)[:, None], len(self.names))
        if earlier is not None:
            shared = min(len(self.names), len(earlier.names))
            done[:, :shared] = earlier.labels[:, :shared]
        return replace(self, labels=np.vstack([done, self.labels + done.max(0, initial=-1) + 1]))

    def ratios_in_words(self, ratios: Sequence[float] | None = None) -> str:
        texts = [f"{ratio:.4g}" for ratio in ratios or self.ratios]
        return f"variance ratio{'s' * (len(texts) > 1)} {' and '.join(texts)}"

    def __str__(self) -> str:
        nouns = {name: name.replace("_", " ") for name in (*PLOT_COLUMNS, INDIVIDUAL)}
        if self.factors == ((),):
            nouns[WHOLE_PLOT] = "random block"
        return " and ".join(
            counted(count, nouns[name]) if name in nouns else f"{count:,} groups by {name!r}"
            for name, count in zip(self.names, self.counts, strict=True)
        )


def with_ratios(grouping: Grouping | None, given: Any) -> Grouping | None:
    """`given` is one variance ratio for all the strata, one for each, or None for their own."""
    if given is None:
        return grouping
    if grouping is None:
        raise DesignError(
            "variance_ratio needs runs in plots; name their column (random=, --random)"
        )
    return replace(grouping, ratios=ratios_for(given, len(grouping.names)))


def ratios_for(given: Any, n_strata: int) -> tuple[float, ...]:
    ratios = tuple(map(checked_ratio, given if np.ndim(given) == 1 else [given]))
    if len(ratios) not in (1, n_strata):
        raise DesignError(
            f"variance_ratio takes one number, or one per stratum ({n_strata}), not {len(ratios)}"
        )
    return ratios * (n_strata // len(ratios))
