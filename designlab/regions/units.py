"""Units, such as patients or batches, each of which can be run only so often."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from designlab.allocation import Allocation
from designlab.checks import Floats, positive_number
from designlab.constraints.specification import Constraints
from designlab.errors import DesignError, InfeasibleError
from designlab.models.region.model import RegionModel
from designlab.names import find_name, matching_names
from designlab.tables.columns import label_text
from designlab.tables.numbers import is_number, to_number
from designlab.wording import counted


def _keys(table: pd.DataFrame) -> list[tuple[str, ...]]:
    """The same, whether or not a sheet has turned a label such as 007 into a number."""

    def text(value: Any) -> str:
        own = label_text(value)
        return label_text(to_number(own, ".")) if is_number(own, ".") else own

    return [tuple(map(text, row)) for row in table.to_numpy(object)]


def uses(model: RegionModel, runs: Allocation | None) -> Floats:
    """How often each unit is run. Units that the runs do not tell apart take turns."""
    units = model.region.axes[0].table
    assert units is not None
    settings = pd.DataFrame() if runs is None or runs.settings is None else runs.settings
    shared = [name for name in units.columns if matching_names(name, settings.columns)]
    if runs is None or not shared:
        return np.zeros(len(units))
    done = settings[[find_name(name, settings.columns) for name in shared]]
    totals: dict[tuple[str, ...], float] = defaultdict(float)
    for key, amount in zip(_keys(done), runs.amounts, strict=True):
        totals[key] += amount
    own = pd.Series(_keys(units[shared]))
    alike, each = own.groupby(own), np.array([totals[key] for key in own])
    return np.asarray(np.ceil((each - alike.cumcount()) / alike.transform("size") - 1e-9) + 0.0)


def runs_left(model: RegionModel, existing: Allocation | None, max_repeats: Any) -> Floats:
    most = 1 if max_repeats is None else positive_number(max_repeats, "max_repeats")
    return (most - uses(model, existing)).clip(0)


def room(model: RegionModel, left: Floats) -> float:
    """In those units to which the conditions leave a setting."""
    return float(left[np.unique(model.probe[:, 0]).astype(np.intp)].sum())


def with_units(model: RegionModel, given: Constraints) -> Constraints:
    """Each unit is a group, with a quota."""
    if given.groups is not None or given.quotas is not None:
        raise DesignError("quotas do not go with units, each of which has a quota of one")
    most = room(model, left := runs_left(model, given.existing, given.max_repeats))
    n_runs = given.n_runs or (None if given.budget else most)
    if not most or (n_runs and positive_number(n_runs, "n_runs") > most):
        fewer = ", some of them already run or ruled out," * bool(
            most < len(left) * left.max(initial=1)
        )
        raise InfeasibleError(
            f"{len(left):,} units{fewer} can give no more than {counted(most, 'run')}; "
            "max_repeats says how often a unit may be used in all"
        )
    quotas = {str(unit): (0, count) for unit, count in enumerate(left.tolist())}
    return replace(given, n_runs=n_runs, max_repeats=None, quotas=quotas)
