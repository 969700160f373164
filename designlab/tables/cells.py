"""The cells of one column, as the rules for types see them."""

import math
from collections.abc import Callable
from typing import Any

Convert = Callable[[list[str]], list[Any]]
"""From filled cells to their values."""


class Cells:
    def __init__(self, cells: list[str]) -> None:
        self._cells = cells
        self.examples = [*filter(None, dict.fromkeys(cells))]
        """In order, filled cells that stand for all the others in every rule."""

    def position(self, example: str) -> int:
        return self._cells.index(example)

    def values(self, convert: Convert, mark: str) -> Any:
        """`convert` reads numbers under `mark`, if there is one. An empty cell is NaN."""
        values = dict(zip(self.examples, convert(self.examples), strict=True))
        return [values.get(cell, math.nan) for cell in self._cells]

    def text(self) -> str:
        """A column of numbers with one cell on each line, perhaps with spaces around it."""
        return "\n".join(self._cells)
