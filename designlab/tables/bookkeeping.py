"""The columns of a sheet of runs that are no factors: designlab's own, and other programs'."""

from __future__ import annotations

import itertools
import re
from typing import TYPE_CHECKING, Any, Literal

from designlab.names import folded

if TYPE_CHECKING:
    import pandas as pd

Role = Literal[
    "run order",
    "standard order",
    "blocks",
    "whole plots",
    "subplots",
    "individuals",
    "results",
    "notes",
]

# Matched against a name without its case, spaces and punctuation. No factor is called any of these.
_CERTAIN: dict[Role, str] = {
    "run order": "runorder|runno|runnumber",
    "standard order": "(std|standard)order|runnoinstdorder|runnostdrp",
    "blocks": "randomblock",
    "whole plots": "wholeplots?",
    "subplots": "subplots?",
    "notes": "(pt|point|space|build)type|centerpt|sourcerow",
}
# A factor might be called one of these, so they count only on a sheet that is known to be one.
_ON_A_SHEET: dict[Role, str] = {
    "blocks": "blocks?|blk",
    "results": r"response(\d.*)?|(fits|resi|sres|tres)\d*",
    "notes": "comments?|rowstatus",
}
# These count only if they number the rows from 1, in any order.
_IF_COUNTING: dict[Role, str] = {
    "run order": "order|(trial|exp|experiment)(no|number)?",
    "standard order": "std",
}


def _key(name: object) -> str:
    return re.sub(r"[\W_]", "", folded(str(name)))


def _named_role(name: object, patterns: dict[Role, str]) -> Role | None:
    return next((role for role, text in patterns.items() if re.fullmatch(text, _key(name))), None)


def is_plot_column(name: object) -> bool:
    return _named_role(name, _CERTAIN) in ("whole plots", "subplots")


def _are_whole(cells: pd.Series[Any]) -> bool:
    return cells.dtype.kind in "iuf" and not (cells.dropna() % 1).any()


def _are_patterns(cells: pd.Series[Any]) -> bool:
    """JMP spells each run with one sign per factor, as in +−0, or one digit, as in 132."""
    texts = cells.dropna().astype(str)
    is_signs = texts.str.fullmatch("[-−+0aA1-9]+").all() and texts.str.contains("[-−+]").any()
    is_digits = texts.str.fullmatch("[1-9]{2,}").all() and texts.str.len().nunique() == 1
    return bool(is_signs or is_digits)


def _are_blocks(cells: pd.Series[Any]) -> bool:
    """Programs number blocks from 1. Levels such as 2, 4 and 8 count something."""
    levels = sorted(cells.dropna().unique()) if _are_whole(cells) else None
    return levels == list(range(1, cells.nunique() + 1)) or cells.dtype.kind == "O"


def bookkeeping(table: pd.DataFrame) -> dict[str, Role]:
    """The role of each column that Minitab, JMP, Design-Expert, R or designlab adds to a design."""
    keys = {_key(name): name for name in sorted(table.columns, key=lambda name: len(str(name)))}
    roles = {name: _named_role(name, _CERTAIN) for name in table.columns}
    if "run" in keys and _are_whole(runs := table[keys["run"]]) and runs.dropna().is_unique:
        roles[keys["run"]] = "run order"
        if "std" in keys and _are_whole(table[keys["std"]]):
            roles[keys["std"]] = "standard order"
            # Design-Expert's names for a whole plot and for a point, which come before Run.
            own: dict[str, Role] = {"Group": "whole plots", "ID": "notes"}
            before = table.columns[: list(table).index(keys["run"])]
            roles |= {name: own[name] for name in before if name in own}
    for name in table.columns if len(table) > 5 else ():
        role = _named_role(name, _IF_COUNTING)
        if role and set(table[name]) == set(range(1, len(table) + 1)):
            roles[name] = role
    if "Pattern" in roles and _are_patterns(table["Pattern"]):
        roles["Pattern"] = "notes"
    if "runnostdrp" in keys and "name" in keys:  # R's export.design
        roles[keys["name"]] = "notes"
    if "pttype" in keys and "wp" in keys:  # Minitab's split plots
        roles[keys["wp"]] = "whole plots"
    for name, following in itertools.pairwise(table.columns):
        if (_key(name), _key(following)) == ("individual", "sourcerow"):  # a bias plan's sheet
            roles[name] = "individuals"
    for name in filter(is_plot_column, table.columns):
        if f"{name}_" in roles:  # that one stands in for the plain name, which a factor has
            roles[name] = None
    if any(roles.values()):
        # Of `block` and `block_`, the longer stands in for the plain name, which a factor has.
        for name in keys.values():
            roles[name] = roles[name] or _named_role(name, _ON_A_SHEET)
    elif "Blocks" in roles and _are_blocks(table["Blocks"]):
        roles["Blocks"] = "blocks"
    return {name: role for name, role in roles.items() if role}


def columns_for(role: Role, table: pd.DataFrame) -> list[str]:
    return [name for name, found in bookkeeping(table).items() if found == role]
