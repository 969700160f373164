"""Coordinates of its own for each guess, and the refusal of one under which too little is known."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from designlab.checks import Floats
from designlab.criteria.criterion import Asked
from designlab.errors import DesignError, NotEstimableError, warn
from designlab.linalg import EPS, triangular_factor
from designlab.models.ensemble import Ensemble
from designlab.precise import accurate_product
from designlab.robust.aims import Aim, PartVolume, VarianceSum, Volume, diagonal_matrices, squares
from designlab.wording import listing

# Up to this condition number, sums of squares and plain products keep enough digits.
_PLAIN = 1e4
_LEAST_SCALE, _MOST_SCALE = 1e-140, 1e140


@dataclass(frozen=True)
class Whitening:
    """For each guess, the singular values and vectors of its rows, once each term is scaled."""

    scale: Floats
    axes: Floats
    """One in each row."""
    strengths: Floats
    """0 for a direction that is taken for rounding."""
    dropped: Floats
    """The strongest of those, as a share of the strongest of all."""

    @classmethod
    def of(cls, rows: Floats, known: Floats, widths: Any, accuracies: Floats) -> Self:
        """Both hold a row for each term. The candidates count as one run in all."""
        count, padding = rows.shape[-1], np.arange(rows.shape[1]) >= widths[:, None]
        rows = rows.reshape(*rows.shape[:2], -1)
        gram = rows @ rows.mT / count + known @ known.mT + diagonal_matrices(padding)
        sizes = np.sqrt(np.diagonal(gram, axis1=1, axis2=2))
        if not sizes.max() < _MOST_SCALE:
            raise DesignError(f"some rows are past {_MOST_SCALE:g}, and would overflow; rescale")
        is_lost = sizes < _LEAST_SCALE
        scale = np.ldexp(1.0, np.frexp(np.where(is_lost, 1.0, sizes))[1] - 1)
        moments, axes = np.linalg.eigh(gram / scale[:, None] / scale[..., None])
        strengths, axes, dropped = np.sqrt(moments.clip(0)), axes.mT.copy(), np.zeros(len(gram))
        is_hard = (strengths[:, 0] * _PLAIN < strengths[:, -1]) | (padding | is_lost).any(axis=1)
        for at in np.flatnonzero(is_hard):
            own = np.hstack([rows[at] / np.sqrt(count), known[at]])
            own = (own * (~is_lost[at] / scale[at])[:, None])[: widths[at]]
            _, found, turn = np.linalg.svd(triangular_factor(own.T))
            is_real = found > accuracies[at] * found[0]
            axes[at], strengths[at] = np.eye(len(axes[at])), 0.0
            axes[at, : len(turn), : len(turn)], strengths[at, : len(found)] = turn, found * is_real
            dropped[at] = found[~is_real].max(initial=0) / (found[0] or 1)
        return cls(scale, axes, strengths, dropped)

    def __getitem__(self, guesses: Any) -> Self:
        return type(self)(*(each[guesses] for each in vars(self).values()))

    @property
    def ranks(self) -> Any:
        return np.count_nonzero(self.strengths, axis=1)

    @property
    def _inverse(self) -> Floats:
        return np.asarray(self.axes / np.where(self.strengths, self.strengths, np.inf)[..., None])

    @property
    def matrices(self) -> Floats:
        """From a row in the caller's coordinates to a whitened one."""
        return np.asarray(self._inverse / self.scale[:, None])

    @property
    def conditions(self) -> Floats:
        weakest = np.where(self.strengths, self.strengths, np.inf).min(axis=1)
        return np.asarray(self.strengths.max(axis=1) / weakest)

    @property
    def errors(self) -> Floats:
        """An allowance for the relative error of a whitened row."""
        magnified = np.where(self.conditions > _PLAIN, 2.0**-20, 1.0) * self.conditions
        return np.asarray(4 * EPS * (self.scale.shape[1] + 1 + magnified))

    @property
    def noise(self) -> Floats:
        """Among whitened rows, a direction this weak may be only rounding that was magnified."""
        return np.asarray((32 * EPS * self.conditions).clip(1e-13, 1e-7))

    def whiten(self, rows: Floats) -> Floats:
        """The second axis runs over the terms."""
        flat = rows.reshape(*rows.shape[:2], np.prod(rows.shape[2:]))
        whitened = self.matrices @ flat
        for at in np.flatnonzero(self.conditions > _PLAIN):
            whitened[at] = accurate_product(
                self[[at]]._inverse[0], flat[at] / self.scale[at, :, None]
            )
        return whitened.reshape(rows.shape)

    def _log_volumes(self) -> Floats:
        """Of the non-zero eigenvalues of a matrix whose whitened form is the identity."""
        volumes = np.log(np.where(self.strengths, self.strengths, 1.0) * self.scale).sum(axis=1)
        for at in np.flatnonzero(self.ranks < self.scale.shape[1]):
            kept = (self.axes[at] * self.strengths[at, :, None])[self.strengths[at] > 0]
            loadings = (kept * self.scale[at]).T[np.argsort(-self.scale[at])]
            volumes[at] = np.log(abs(triangular_factor(loadings).diagonal())).sum()
        return np.asarray(2 * volumes)

    def _null(self) -> Floats:
        null = self.axes * (self.strengths == 0)[..., None]
        return np.asarray(np.where(abs(null) > self.noise[:, None, None], null, 0.0))

    def _refusal(self, ensemble: Ensemble, flagged: Any, subject: str) -> NotEstimableError:
        guess = int(flagged.argmax())
        terms, null = ensemble.terms(guess), abs(self[[guess]]._null()[0]).max(axis=0)
        lost = [term for term, share in zip(terms, null, strict=False) if share > 1e-3]
        cause = f"{listing(lost)} cannot be told apart"
        if len(lost) == 1 or self.ranks[guess] == 0:
            cause = f"no run tells anything of {listing(lost)}"
        if len(ensemble) == 1:
            return NotEstimableError(
                f"{subject} cannot be estimated on the usable candidates: {cause}"
            )
        others = f" (and {flagged.sum() - 1:,} more)" * int(flagged.sum() > 1)
        return NotEstimableError(
            f"under {ensemble.name(guess)}{others}, no design can estimate {subject}: on the "
            f"usable candidates, {cause}. Leave out such guesses, or add candidates"
        )

    def aim(self, ensemble: Ensemble, asked: Asked, may_lack_rank: bool) -> tuple[Aim, Floats]:
        """With the factor by which each guess's contrasts magnify rounding."""
        vacant, plain = (self.strengths == 0).astype(float), np.ones(len(self.scale))
        if asked.contrasts is None:
            flagged = self.ranks < (1 if may_lack_rank else ensemble.widths)
            if flagged.any():
                raise self._refusal(ensemble, flagged, "the parameters")
            return Volume(
                diagonal_matrices(1 - vacant), self._log_volumes() / self.ranks, vacant
            ), plain
        null, scaled = self._null(), asked.contrasts.mT / self.scale[..., None]
        tolerance = np.maximum(1e3 * self.noise, ensemble.accuracies).clip(max=1e-7)
        is_outside = abs(null @ scaled) > tolerance[:, None, None] * (abs(null) @ abs(scaled))
        if (flagged := is_outside.any(axis=(1, 2)) | (self.ranks == 0)).any():
            raise self._refusal(ensemble, flagged, f"what {asked.description} asks for")
        contrasts = self.whiten(asked.contrasts.mT).mT
        if asked.is_variance:
            if not (sizes := np.sqrt(squares(contrasts))).all():
                where = ensemble.name(int(sizes.argmin()))
                raise DesignError(
                    f"{asked.description}: under {where} there is nothing to estimate"
                )
            return VarianceSum(contrasts / sizes[:, None, None], -2 * np.log(sizes), vacant), plain
        lengths = np.linalg.norm(contrasts, axis=2, keepdims=True)
        _, sizes, basis = np.linalg.svd(contrasts / (lengths + 1e-300), full_matrices=False)
        is_dependent = (sizes[:, -1] < 1e3 * self.noise) | (sizes.shape[1] < contrasts.shape[1])
        if is_dependent.any():
            raise DesignError(
                "Ds needs linearly independent contrasts, but under "
                f"{ensemble.name(int(is_dependent.argmax()))} they are not; drop one of them, or "
                "use LOptimal"
            )
        log_unit = -2 * np.log(sizes * lengths[..., 0]).mean(axis=1)
        return PartVolume(basis, log_unit, vacant), 1 / sizes[:, -1]

    def warn_of_doubts(self, ensemble: Ensemble) -> None:
        if self.dropped.max() > 16 * EPS:
            guess = int(self.dropped.argmax())
            warn(
                f"under {ensemble.name(guess)} the candidates were taken to have rank "
                f"{self.ranks[guess]}. That is not exact, but too close to tell from rounding, and "
                "the result holds only if it is meant exactly. If not, centre and rescale the data"
            )
