"""What programs can rely on: names, signatures, flags and JSON keys, read from the running code.

`python -m tests.release.surface > tests/release/COMMIT.json` records a release.
"""

import argparse
import contextlib
import dataclasses
import importlib
import inspect
import io
import json
import shlex
import tempfile
from pathlib import Path
from unittest import mock

_GRID = "--factor a=-1:1:3 b=-1:1:3 --model a+b"
_PEOPLE = "people.csv --group team --model x"
_FILES = {
    "people.csv": "x,team,gap\n1,p,0.1\n2,m,0.2\n-1,p,2\n4,m,1\n",
    "runs.csv": "a,b,response\n-1,-1,1\n1,-1,2.2\n-1,1,2.9\n1,1,4.3\n0,0,2.4\n0,0,2.7\n",
    "other.csv": "a,b\n-1,-1\n1,-1\n-1,1\n1,1\n",
}
_COMMANDS = [
    f"designlab solve {_GRID} --json",
    f"designlab solve {_GRID} --runs 6 --json",
    f"designlab solve {_GRID} --blocks 2x4 --json",
    f"designlab solve {_GRID} --cost 2+a --budget 20 --json",
    f"designlab evaluate runs.csv {_GRID} --effect 1 --omitted interactions --json",
    f"designlab evaluate runs.csv other.csv {_GRID} --json",
    f"designlab evaluate {_GRID} --effect 3 --json",
    "designlab fit runs.csv --model a+b --predict other.csv --json",
    f"designlab bias {_PEOPLE} --precision 0.5 --json",
    f"designlab bias {_PEOPLE} --gaps gap --precision 0.5 --json",
    f"bandits init study.db {_PEOPLE} --horizon 50 --noise 1 --seed 1",
    "bandits status study.db --json",
]


def _parameters(function):
    """Per argument: its position unless it is keyword-only, and its default if it has one."""
    described = {}
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        facts = {"kind": parameter.kind.name}
        if parameter.kind is not parameter.KEYWORD_ONLY:
            facts["position"] = position
        if parameter.default is not parameter.empty:
            facts["default"] = repr(parameter.default)
        described[parameter.name] = facts
    return described


def _class_members(name, cls):
    fields = (
        [field.name for field in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else []
    )
    for member in sorted({*dir(cls), *fields}):
        if not member.startswith("_") and not hasattr(Exception, member):
            value = getattr(cls, member, None)
            is_method = inspect.isfunction(value) or inspect.ismethod(value)
            yield f"{name}.{member}", _parameters(value) if is_method else None


def names():
    """{name: its arguments, or None if it takes none from users}"""
    found = {}
    for package in ("designlab", "designlab.plots", "designlab.checks", "bandits"):
        module = importlib.import_module(package)
        own = [k for k, v in vars(module).items() if getattr(v, "__module__", None) == package]
        for short in getattr(module, "__all__", own):
            name, value = f"{package}.{short}", getattr(module, short)
            is_error = inspect.isclass(value) and issubclass(value, Exception)
            if not short.startswith("_"):
                found[name] = _parameters(value) if callable(value) and not is_error else None
            if inspect.isclass(value):
                found.update(_class_members(name, value))
    return found


def _main(program):
    return importlib.import_module(f"{program}.cli").main


def _parser(program):
    stop = mock.patch.object(
        argparse.ArgumentParser, "parse_known_args", autospec=True, side_effect=SystemExit
    )
    with stop as parse, contextlib.suppress(SystemExit):
        _main(program)([])
    return parse.call_args.args[0]


def flags():
    """{command: {flag, or a positional argument's number: how it is given}}"""
    found = {}
    for program in ("designlab", "bandits"):
        parser = _parser(program)
        commands = next(action.choices for action in parser._actions if action.choices)
        for name, command in {"": parser, **commands}.items():
            options = found[f"{program} {name}".strip()] = {}
            positional = [action for action in command._actions if not action.option_strings]
            for action in command._actions:
                for flag in action.option_strings or [str(positional.index(action))]:
                    options[flag] = {
                        "nargs": action.nargs,
                        "required": action.required,
                        "default": repr(action.default),
                        "choices": sorted(map(str, action.choices or ())),
                    }
    return found


def _keys(value, path=""):
    if isinstance(value, list):
        return {key for entry in value for key in _keys(entry, f"{path}[]")}
    if isinstance(value, dict):
        return {path} | {k for name, entry in value.items() for k in _keys(entry, f"{path}.{name}")}
    return {path}


def json_keys():
    found = {}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name, content in _FILES.items():
            Path(name).write_text(content, encoding="utf-8")
        for command in _COMMANDS:
            program, *arguments = shlex.split(command)
            with contextlib.redirect_stdout(io.StringIO()) as printed:
                assert _main(program)(arguments) == 0, command
            if "--json" in arguments:
                found[command] = sorted(_keys(json.loads(printed.getvalue())))
    return found


if __name__ == "__main__":
    parts = {"names": names(), "flags": flags(), "json_keys": json_keys()}
    lines = [
        f"{json.dumps(part)}: {{\n"
        + ",\n".join(f" {json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
        + "\n}"
        for part, entries in parts.items()
    ]
    print("{" + ",\n".join(lines) + "}")
