"""WholeRunSet on a design."""
