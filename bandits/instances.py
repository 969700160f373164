"""Simulated worlds: actions together with the parameter that policies never see."""

from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

import designlab as dl
from bandits.actions import Actions, Floats
from bandits.seeds import Seed, entropy_of, stream
from bandits.tables import actions_of_table
from bandits.tolerance import ROUNDING
from designlab import checks

if TYPE_CHECKING:
    import pandas as pd

NoiseModel = Literal["gaussian", "bounded", "residuals"]


class Instance:
    """Action x of group g earns xᵀγ, and returns the feedback xᵀγ + ω_g + noise.

    `covariates` is k × d and `groups` holds k labels. With two groups `omega` is a number: the
    later label in sorted order gets +ω and the other -ω. In general it holds one bias per group,
    in sorted order, summing to 0.

    `noise` is the standard deviation of one feedback. `noise_model` is "gaussian", "bounded"
    (±noise, evenly) or "residuals" (drawn from `residuals`, centred and scaled to `noise`).
    `max_gap` is the bound that simulated policies are given: by default 2, or the largest gap
    if that is more.

    Two options break the policies' assumptions: `deviations` adds a number to each action's
    reward, and `stated_noise` is what simulated policies are told in place of `noise`.
    """

    def __init__(
        self,
        covariates: ArrayLike,
        groups: ArrayLike,
        gamma: ArrayLike,
        omega: ArrayLike,
        *,
        noise: float = 1.0,
        noise_model: NoiseModel = "gaussian",
        residuals: ArrayLike | None = None,
        max_gap: float | None = None,
        deviations: ArrayLike | None = None,
        stated_noise: float | None = None,
    ) -> None:
        actions = Actions.of(covariates, groups)
        self.covariates = actions.covariates
        self.terms = [f"x{column}" for column in range(self.covariates.shape[1])]
        self.features = actions.features
        self.labels: tuple[Hashable, ...] = actions.labels
        self.groups = actions.groups
        self.gamma = checks.finite_vector(gamma, "gamma").copy()
        if len(self.gamma) != self.covariates.shape[1]:
            raise dl.DesignError(
                f"gamma must have one entry for each of the {self.covariates.shape[1]} "
                f"covariates, not {len(self.gamma)}"
            )
        biases = _group_biases(omega, actions)
        self.omega: float | Floats = float(biases[-1]) if len(biases) <= 2 else biases
        self.deviations = np.zeros(len(self.covariates))
        if deviations is not None:
            self.deviations += checks.finite_vector(deviations, "deviations", len(self.covariates))
        self.rewards = self.covariates @ self.gamma + self.deviations
        self.mean_feedback = self.rewards + biases[actions.membership]
        self.gaps = self.rewards.max() - self.rewards
        rounding = ROUNDING * float((np.abs(self.covariates) @ np.abs(self.gamma)).max())
        self.gaps[self.gaps <= rounding] = 0
        self.best = int(np.argmin(self.gaps))

        self.noise = checks.positive_number(noise, "noise")
        self.stated_noise = (
            self.noise
            if stated_noise is None
            else checks.positive_number(stated_noise, "stated_noise")
        )
        self.noise_model = noise_model
        self.residuals = _scaled_residuals(noise_model, residuals, self.noise)
        largest = float(self.gaps.max())
        self.max_gap = 2.0 if largest <= 2 + rounding else largest
        if max_gap is not None:
            self.max_gap = checks.positive_number(max_gap, "max_gap")

    def __repr__(self) -> str:
        n_actions, n_covariates = self.covariates.shape
        stated = f" stated as {self.stated_noise:.4g}" * (self.stated_noise != self.noise)
        size = np.sqrt(np.mean(self.deviations**2))
        straying = f", individuals stray by {size:.4g}" * bool(size)
        return (
            f"<Instance: {n_actions} actions, {n_covariates} covariates, groups {self.labels}, "
            f"ω = {np.round(self.omega, 4)}, {self.noise_model} noise {self.noise:.4g}"
            f"{stated}{straying}>"
        )

    def misspecified(
        self, *, individual_sd: float = 0.0, stated_noise: float | None = None, rng: Seed = None
    ) -> "Instance":
        """A copy whose actions stray further, by normal draws, or whose noise is stated wrongly."""
        spread = checks.nonnegative_number(individual_sd, "individual_sd")
        # The position keeps these draws apart from those of a random instance with the same seed.
        draws = stream(entropy_of(rng), 0, 2).normal(0, spread, len(self.rewards))
        instance = Instance(
            self.covariates,
            self.groups,
            self.gamma,
            self.omega,
            noise=self.noise,
            noise_model=self.noise_model,
            residuals=self.residuals,
            deviations=self.deviations + draws,
            stated_noise=self.stated_noise if stated_noise is None else stated_noise,
        )
        instance.terms = self.terms
        instance.max_gap = max(self.max_gap, float(instance.gaps.max())) if spread else self.max_gap
        return instance

    @classmethod
    def toy(
        cls,
        gap: float = 0.1,
        *,
        sign: int = 1,
        noise: float = 1.0,
        noise_model: NoiseModel = "gaussian",
    ) -> "Instance":
        """Covariates (1,0), (0,1), (-1,0) in groups +, -, +; γ = (1 + sh, 1 - sh)/2, ω = -sh/2.

        The first two actions return ½ whatever the sign s, though their rewards differ by the
        gap h. Only the poor third action tells the two worlds apart.
        """
        if sign not in (1, -1):
            raise dl.DesignError(f"sign must be 1 or -1, not {sign!r}")
        shift = sign * checks.proper_fraction(gap, "gap") / 2
        covariates, gamma = [[1, 0], [0, 1], [-1, 0]], [0.5 + shift, 0.5 - shift]
        return cls(covariates, [1, -1, 1], gamma, -shift, noise=noise, noise_model=noise_model)

    @classmethod
    def random(
        cls,
        n_actions: int = 20,
        n_covariates: int = 3,
        *,
        separation: float = 0.5,
        noise: float = 1.0,
        noise_model: NoiseModel = "gaussian",
        rng: Seed = None,
    ) -> "Instance":
        """Two groups whose separation is exactly ρ, with rewards in [-1, 1] and |ω| <= ½.

        Each group lies on its own side of a hyperplane, between ρ and 1 from it. Two actions
        lie on one line through 0, at those two distances, so no other hyperplane does better.
        """
        n_actions = checks.positive_integer(n_actions, "n_actions")
        n_covariates = checks.positive_integer(n_covariates, "n_covariates")
        if n_actions < 2:
            raise dl.DesignError("n_actions must be at least 2, one for each group")
        if separation != 0:
            separation = checks.proper_fraction(separation, "separation")
        random = stream(entropy_of(rng))
        groups = np.resize([1, -1], n_actions)
        covariates = random.uniform(-1, 1, (n_actions, n_covariates))
        covariates[:, 0] = groups * random.uniform(separation, 1, n_actions)
        covariates[0, 0] = 1
        covariates[1] = -separation * covariates[0]
        gamma = random.standard_normal(n_covariates)
        gamma /= np.abs(covariates @ gamma).max()
        omega = random.uniform(-0.5, 0.5)
        return cls(covariates, groups, gamma, omega, noise=noise, noise_model=noise_model)

    @classmethod
    def from_table(
        cls,
        table: "pd.DataFrame",
        *,
        outcome: str,
        group: str,
        model: str,
        types: Mapping[str, str] | None = None,
        drop_aliased: bool = False,
        noise_model: NoiseModel = "gaussian",
    ) -> "Instance":
        """The linear model outcome ~ model + group, fitted by least squares, as a world.

        The distinct rows are the actions, in order of first appearance, and the noise is the
        residual standard deviation. The outcome is scaled so that the rewards span a range of 2.
        A fitted group coefficient does not show that anyone is biased: this is a simulation.
        `types` and `drop_aliased` are those of `designlab.Candidates`.
        """
        column = dl.checked_column(table, outcome, types={outcome: "number"})
        outcome, observed = str(column.name), column.to_numpy()
        rows, terms, _ = actions_of_table(
            table, group, model, types=types, drop_aliased=drop_aliased, outcome=outcome
        )
        rows.require_identifiable()
        n_covariates = rows.covariates.shape[1]
        features = rows.features if len(rows.labels) > 1 else rows.covariates
        fit = dl.least_squares(features, observed)
        residuals = observed - features @ fit.coefficients
        negligible = 1e-12 * float(np.abs(observed).max())
        gamma = fit.coefficients[:n_covariates]
        # A term with no effect must not order the rewards by its rounding.
        gamma = gamma * (np.abs(rows.covariates * gamma).max(axis=0) > negligible)
        omega = rows.bias_rows[:, : features.shape[1]] @ fit.coefficients
        half_range = float(np.ptp(rows.covariates @ gamma)) / 2
        if len(observed) <= fit.rank or np.abs(residuals).max() <= negligible:
            raise dl.DesignError(f"the model fits {outcome!r} exactly, so there is no noise to use")
        if half_range <= negligible:
            raise dl.DesignError("the fitted rewards are all equal, so no action has any regret")
        distinct = np.sort(np.unique(rows.features, axis=0, return_index=True)[1])
        instance = cls(
            rows.covariates[distinct],
            rows.groups[distinct],
            gamma / half_range,
            omega / half_range,
            noise=float(np.linalg.norm(residuals) / np.sqrt(len(observed) - fit.rank)) / half_range,
            noise_model=noise_model,
            residuals=residuals if noise_model == "residuals" else None,
            max_gap=2.0,
        )
        instance.terms = terms
        return instance


def _group_biases(omega: ArrayLike, actions: Actions) -> Floats:
    values = checks.finite_vector(np.atleast_1d(checks.real_array(omega, "omega")), "omega")
    n_groups = len(actions.labels)
    if len(values) == 1 and n_groups <= 2:
        return actions.codes @ values
    if len(values) != n_groups or abs(values.sum()) > 1e-9 * np.abs(values).max():
        raise dl.DesignError(
            f"omega must hold one bias for each of the groups {actions.labels}, summing to 0"
        )
    return values.copy()


def _scaled_residuals(model: str, residuals: ArrayLike | None, noise: float) -> Floats | None:
    if model not in get_args(NoiseModel):
        raise dl.DesignError(f"noise_model must be one of {get_args(NoiseModel)}, not {model!r}")
    if (model == "residuals") != (residuals is not None):
        raise dl.DesignError(
            'the noise model "residuals" goes with residuals to draw from: '
            "give both, or fit the instance to a table"
        )
    if residuals is None:
        return None
    values = checks.finite_vector(residuals, "residuals")
    if np.ptp(values) == 0:
        raise dl.DesignError("the residuals are all equal, so there is no noise to draw")
    return np.asarray((values - values.mean()) * (noise / values.std()))
