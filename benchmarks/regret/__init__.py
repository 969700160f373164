"""Regret of the bandit policies, by simulation: `python -m benchmarks.regret --help`."""
