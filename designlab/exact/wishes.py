"""What whole runs are asked to be, besides good for a criterion and within restrictions."""

from dataclasses import dataclass

from designlab.checks import Counts


@dataclass(frozen=True)
class Wishes:
    block_sizes: Counts | None
    center_points: int
    replicates: int
    omitted: str | None
    sacrifice: float
    tol: float
    restarts: float | None
    """None for the usual effort."""
    deadline: float
    seed: int

    @property
    def are_special(self) -> bool:
        return bool(self.center_points or self.replicates) or self.omitted is not None
