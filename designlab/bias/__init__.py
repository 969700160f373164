"""Designs that measure a bias: the cheapest for known gaps, and the safest for unknown ones."""
