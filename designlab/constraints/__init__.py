"""Restrictions on a design."""
