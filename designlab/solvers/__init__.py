"""Solvers only propose. Their answers count once the certificate has been recomputed."""
