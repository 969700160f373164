"""Weights for D, G and sums of variances, without constraints, where the optimal M is regular.

`ascent`, `steps` and `entering` are written in the part of NumPy that numba compiles, over the
operations in `dense`. So the same source serves "auto" as it stands, and "compiled".
"""
