"""Branch and bound: the proof that no whole runs beat a design."""
