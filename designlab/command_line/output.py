"""What a command writes: JSON for programs, and files that replace nothing of value."""

import json
import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from designlab.errors import DesignError
from designlab.tables.writing import replaced_table as replaced_table


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(entry) for entry in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def as_json(data: Mapping[str, Any]) -> str:
    """Strict JSON: NaN and infinity become null, and dates become text."""
    return json.dumps(_plain(data), default=str)


def require_new_targets(targets: Mapping[str, Any], inputs: Sequence[str | Path]) -> None:
    """Refuse output that cannot be written, or is an input, before any work is done.

    `targets` maps each flag to its path, or to None.
    """
    paths = {flag: path for flag, path in targets.items() if path is not None}
    for path in paths.values():
        if any(is_same_file(path, source) for source in inputs):
            raise DesignError(
                f"{path} is one of the input files; choose another name for the output"
            )
        if os.path.isdir(path) or not os.path.isdir(os.path.dirname(path) or "."):
            raise DesignError(f"cannot write {path}: give a file's name, in a folder that exists")
    if len(set(map(os.path.realpath, paths.values()))) < len(paths):
        raise DesignError(f"{' and '.join(paths)} name the same file")


def is_same_file(first: str | Path, second: str | Path) -> bool:
    """One file may go by several names, such as runs.csv and ./runs.csv."""
    return os.path.exists(first) and os.path.exists(second) and os.path.samefile(first, second)
