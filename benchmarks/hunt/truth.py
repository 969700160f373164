"""What a case's criterion is worth on any design, and the best designs that can be found for it."""

import functools
import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.optimize import linprog

from benchmarks.hunt import rivals
from benchmarks.hunt.problems import Case, compositions
from benchmarks.hunt.rational import (
    RowSpace,
    covariance,
    entries,
    exact,
    gram,
    log,
    number,
    rounded,
    stacked,
    whitener,
)

_SHAPES = dict.fromkeys(["D", "Ds"], "determinant") | {"E": "eigenvalue"}
_SHAPES |= dict.fromkeys(["G", "minimax", "pairwise", "pairs of rows"], "largest")


class Truth:
    """A score is the value, or its inverse if that is minimised, and 0 if it is not estimable."""

    def __init__(self, case: Case) -> None:
        self.case, self.limits, rows = case, case.limits, case.rows
        k, d = rows.nrows(), rows.ncols()
        self.shape = _SHAPES.get(case.criterion, "sum")
        self.is_maximised = self.shape in ("determinant", "eigenvalue")
        self.existing = self.limits.get("existing", exact(np.zeros((0, d))))
        self.held = gram(self.existing) + self.limits.get("prior", exact(np.zeros((d, d))))
        self.caps = self.limits.get("max_repeats", np.full(k, 99))
        self.span = RowSpace(stacked(rows, self.held))
        self.unit = 1.0
        contrasts = rows if case.contrasts is None else case.contrasts
        if case.criterion in ("A", "E"):
            contrasts = exact(np.eye(d))
        elif case.criterion == "D":
            contrasts = self.span.loadings
            if self.span.rank:
                contrasts = (contrasts * contrasts.transpose()).solve(contrasts)
                self.unit = math.exp(
                    log((contrasts * contrasts.transpose()).det()) / self.span.rank
                )
        elif case.criterion in ("I", "I rows"):
            self.unit = float(contrasts.nrows())
        elif case.criterion.startswith("pair"):
            contrasts = exact([a - b for a, b in itertools.combinations(entries(contrasts), 2)])
        self.contrasts = contrasts

    @property
    def is_a_question(self) -> bool:
        rank = self.contrasts.rank()
        return bool(rank and (self.shape != "determinant" or rank == self.contrasts.nrows()))

    def score_of(self, information: Any) -> float:
        spread = covariance(information, self.contrasts) if self.is_a_question else None
        if spread is None or not spread.rank():
            return 0.0
        if self.shape == "determinant":
            return self.unit * math.exp(-log(spread.det()) / spread.nrows())
        if self.shape == "eigenvalue":
            return 1 / float(np.linalg.norm(rounded(spread), 2))
        variances = [spread[index, index] for index in range(spread.nrows())]
        # A prior that has been rounded may be slightly indefinite.
        total = float((max if self.shape == "largest" else sum)(variances))
        return self.unit / total if total > 0 else 0.0

    def score(self, amounts: Any) -> float:
        """`amounts` has one row per block if there are blocks."""
        rows, amounts = self.case.rows, np.atleast_2d(amounts)
        information = self.held + gram(rows, amounts.sum(axis=0))
        if "blocks" in self.limits:
            totals, sizes = exact(amounts) * rows, amounts.sum(axis=1).tolist()
            if n_existing := self.existing.nrows():
                totals = stacked(totals, exact(np.ones(n_existing)) * self.existing)
                sizes.append(n_existing)
            information -= gram(totals, [1 / number(size) for size in sizes])
            usable = np.concatenate([entries(rows)[self._may_be_run], entries(self.existing)])
            if (
                exact(np.column_stack([usable, np.ones(len(usable))])).rank()
                == exact(usable).rank()
            ):
                information += gram(exact(np.ones(len(sizes))) * totals) / sum(sizes)
        return self.score_of(information)

    def inequalities(self) -> tuple[Any, Any]:
        """A and b, with A @ amounts <= b on the feasible designs."""
        limits, k = self.limits, self.case.rows.nrows()
        rows = [(-row, 0.0) for row in np.eye(k)] + list(zip(np.eye(k), self.caps, strict=True))
        if limits["n_runs"] is not None:
            rows += [(sign * np.ones(k), sign * limits["n_runs"]) for sign in (1, -1)]
        if "cost" in limits:
            rows.append((limits["cost"], limits["budget"]))
        if "min_weight" in limits:
            rows += [
                (floor - row, 0.0)
                for row, floor in zip(np.eye(k), limits["min_weight"], strict=True)
            ]
        for name, signs in ("inequalities", [1]), ("equalities", [1, -1]):
            if name in limits:
                row = limits[name][0][0] - limits[name][1][0]
                rows += [(sign * row / np.abs(row).max(), 0.0) for sign in signs]
        if "quotas" in limits:
            quota, members = limits["quotas"][0], 1.0 * (limits["groups"] == 0)
            ends = quota if isinstance(quota, tuple) else (quota, quota)
            for sign, end in zip((-1, 1), ends, strict=True):
                if end is not None and self.case.verb == "runs":
                    rows.append((sign * members, sign * end))
                elif end is not None:
                    rows.append((sign * (members - end), 0.0))
        matrix, bounds = zip(*rows, strict=True)
        return np.array(matrix), np.array(bounds, dtype=float)

    def excess(self, amounts: Any) -> float:
        matrix, bounds = self.inequalities()
        amounts = np.atleast_2d(amounts).sum(axis=0)
        return float((matrix @ amounts - bounds).max() / max(amounts.sum(), 1))

    @functools.cached_property
    def _may_be_run(self) -> Any:
        return sum(each.sum(axis=0) for each in self._whole_designs()) > 0

    def _whole_designs(self) -> Iterator[Any]:
        sizes = self.limits.get("blocks", [self.limits["n_runs"]])
        matrix, bounds = self.inequalities()
        for parts in [sizes] if sizes[0] else [[size] for size in range(7)]:
            for design in itertools.product(*(compositions(size, self.caps) for size in parts)):
                if (matrix @ np.sum(design, axis=0) <= bounds).all():
                    yield np.array(design)

    def _fractional_design(self) -> Iterator[Any]:
        matrix, bounds = self.inequalities()
        k = matrix.shape[1]
        fullest = linprog(-np.ones(k), matrix, bounds)
        if fullest.status or fullest.fun == 0:
            return
        yield fullest.x.clip(0)
        if not self.score(np.ones(k)):
            return
        rows, size = self.span.reduce(self.case.rows), -fullest.fun
        held = self.span.reduce(self.span.reduce(self.held).transpose()) / number(size)
        try:
            transform = whitener(gram(rows) / k + held)
        except ZeroDivisionError:  # rounding has made the prior indefinite
            return
        contrasts = self.span.reduce(self.contrasts) * transform
        if self.shape == "determinant":
            contrasts = whitener(contrasts * contrasts.transpose()).transpose() * contrasts
        program = rivals.Program()
        shares = program.variables(k)
        program.nonnegative(program.constant(bounds / size + 1e-13) - matrix @ shares)
        information = rivals.information(rounded(rows * transform), shares)
        information += program.constant(rounded(transform.transpose() * held * transform))
        goal = rivals.loss(program, self.shape, information, rounded(contrasts))
        found = np.minimum(size * program.minimise(goal, shares).clip(1e-14), self.caps)
        # The solver's slack in a constraint would give this design an edge over a feasible one.
        is_tight = (matrix @ found - bounds > -1e-10 * size) & (np.arange(len(bounds)) >= k)
        tight = matrix[is_tight]
        found *= 1 - np.linalg.lstsq(tight * found, tight @ found - bounds[is_tight])[0]
        if self.excess(found) > 1e-13 or "budget" in self.limits:
            # A trace on a row that no feasible design uses can be worth more than the penalty.
            for row in np.flatnonzero(found < 1e-6):
                found[row] *= linprog(-np.eye(k)[row], matrix, bounds).fun != 0
        if self.excess(found) < 1e-9:
            yield found.clip(0) * (1 - 1000 * max(self.excess(found), 0))

    def best(self) -> tuple[float, Any]:
        """The score and the runs of a good feasible design, the very best for whole runs."""
        designs = self._whole_designs() if self.case.verb == "runs" else self._fractional_design()
        scored = ((self.score(each), np.atleast_2d(each).sum(axis=0)) for each in designs)
        return max(scored, key=lambda pair: pair[0], default=(0.0, None))


class BiasTruth:
    """The same for the bias, by enumerating the bases of the actions."""

    def __init__(self, case: Case) -> None:
        self.span, bias = RowSpace(case.rows), case.contrasts
        self.is_estimable = self.span.holds(bias)
        self.rows, self.bias = self.span.reduce(case.rows), self.span.reduce(bias)
        self.points = self.rows - exact(entries(case.rows)[:, -1:]) * self.bias
        table = entries(self.rows)
        subsets = map(list, itertools.combinations(range(len(table)), self.span.rank))
        squares = ((subset, exact(table[subset])) for subset in subsets)
        self.bases = [(subset, square.inv()) for subset, square in squares if square.det()]

    def variance(self, amounts: Any) -> float:
        spread = covariance(gram(self.rows, amounts), self.bias)
        return math.inf if spread is None else float(spread[0, 0])

    def kappa(self, gaps: Any) -> float:
        """Elfving's program is least at a basis."""
        costs = (
            np.abs(rounded(self.bias * inverse)[0]) @ np.sqrt(gaps[subset])
            for subset, inverse in self.bases
        )
        return float(min(costs)) ** 2

    def vertex_gaps(self) -> Any:
        """The actions' gaps under each vertex of the admissible parameters."""
        signs = exact(np.array(list(itertools.product([1, -1], repeat=self.span.rank))).T)
        found = []
        for _, inverse in self.bases:
            is_admissible = (np.abs(entries(self.rows * inverse * signs)) <= 1).all(axis=0)
            rewards = entries(self.points * inverse * signs)[:, is_admissible]
            found.append((rewards.max(axis=0) - rewards).astype(float).T)
        return np.unique(np.concatenate(found), axis=0)

    def least_worst_regret(self, gaps: Any) -> float:
        """The worst regret of a good allocation of variance 1."""
        if not gaps.any():
            return 0.0
        transform, program = whitener(gram(self.rows)), rivals.Program()
        shares = program.variables(gaps.shape[1])
        program.nonnegative(
            np.concatenate(
                [shares, program.constant(np.ones(len(gaps))) - gaps / gaps.max() @ shares]
            )
        )
        information = rivals.information(rounded(self.rows * transform), shares)
        goal = rivals.loss(program, "sum", information, rounded(self.bias * transform))
        found = program.minimise(goal, shares).clip(1e-14)
        return float((gaps @ found).max()) * self.variance(found)
