"""The criteria: one file for each family, with all that is particular to it, and one registry."""
