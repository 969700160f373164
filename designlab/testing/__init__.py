"""An independent check of the proofs, and Hypothesis strategies for testing bounds of your own."""

from designlab.testing.strategies import biased_actions, candidates, gaps, weights
from designlab.testing.verification import verify

__all__ = ["biased_actions", "candidates", "gaps", "verify", "weights"]
