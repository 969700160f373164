"""The min-max behind κ*, solved by adding the worst parameters a few at a time."""

from dataclasses import dataclass

import numpy as np

from designlab.appraisal import appraise
from designlab.bias.delta import cheapest_with_free_rows, kappa_lower_bound
from designlab.bias.free import FreeRows
from designlab.bias.gauge import Gauge, Gauges, borrowed_bases
from designlab.bias.minimax_regret import Saddle, solve_minimax_regret
from designlab.checks import Floats, Indices
from designlab.clock import show
from designlab.linalg import Information, squared_norms
from designlab.problem import Problem
from designlab.rows.scan import union
from designlab.solvers.caratheodory import caratheodory
from designlab.solvers.choice import elfving_method
from designlab.ties import first_largest, leading

_MAX_ROUNDS = 200


@dataclass(frozen=True)
class Strategy:
    """An allocation of variance 1, with the proof of its worst regret if `gauges` covers all."""

    indices: Indices
    amounts: Floats
    gauges: Gauges

    @property
    def regret(self) -> float:
        return float(self.gauges.upper.max())


@dataclass(frozen=True)
class Mixture:
    """Admissible parameters whose mean gaps cost every allocation at least `bound`."""

    parameters: Floats
    probabilities: Floats
    witness: Floats
    bound: float


def _cleaned(probabilities: Floats) -> list[Floats]:
    """A cone solver's duals are rough on symmetric problems, where simple ones are often exact."""
    is_used = probabilities > 1e-6 * probabilities.max()
    return [probabilities, probabilities * is_used, 1.0 * is_used, np.ones(len(probabilities))]


class RegretGame:
    """`points` are the whitened (x, 0), up to a common shift, so that rewards are points @ θ.

    A round sees two small sets of actions: those that it may play, and the suspects, which may be
    the best action under the worst θ. Only a strategy that seems optimal is tried against all.
    """

    def __init__(
        self, problem: Problem, contrast: Floats, points: Floats, backend: str | None, tol: float
    ) -> None:
        self._problem, self._contrast, self.points = problem, contrast, points
        self.space = space = problem.space
        self.bias = space.span.whiten(contrast[None])[0]
        self.rows = space.take(np.arange(space.n_rows))
        self._backend, self._tol = backend, tol
        self.gauge = Gauge(self.rows)
        self.parameters = np.zeros((0, space.rank))
        """The admissible θ that the cone program knows."""
        self._scenarios = np.zeros((0, space.rank + 1))
        """For each, the best reward and -θ, which give an action's gap from (1, point)."""
        self._per_round = 2 * space.rank
        self._n_suspects = 32 + 8 * space.rank
        self._suspects = leading(squared_norms(points - points.mean(axis=0)), self._n_suspects)
        self._bases = np.tile(space.spanning, (space.n_rows, 1))
        self._has_basis = np.zeros(space.n_rows, bool)

    def _modelled(self, indices: Indices, amounts: Floats) -> float:
        """The worst regret under the known parameters."""
        sums = np.append(amounts.sum(), amounts @ self.points[indices])
        return float((self._scenarios @ sums).max(initial=0))

    def _strategy(self, indices: Indices, amounts: Floats) -> Strategy | None:
        """Scaled to variance 1, and tried only against the suspects for the worst best action."""
        worth = appraise(self._problem, indices, amounts)
        if not worth.is_sound:
            return None
        amounts = amounts * self._problem.objective.value(worth.score * (1 - worth.error))
        shortfalls = amounts.sum() * self.points[self._suspects] - amounts @ self.points[indices]
        # Parameters that are nearly the worst tend to be the worst a round later.
        floor = 0.9787 * self._modelled(indices, amounts)
        gauges = self.gauge.bound(shortfalls, self._bases[self._suspects], floor, self._per_round)
        self._bases[self._suspects], self._has_basis[self._suspects] = gauges.bases, True
        return Strategy(indices, amounts, gauges)

    def _is_proven(self, strategy: Strategy) -> bool:
        return len(strategy.gauges.upper) == len(self.points)

    def _proven(self, strategy: Strategy) -> Strategy:
        """Tried against every action. Those that prove worse become suspects."""
        if self._is_proven(strategy):
            return strategy
        indices, amounts, suspects = strategy.indices, strategy.amounts, self._suspects
        shortfalls = amounts.sum() * self.points - amounts @ self.points[indices]
        if not self._has_basis.all():
            self._bases = borrowed_bases(
                shortfalls, shortfalls[self._has_basis], self._bases[self._has_basis]
            )
        floor = max(self._modelled(indices, amounts), strategy.gauges.lower.max(initial=0))
        gauges = self.gauge.bound(shortfalls, self._bases, floor, self._per_round)
        self._bases, self._has_basis[:] = gauges.bases.copy(), True
        worse = np.flatnonzero(gauges.upper > strategy.regret * (1 + 1e-9))
        self._suspects = union(suspects, worse[leading(gauges.upper[worse], self._n_suspects)])
        return Strategy(indices, amounts, gauges)

    def _learn(self, fresh: Floats) -> bool:
        """Add these θ and their opposites, and suspect their best actions. Whether any is new."""
        n_known, grown = len(self.parameters), np.concatenate([self.parameters, fresh, -fresh])
        self.parameters = grown[np.sort(np.unique(grown.round(11), axis=0, return_index=True)[1])]
        scenarios: list[Floats] = [self._scenarios]
        winners = [self._suspects]
        for each in self.parameters[n_known:]:
            rewards = self.points @ each
            scenarios.append(np.append(rewards.max(), -each))
            winners.append(np.array([first_largest(rewards)]))
        self._scenarios, self._suspects = np.vstack(scenarios), union(*winners)
        return len(self.parameters) > n_known

    def _appeal(self, saddle: Saddle, actions: Indices) -> Floats:
        """How much more each action tells for its mean gap than the best of `actions` does."""
        mean = saddle.probabilities.clip(0) @ self._scenarios
        gaps = (mean[0] + self.points @ mean[1:]).clip(0) + 1e-9 * abs(mean[0]) + 1e-300
        worth = (self.rows @ saddle.witness) ** 2 / gaps
        return np.asarray(worth / (worth[actions].max() or 1))

    def _mixture(self, probabilities: Floats) -> Mixture:
        used = probabilities > 0
        parameters, probabilities = self.parameters[used], probabilities[used]
        probabilities = probabilities / probabilities.sum()
        mean = probabilities @ self._scenarios[used]
        # A root would magnify the rounding in a gap near zero.
        slip = self.space.span.rounding_error * np.abs(self.points).max() * np.abs(parameters).max()
        costs = np.sqrt((mean[0] + self.points @ mean[1:] - slip).clip(0))
        free = FreeRows.of(self.space, self._contrast, np.flatnonzero(costs == 0))
        if free.target is None:
            return Mixture(parameters, probabilities, 0 * self.bias, 0.0)
        method = elfving_method(self._backend)
        found = cheapest_with_free_rows(self.space, costs, free, method, self._tol)
        bound, witness = kappa_lower_bound(self.space, self._contrast, costs, found, free)
        return Mixture(parameters, probabilities, witness, bound)

    def _sparse(self, strategy: Strategy, acceptable: float) -> Strategy:
        """The same strategy on at most 2r + 1 actions, if its regret stays acceptable."""
        for threshold in (1e-3, 1e-5, 1e-7, 1e-9, 0.0):
            is_kept = strategy.amounts > threshold * strategy.amounts.max()
            indices, amounts = strategy.indices[is_kept], strategy.amounts[is_kept]
            rows = self.rows[indices]
            root = Information.of(rows * np.sqrt(amounts)[:, None], self.space.span.noise).root
            # Keeping V u = e keeps the variance, and keeping Σμ and Σμx keeps every regret.
            responses = rows @ (root @ (self.bias @ root))
            ones = np.ones(len(rows))
            moments = np.column_stack([rows * responses[:, None], self.points[indices], ones])
            amounts = caratheodory(moments, amounts, ones)
            sparse = self._strategy(indices[amounts > 0], amounts[amounts > 0])
            if sparse is None or sparse.regret > acceptable:
                continue
            if (sparse := self._proven(sparse)).regret <= acceptable:
                return sparse
        return strategy

    def _opening(self, indices: Indices, amounts: Floats) -> tuple[Strategy, Indices]:
        """A first strategy, and the actions that the first round may play."""
        if len(self._suspects) == len(self.points):
            strategy, actions = self._strategy(indices, amounts), self._suspects
        else:
            # A central strategy draws out more of the parameters that matter in the end.
            spread = union(indices, self._suspects)
            strategy = self._strategy(spread, np.ones(len(spread)))
            strategy = strategy or self._strategy(indices, amounts)
            assert strategy is not None
            farthest = self._suspects[leading(strategy.gauges.upper, 3 * self.space.rank)]
            actions = union(indices, self.space.spanning, farthest)
        assert strategy is not None
        return strategy, actions

    def solve(self, indices: Indices, amounts: Floats) -> tuple[Strategy, Mixture]:
        """Start from any allocation that estimates the bias."""
        best, actions = self._opening(indices, amounts)
        mixture = Mixture(np.zeros((1, self.space.rank)), np.ones(1), 0 * self.bias, 0.0)
        if not self.points.any():
            return self._proven(best), mixture
        latest, modelled, wanted, has_grown = best, 0.0, max(self._tol / 4, 1e-10), False
        for done in range(_MAX_ROUNDS):
            show(f"κ*: round {done + 1}, about {latest.regret:.7g}")
            if latest.regret > modelled * (1 + wanted / 10):
                is_worse = latest.gauges.lower > modelled * (1 + wanted / 100)
                has_grown |= self._learn(latest.gauges.parameters[is_worse])
            if not has_grown:
                break
            mass = float(best.amounts.sum())
            scale = max(best.regret, self._modelled(best.indices, best.amounts))
            saddle = solve_minimax_regret(
                self._backend,
                self.rows[actions],
                self.points[actions],
                self._scenarios * (mass / scale),
                self.bias / np.sqrt(mass),
            )
            if saddle is None:
                break
            if (proposed := self._strategy(actions, saddle.allocation.clip(1e-14) * mass)) is None:
                break
            latest, modelled = proposed, self._modelled(actions, proposed.amounts)
            appeal = self._appeal(saddle, actions)
            better = np.flatnonzero(appeal > 1 + max(wanted / 10, 1e-9))
            actions = union(actions, better[leading(appeal[better], self._per_round)])
            has_grown = len(better) > 0
            # A slight appeal may be only the roughness of the duals, so the proof decides.
            goal = modelled * (1 + wanted) if appeal.max() < 1.001 else 0.0
            if latest.regret <= goal:
                latest = self._proven(latest)
            if not self._is_proven(best) or (
                self._is_proven(latest) and latest.regret < best.regret * (1 - wanted / 10)
            ):
                best = latest
            if best.regret > goal:
                continue
            for shares in _cleaned(saddle.probabilities):
                mixture = max(mixture, self._mixture(shares), key=lambda each: each.bound)
                if best.regret <= mixture.bound * (1 + 2 * wanted):
                    return self._sparse(best, mixture.bound * (1 + 3 * wanted)), mixture
        latest = self._proven(latest)
        if not self._is_proven(best) or latest.regret < best.regret * (1 - wanted / 10):
            best = latest
        if mixture.bound == 0 and len(self.parameters):
            mixture = self._mixture(np.ones(len(self.parameters)))
        return self._sparse(best, max(mixture.bound * (1 + 3 * wanted), best.regret)), mixture
