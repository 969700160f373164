"""Independent random streams, each a function of one seed and its own position."""

import numbers

import numpy as np

import designlab as dl

Seed = int | np.random.Generator | np.random.SeedSequence | None


def entropy_of(seed: Seed) -> int:
    """The integer behind all later draws. A Generator is drawn from once; None is a fresh seed."""
    if isinstance(seed, numbers.Integral) and not isinstance(seed, bool) and int(seed) >= 0:
        return int(seed)
    if seed is None or isinstance(seed, np.random.Generator | np.random.SeedSequence):
        return int(np.random.default_rng(seed).integers(2**63))
    raise dl.DesignError(f"a seed must be a whole number >= 0 or a numpy Generator, not {seed!r}")


def stream(entropy: int, *position: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(entropy, spawn_key=position))
