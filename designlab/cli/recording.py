"""The options of `solve` as a record holds them, and back."""

import argparse
import os
from collections.abc import Callable
from pathlib import Path, PureWindowsPath
from typing import Any, NoReturn

from designlab.cli.guesses import names_a_file
from designlab.cli.options import flag
from designlab.criteria.registry import OPTIONS
from designlab.errors import DesignError
from designlab.models.ranges import Range

Configure = Callable[[argparse.ArgumentParser], None]

# A time limit is left out, because the restarts that it allowed say more.
_NOT_RECORDED = ("out", "report", "repeat", "no_record", "time_limit")
_SEVERAL_IN_ONE = (
    *("blocks", "whole_plots", "subplots", "variance_ratio"),
    *("parameters", "covariance", "chances"),
)
_ROWS = {name: option.words for name, option in OPTIONS.items() if option.kind == "rows"}


class _QuietParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise DesignError(message)


def _parser(configure: Configure) -> tuple[argparse.ArgumentParser, dict[str, Any]]:
    """With the defaults of the options that are recorded."""
    parser = _QuietParser(add_help=False, allow_abbrev=False)
    configure(parser)
    defaults = vars(parser.parse_args([]))
    return parser, {name: defaults[name] for name in defaults if name not in _NOT_RECORDED}


def _text(value: Any) -> str:
    match value:
        case tuple():
            return "=".join(_text(part) for part in value if part is not None)
        case list():
            return ",".join(map(_text, value))
        case dict():
            return _text(list(value.items()))
        case Range():
            return f"{_text(value.low)}:{_text(value.high)}"
        case float():
            return repr(value).removesuffix(".0")
    return str(value)


def spelled(name: str, value: Any) -> Any:
    """A list stands for a flag that is repeated."""
    if isinstance(value, list) and name not in _SEVERAL_IN_ONE:
        return value if name == "rival" else list(map(_text, value))
    return value if isinstance(value, int | float) else _text(value)


def _with_paths(name: str, value: Any, moved: Callable[[str], str], folder: Path) -> Any:
    """Each file's name within an option's value, `moved`. They are relative to the folder."""

    def guess(text: Any) -> Any:
        is_path = isinstance(text, str) and (_is_rooted(text) or names_a_file(str(folder / text)))
        return moved(text) if is_path else text

    if isinstance(value, list):
        if name == "rival":
            return [[*each[:1], *map(guess, each[1:])] for each in value]
        return [_with_paths(name, each, moved, folder) for each in value]
    if name in ("table", "existing", "prior") or (name in _ROWS and value not in _ROWS[name]):
        return moved(value)
    return guess(value) if name == "parameters" else value


def _is_rooted(path: str) -> bool:
    return path.startswith(("/", "\\")) or PureWindowsPath(path).is_absolute()


def recorded(args: argparse.Namespace, configure: Configure, folder: Path) -> dict[str, Any]:
    """The options that are not at their defaults, for a record in that folder."""

    def relative(path: str) -> str:
        try:
            return Path(os.path.relpath(os.path.realpath(path), folder.resolve())).as_posix()
        except ValueError:  # on another drive
            return Path(path).name

    return {
        flag(name)[2:]: _with_paths(name, spelled(name, value), relative, Path())
        for name, default in _parser(configure)[1].items()
        if (value := getattr(args, name)) != default or name == "seed"
    }


def _arguments(name: str, value: Any) -> list[str]:
    """No value can pass for a flag."""
    if isinstance(value, bool):
        return [flag(name)] if value else [flag("no_prove")] * (name == "prove")
    if name == "rival":
        words = ([f" {w}" if w.startswith("-") else w for w in each] for each in value)
        return [word for each in words for word in (flag(name), *each)]
    values = value if isinstance(value, list) else [value]
    if not all(isinstance(each, str | int | float) for each in values):
        raise TypeError
    return [f"{flag(name)}={each}" for each in values]


def options_in(options: dict[str, Any], configure: Configure, folder: Path) -> dict[str, Any]:
    """Checked and read as they would be on the command line."""

    def placed(path: str) -> str:
        if _is_rooted(path):
            raise DesignError(f"a record names files from its own folder, which {path!r} does not")
        if os.path.exists(found := folder / path) and not found.is_file():
            raise DesignError(f"{path!r} is not an ordinary file")
        return str(found)

    (parser, defaults), found = _parser(configure), {}
    for key, value in options.items():
        if (name := key.replace("-", "_")) not in defaults:
            raise DesignError(f"{key!r} is no option that a record can hold")
        try:
            value = _with_paths(name, value, placed, folder)
            arguments = ["--", os.fspath(value)] if name == "table" else _arguments(name, value)
            found[name] = getattr(parser.parse_args(arguments), name)
        except (TypeError, AttributeError, KeyError):
            raise DesignError(f"the option {key!r} cannot be {options[key]!r}") from None
    return {name: value for name, value in found.items() if value is not None}
