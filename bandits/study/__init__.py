"""Policies run against the real world, from one SQLite file."""
