import numpy as np
import pandas as pd
import pytest

import designlab as dl

COMPOSITE = pd.DataFrame(
    {
        "Temp": [160, 180, 160, 180, 170, 170, 160, 180, 170, 170, 170, 170],
        "Time": [25, 25, 35, 35, 30, 30, 30, 30, 25, 35, 30, 30],
        "Yield": [55.5, 59.9, 57.2, 61.8, 59.9, 59.9, 65.1, 68.5, 67.0, 69.2, 68.3, 68.0],
    }
)
STANDARD, ORDER = np.arange(1, 13), [3, 1, 5, 2, 6, 4, 9, 12, 7, 10, 8, 11]
BLOCKS = np.repeat([1, 2], 6)
PATTERNS = ["−−", "+−", "−+", "++", "00", "00", "a0", "A0", "0a", "0A", "00", "00"]
KINDS = [1, 1, 1, 1, 0, 0, -1, -1, -1, -1, 0, 0]
PROGRAMS = {
    "Minitab": {"StdOrder": STANDARD, "RunOrder": ORDER, "PtType": KINDS, "Blocks": BLOCKS},
    "JMP": {"Pattern": PATTERNS, "Block": BLOCKS},
    "Design-Expert": {
        "Std": STANDARD,
        "Block": [f"Block {block}" for block in BLOCKS],
        "Run": ORDER,
        "Space Type": [["Center", "Factorial", "Axial"][kind] for kind in KINDS],
    },
    "rsm": {"run.order": ORDER, "std.order": STANDARD, "Block": BLOCKS},
    "DoE.base": {
        "name": STANDARD,
        "run.no.in.std.order": STANDARD,
        "run.no": ORDER,
        "run.no.std.rp": STANDARD + 0.1,
        "Blocks": BLOCKS,
    },
    "FrF2": {"Blocks": BLOCKS},
}


def sheet_of(program):
    return pd.DataFrame(PROGRAMS[program]).join(COMPOSITE)


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_named_model_passes_over_the_columns_that_programs_add(program):
    candidates = dl.Candidates.from_table(sheet_of(program), "Yield ~ linear")
    assert list(candidates.types) == ["Temp", "Time"]


@pytest.mark.parametrize(
    "column",
    [{"Blocks": [2, 4, 8]}, {"Pattern": ["dots", "dots", "stripes"]}, {"run": [1, 1, 2]}],
)
def test_a_factor_may_have_the_name_of_such_a_column(column):
    table = pd.DataFrame(column).merge(pd.DataFrame({"x": [0, 1]}), how="cross")
    assert list(dl.Candidates.from_table(table, "linear").types) == [*column, "x"]
