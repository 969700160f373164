"""The shape of the source: imports run one way, and each concept has one home."""

import ast
import re
from collections import Counter
from pathlib import Path

import designlab
from designlab.criteria.registry import CRITERIA

ROOT = Path(__file__).parents[1]
SOURCES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): ast.parse(path.read_text("utf-8"))
    for package in ("designlab", "bandits")
    for path in (ROOT / package).rglob("*.py")
}
DESIGNLAB = {name: tree for name, tree in SOURCES.items() if name.startswith("designlab")}


def layers():
    """The manual's table is the rule: each part imports only from those named before it."""
    page = (ROOT / "docs" / "development.md").read_text("utf-8")
    table = page.partition("## Layers")[2].partition("\n## ")[0]
    cells = [line.split("|")[1] for line in table.splitlines() if line.startswith("|")]
    return [name for cell in cells for name in re.findall(r"`(\w+)", cell)]


def imports(tree):
    """Dotted names, whether they are imported at the top, in a function or only for types."""
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def parts_used(tree):
    """Using the package's own front door counts as using all that stands behind it."""
    dotted = [name.split(".") for name in imports(tree) if name.split(".")[0] == "designlab"]
    return {parts[1] if len(parts) > 1 else "present" for parts in dotted}


def test_imports_run_one_way():
    order = layers()
    assert {name.split(".")[1] for name in DESIGNLAB} == {*order, "__init__"}
    for name, tree in DESIGNLAB.items():
        own = name.split(".")[1]
        earlier = order[: order.index(own) + 1] if own in order else []
        assert parts_used(tree) <= set(earlier), name
        assert not any(used.startswith("bandits") for used in imports(tree)), name


def test_solvers_and_the_search_know_nothing_of_tables_and_models():
    for name, tree in DESIGNLAB.items():
        if name.split(".")[1] in ("solvers", "exact"):
            assert not parts_used(tree) & {"tables", "models"}, name


def test_bandits_uses_only_public_names():
    public = set(designlab.__all__)
    for name, tree in SOURCES.items():
        if name.startswith("bandits"):
            used = {
                tuple(each.split(".")[1:])
                for each in imports(tree)
                if each.startswith("designlab.")
            }
            text = ast.unparse(tree)
            used |= {(each,) for each in re.findall(r"\bdl\.(\w+)", text)}
            assert used <= {(each,) for each in public}, name
            assert set(re.findall(r"\bcommand_line\.(\w+)", text)) <= set(
                designlab.command_line.__all__
            )


def test_verify_imports_nothing_that_computes_a_result():
    classes = {name for name in designlab.__all__ if isinstance(getattr(designlab, name), type)}
    for name, tree in DESIGNLAB.items():
        if name.startswith("designlab.testing.") and not name.endswith("strategies"):
            outside = [each for each in imports(tree) if re.match(r"designlab(?!\.testing)", each)]
            assert {each.rpartition(".")[2] for each in outside} <= classes, name


def test_nothing_switches_on_a_criterion_outside_its_file_and_the_registry():
    general = ("objective", "criterion", "exchange", "targets", "registry")
    homes = {
        node.name: name
        for name, tree in DESIGNLAB.items()
        if name.startswith("designlab.criteria.") and not name.endswith(general)
        for node in tree.body
        if isinstance(node, ast.ClassDef)
    }
    assert {"Determinant", "PhiOptimal", "KieferWolfowitz"} <= homes.keys()
    names = list(CRITERIA)
    for name, tree in SOURCES.items():
        # The independent check may not ask a criterion for its own formulas.
        is_exempt = name.endswith(".registry") or name.startswith("designlab.testing.")
        for node in () if is_exempt else ast.walk(tree):
            is_test = isinstance(node, ast.Compare | ast.MatchValue) or (
                isinstance(node, ast.Call)
                and ast.unparse(node.func) in ("isinstance", "issubclass")
            )
            for part in ast.walk(node) if is_test else ():
                assert homes.get(getattr(part, "id", None), name) == name, ast.unparse(node)
                # NumPy has a kind "c", and a formula has the function I.
                if getattr(part, "value", None) in names:
                    text = ast.unparse(node)
                    assert "dtype.kind" in text or name.endswith(("formula", "hierarchy")), text


def test_one_function_derives_every_status():
    derivers = {
        (name, node.name)
        for name, tree in SOURCES.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef)
        and {"optimal", "feasible", "suboptimal"}
        & {
            child.value
            for parent in ast.walk(node)
            for child in ast.iter_child_nodes(parent)
            if isinstance(child, ast.Constant) and not isinstance(parent, ast.Compare)
        }
    }
    assert derivers == {("designlab.certificate", "status_of")}


def test_no_two_classes_share_a_name():
    names = Counter(
        node.name
        for tree in SOURCES.values()
        for node in tree.body
        if isinstance(node, ast.ClassDef)
    )
    assert [name for name, count in names.items() if count > 1] == []


def test_numba_is_imported_only_by_its_public_modules():
    used = {name for tree in SOURCES.values() for name in imports(tree) if name.startswith("numba")}
    assert {name.rpartition(".")[0] for name in used} <= {"", "numba", "numba.extending"}
