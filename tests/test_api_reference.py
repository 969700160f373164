"""The API page names everything public, with the arguments and the return types that it has."""

import inspect
import re
from functools import reduce
from pathlib import Path

import pytest

import bandits
import designlab

PAGE = (Path(__file__).parents[1] / "docs" / "api.md").read_text(encoding="utf-8")
OWNERS = (designlab, designlab.plots, designlab.testing, bandits, bandits.Study)


@pytest.mark.parametrize(
    "package", [designlab, designlab.plots, designlab.testing, designlab.command_line, bandits]
)
def test_every_public_name_loads_and_is_in_the_reference(package):
    words = set(re.findall(r"\w+", PAGE))
    assert [
        name for name in package.__all__ if not getattr(package, name) or name not in words
    ] == []


def faults(row):
    """Of one row of a table: a call, and what it returns."""
    calls, returns = row.split("|")[1:3]
    for name, listed in re.findall(r"`([\w.]+)\(([^`]*)\)`", calls):
        owner = next(each for each in OWNERS if hasattr(each, name.partition(".")[0]))
        function = reduce(getattr, name.split("."), owner)
        signature = inspect.signature(function)
        real = [
            each for each in signature.parameters.values() if each.name not in ("self", "options")
        ]
        names = [p.name for p in real if p.kind is not p.KEYWORD_ONLY]
        names += ["*"] * any(p.kind is p.KEYWORD_ONLY for p in real)
        names += [p.name for p in real if p.kind is p.KEYWORD_ONLY]
        stated = [part.strip().partition("=")[0] for part in listed.split(",") if part]
        if "..." in stated:
            names, stated = names[: stated.index("...")], stated[: stated.index("...")]
        if stated != names:
            yield f"{name} takes {names}"
        if not inspect.isclass(function):
            annotation = signature.return_annotation
            kind = re.match(r"(?:\w+\.)*(\w+)", getattr(annotation, "__name__", str(annotation)))[1]
            kind = {
                "Self": name.partition(".")[0],
                "Iterator": "context",
                "NDArray": "ndarray",
            }.get(kind, kind)
            if not re.search(rf"\b{kind}\b", returns.partition(":")[0]):
                yield f"{name} returns {kind}"


def test_arguments_and_return_types_are_the_real_ones():
    rows = [line for line in PAGE.splitlines() if re.match(r"\| `[\w.]+\(", line)]
    assert len(rows) > 40
    assert [fault for row in rows for fault in faults(row)] == []


def test_a_wrong_row_is_noticed():
    assert list(faults("| `plot_regret(results, *, title, ax)` | `Axes` |")) == [
        "plot_regret returns Figure"
    ]
    assert len(list(faults("| `apportion(n_runs, weights)` | `ndarray` |"))) == 1
