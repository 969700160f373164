"""Programs written against a release keep working: its surface may grow, and nothing else."""

import json
from pathlib import Path

import pytest

from tests.release import surface

RELEASES = sorted(Path(__file__).parent.glob("*.json"))


@pytest.fixture(params=RELEASES, ids=lambda path: path.stem)
def released(request):
    return json.loads(request.param.read_text(encoding="utf-8"))


def broken_arguments(old, new):
    # No caller can tell where **options stands.
    old = {n: {"kind": f["kind"]} if f["kind"] == "VAR_KEYWORD" else f for n, f in old.items()}
    changed = [name for name, facts in old.items() if facts.items() - new.get(name, {}).items()]
    optional = ("VAR_POSITIONAL", "VAR_KEYWORD")
    return changed + [
        name
        for name, facts in new.items()
        if name not in old and "default" not in facts and facts["kind"] not in optional
    ]


def broken_flags(old, new):
    def still_works(was, now):
        return (
            (was["nargs"], was["default"]) == (now["nargs"], now["default"])
            and was["required"] >= now["required"]
            and (not now["choices"] or set() < set(was["choices"]) <= set(now["choices"]))
        )

    changed = [flag for flag in old if flag not in new or not still_works(old[flag], new[flag])]
    return changed + [flag for flag in new if flag not in old and new[flag]["required"]]


def test_names_and_signatures(released):
    today = surface.names()
    assert released["names"].keys() - today.keys() == set()
    for name, arguments in released["names"].items():
        if arguments is not None:
            assert broken_arguments(arguments, today[name]) == [], name


def test_flags(released):
    today = surface.flags()
    # It is now gathered into a list. That one response is still maximised has a test of its own.
    today["designlab fit"]["--goal"]["default"] = repr("max")
    for command, options in released["flags"].items():
        assert broken_flags(options, today[command]) == [], command


def test_json_keys(released):
    today = surface.json_keys()
    for command, keys in released["json_keys"].items():
        assert set(keys) - set(today[command]) == set(), command


def test_breaks_are_noticed():
    a, b = {"kind": "POSITIONAL_OR_KEYWORD", "position": 0}, {"kind": "KEYWORD_ONLY"}
    old = {"a": a, "b": b | {"default": "1"}}
    assert broken_arguments(old, old | {"c": b | {"default": "None"}}) == []
    assert broken_arguments(old, old | {"c": b}) == ["c"]
    assert broken_arguments(old, {"a": a | {"position": 1}, "b": b | {"default": "2"}}) == [
        "a",
        "b",
    ]
    flag = {"nargs": None, "required": False, "default": "None", "choices": ["x", "y"]}
    assert broken_flags({"-f": flag}, {"-f": flag | {"choices": ["x", "y", "z"]}}) == []
    for change in ({"choices": ["x"]}, {"required": True}, {"default": "1"}, {"nargs": 2}):
        assert broken_flags({"-f": flag}, {"-f": flag | change}) == ["-f"]
