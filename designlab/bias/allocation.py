"""What the two kinds of bias design have in common."""

from typing import TYPE_CHECKING

import numpy as np

from designlab.checks import Floats, Indices

if TYPE_CHECKING:
    import pandas as pd


class Allocated:
    allocation: Floats

    @property
    def support(self) -> Indices:
        return np.flatnonzero(self.allocation)

    def to_frame(self) -> "pd.DataFrame":
        """One row per support point, indexed by its position among the actions."""
        import pandas as pd

        index = pd.Index(self.support, name="candidate")
        return pd.DataFrame({"allocation": self.allocation[self.support]}, index)
