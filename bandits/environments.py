"""Feedback for a batch, drawn exactly as sums, at a cost that does not grow with the counts."""

import numpy as np

from bandits.actions import Floats
from bandits.batch import Batch
from bandits.instances import Instance
from bandits.seeds import Seed, entropy_of, stream


class Environment:
    """Answers batches with an instance's noisy, biased feedback."""

    def __init__(self, instance: Instance, *, rng: Seed = None) -> None:
        self._instance = instance
        self._random = stream(entropy_of(rng))

    def pull(self, batch: Batch) -> Floats:
        """The total feedback of each arm of the batch, as `Policy.tell` takes it."""
        instance, counts = self._instance, batch.counts
        if instance.residuals is not None:
            evenly = np.full(len(instance.residuals), 1 / len(instance.residuals))
            noise = self._random.multinomial(counts, evenly) @ instance.residuals
        elif instance.noise_model == "bounded":
            noise = instance.noise * (2 * self._random.binomial(counts, 0.5) - counts)
        else:
            noise = instance.noise * np.sqrt(counts) * self._random.standard_normal(len(counts))
        return np.asarray(counts * instance.mean_feedback[batch.arms] + noise)
