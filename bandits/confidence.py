"""Confidence widths that hold at all times at once, however the pulls were chosen."""

import math

import numpy as np

from bandits.actions import Floats


def anytime_widths(
    contrasts: Floats,
    covariance_factor: Floats,
    *,
    horizon: int,
    noise: float,
    failure_probability: float,
) -> Floats:
    """Bounds on |cᵀ(θ̂ - θ)| for the rows c of `contrasts`, which must be estimable.

    Coordinates are whitened (see `whitening`), and `covariance_factor` is F with V⁺ = FFᵀ.
    For a fixed λ > 0, the self-normalised bound of Abbasi-Yadkori, Pál and Szepesvári says that
    with probability 1 - δ, at all times, S = Σ a_t noise_t has

        |S|²_(V + λI) <= σ² (log det(I + V/λ) + 2 log(1/δ)).

    Least squares has cᵀ(θ̂ - θ) = (V⁺c)ᵀS, so by Cauchy–Schwarz its square is at most that bound
    times cᵀV⁺c + λ‖V⁺c‖². Nothing is shrunk, so no bound on θ is needed. δ is shared among
    λ = 1/8, 1, 8, … up to the horizon, and the narrowest width is returned.
    """
    ridges = 8.0 ** np.arange(-1, (int(horizon).bit_length() + 2) // 3)
    directions, deviations, _ = np.linalg.svd(covariance_factor, full_matrices=False)
    variances = deviations**2
    log_determinants = np.log1p(1 / np.outer(variances, ridges)).sum(axis=0)
    radii = log_determinants + 2 * math.log(len(ridges) / failure_probability)
    spreads = (contrasts @ directions) ** 2 @ (variances[:, None] + np.outer(variances**2, ridges))
    return np.asarray(noise * np.sqrt((spreads * radii).min(axis=1)))
