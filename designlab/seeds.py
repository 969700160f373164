"""Seeds. None is seed 0, so that the same call gives the same answer."""

import numpy as np

from designlab.errors import DesignError

Seed = int | np.random.Generator | np.random.SeedSequence | None


def generator_of(rng: Seed) -> np.random.Generator:
    try:
        return np.random.default_rng(0 if rng is None else rng)
    except (TypeError, ValueError):
        raise DesignError(
            f"rng must be a whole number from 0 up, or a NumPy generator, not {rng!r}"
        ) from None


def seed_of(rng: Seed) -> int:
    """One number from which every walk's random stream derives. A generator is advanced."""
    return int(generator_of(rng).integers(2**63))
