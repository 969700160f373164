"""A seeded hunt for false certificates, judged in exact rational arithmetic."""
