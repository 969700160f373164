"""The min-max behind κ*, solved by adding the worst parameters a few at a time."""

from dataclasses import dataclass

import numpy as np

from designlab.appraisal import appraise
from designlab.bias.delta import cheapest_with_free_rows, kappa_lower_bound
from designlab.bias.free import FreeRows
from designlab.bias.gauge import Gauges, bound_gauges
from designlab.checks import Floats, Indices
from designlab.clock import show
from designlab.linalg import Information
from designlab.problem import Problem
from designlab.solvers.caratheodory import caratheodory
from designlab.solvers.choice import elfving_method
from designlab.ties import leading

_MAX_ROUNDS = 200


@dataclass(frozen=True)
class Strategy:
    """An allocation of variance 1, with the proof of its worst regret."""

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
    """`points` are the whitened (x, 0), up to a common shift, so that rewards are points @ θ."""

    def __init__(
        self, problem: Problem, contrast: Floats, points: Floats, backend: str | None, tol: float
    ) -> None:
        self._problem, self._contrast, self.points = problem, contrast, points
        self.space = space = problem.space
        self.bias = space.span.whiten(contrast[None])[0]
        self.rows = space.take(np.arange(space.n_rows))
        self._backend, self._tol = backend, tol
        self._bases = np.tile(space.spanning, (space.n_rows, 1))
        self._cuts_per_round = 2 * space.rank

    def _strategy(self, indices: Indices, amounts: Floats) -> Strategy | None:
        worth = appraise(self._problem, indices, amounts)
        if not worth.is_sound:
            return None
        amounts = amounts * self._problem.objective.value(worth.score * (1 - worth.error))
        shortfalls = amounts.sum() * self.points - amounts @ self.points[indices]
        gauges = bound_gauges(self.rows, shortfalls, self._bases, 0.0, self._cuts_per_round)
        self._bases = gauges.bases
        return Strategy(indices, amounts, gauges)

    def _mixture(self, parameters: Floats, probabilities: Floats) -> Mixture:
        used = probabilities > 0
        parameters, probabilities = (
            parameters[used],
            probabilities[used] / probabilities[used].sum(),
        )
        parameters = parameters / np.abs(self.rows @ parameters.T).max(axis=0)[:, None].clip(1)
        rewards = self.points @ parameters.T
        # A root would magnify the rounding in a gap near zero.
        slip = self.space.span.rounding_error * np.abs(self.points).max() * np.abs(parameters).max()
        costs = np.sqrt(((rewards.max(axis=0) - rewards) @ probabilities - slip).clip(0))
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
            if sparse is not None and sparse.regret <= acceptable:
                return sparse
        return strategy

    def solve(self, indices: Indices, amounts: Floats) -> tuple[Strategy, Mixture]:
        """Start from any allocation that estimates the bias."""
        latest = best = self._strategy(indices, amounts)
        assert best is not None
        parameters = np.zeros((0, self.space.rank))
        mixture = Mixture(np.zeros((1, self.space.rank)), np.ones(1), 0 * self.bias, 0.0)
        if not self.points.any():
            return best, mixture
        from designlab.solvers.conic import solve_minimax_regret

        mass = float(best.amounts.sum())
        modelled, wanted = 0.0, max(self._tol / 4, 1e-10)
        for done in range(_MAX_ROUNDS):
            show(f"κ*: round {done + 1}, at most {best.regret:.7g}")
            if latest is None or latest.regret <= modelled * (1 + wanted / 10):
                break
            regrets = latest.gauges.lower
            worst = leading(regrets, self._cuts_per_round, wanted / 100)
            fresh = latest.gauges.parameters[worst[regrets[worst] > modelled * (1 + wanted / 100)]]
            grown = np.concatenate([parameters, fresh, -fresh])
            grown = grown[np.sort(np.unique(grown.round(11), axis=0, return_index=True)[1])]
            if len(grown) == len(parameters):
                break
            parameters = grown
            solution = solve_minimax_regret(
                self._backend or "CLARABEL",
                self.rows,
                self.points,
                parameters * (mass / best.regret),
                self.bias / np.sqrt(mass),
            )
            if solution is None:
                break
            allocation, probabilities = solution
            latest = self._strategy(np.arange(len(self.rows)), np.maximum(allocation, 1e-14) * mass)
            if latest is not None:
                rewards = self.points @ parameters.T
                modelled = float((latest.amounts @ (rewards.max(axis=0) - rewards)).max())
                best = latest if latest.regret < best.regret * (1 - wanted / 10) else best
            if best.regret <= modelled * (1 + wanted):
                for shares in _cleaned(probabilities):
                    proof = self._mixture(parameters, shares)
                    mixture = max(mixture, proof, key=lambda each: each.bound)
                    if best.regret <= mixture.bound * (1 + 2 * wanted):
                        return self._sparse(best, mixture.bound * (1 + 3 * wanted)), mixture
        if mixture.bound == 0 and len(parameters):
            mixture = self._mixture(parameters, np.ones(len(parameters)))
        return self._sparse(best, max(mixture.bound * (1 + 3 * wanted), best.regret)), mixture
