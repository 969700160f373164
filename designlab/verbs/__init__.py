"""The public functions of the core. Only these turn what callers pass into a problem."""
