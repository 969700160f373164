"""Satterthwaite's degrees of freedom, from how well REML knows each variance."""

import numpy as np

from designlab.checks import Floats
from designlab.covariance import Covariance
from designlab.linalg import squared_norms

_NO_INFORMATION, _UNKNOWN = 1e-12, 1e-9
# With fewer, an interval is some 100,000 standard errors wide, and soon SciPy's t fails.
_FEWEST = 0.25


class Freedom:
    """`basis` is orthonormal, and spans the model's decorrelated columns.

    The parameters are the scale of V as a whole, and then each stratum's ratio.
    """

    def __init__(self, covariance: Covariance, basis: Floats, residual_df: float) -> None:
        self._onto, self._basis = covariance.structure.onto_cells, basis
        # Each stratum is scaled to a size of 1, so that one threshold suits all.
        self._effects = [
            each / (each.T @ each).power(2).sum() ** 0.25 for each in covariance.effects
        ]
        means = self._onto @ basis
        parts = [each.T @ means for each in self._effects]
        self._shares = [np.eye(basis.shape[1]), *(part.T @ part for part in parts)]
        doubled = np.full((len(self._shares),) * 2, float(residual_df))
        for i, (left, own) in enumerate(zip(self._effects, parts, strict=True), 1):
            doubled[0, i] = doubled[i, 0] = left.power(2).sum() - np.vdot(own, own)
            for j, (right, other) in enumerate(zip(self._effects, parts, strict=True), 1):
                overlap, explained = left.T @ right, np.vdot(self._shares[i], self._shares[j])
                doubled[i, j] = (
                    overlap.power(2).sum() - 2 * np.vdot(own, overlap @ other) + explained
                )
        self._scales = np.append(max(residual_df, 1) ** -0.5, np.ones(len(parts)))
        self._expected = doubled * np.outer(self._scales, self._scales) / 2
        strengths, axes = np.linalg.eigh(self._expected)
        self._blind = axes[:, strengths < _NO_INFORMATION]
        self.estimable: list[int] = []
        """The parameters that can be told from those before them."""
        for at in range(len(doubled)):
            kept = [*self.estimable, at]
            if np.linalg.eigvalsh(self._expected[np.ix_(kept, kept)])[0] >= _NO_INFORMATION:
                self.estimable = kept
        self._varied, self._information = self.estimable, self._expected

    def observe(self, residuals: Floats, ratios: Floats) -> None:
        """Go by the curvature of this fit, whose residuals are decorrelated and in units of σ.

        A ratio that is estimated as 0 is then taken as known, as in SAS and lmerTest.
        """
        means = self._onto @ residuals
        spread = np.array([self._onto.T @ (each @ (each.T @ means)) for each in self._effects])
        pulls = np.vstack([residuals, spread - spread @ self._basis @ self._basis.T])
        observed = pulls @ pulls.T * np.outer(self._scales, self._scales) - self._expected
        self._varied = [at for at in self.estimable if at == 0 or ratios[at - 1] > 0]
        if np.linalg.eigvalsh(observed[np.ix_(self._varied, self._varied)]).min(initial=1) > 0:
            self._information = observed

    def of(self, contrasts: Floats) -> Floats:
        """For contrasts in the basis. It is 0 if their variance needs one that cannot be known."""
        variances = squared_norms(contrasts)
        unit = contrasts / np.sqrt(variances).clip(1e-300)[:, None]
        slopes = np.column_stack([(unit @ each * unit).sum(axis=1) for each in self._shares])
        slopes[:, 0] = 1
        slopes, varied = slopes * self._scales, self._varied
        inverse = np.linalg.inv(self._information[np.ix_(varied, varied)])
        doubt = (slopes[:, varied] @ inverse * slopes[:, varied]).sum(axis=1)
        is_known = squared_norms(slopes @ self._blind) < _UNKNOWN * squared_norms(slopes)
        return np.where(is_known & (doubt < 2 / _FEWEST), 2 / doubt.clip(1e-300), 0.0)
