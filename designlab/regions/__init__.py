"""Designs over a region, whose runs are found and bounded without being listed."""
