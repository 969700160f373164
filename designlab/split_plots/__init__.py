"""Whole runs in plots that share a random effect: the search, and the bound."""
