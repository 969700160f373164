"""Fill in the options that a command was not given from a sheet's record, and say which."""

import argparse
import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Any

import pandas as pd

from designlab import command_line
from designlab.cli.options import PER_CANDIDATE, flag, sheet_for
from designlab.cli.recording import Configure, options_in, spelled
from designlab.command_line.output import is_same_file
from designlab.criteria.registry import CRITERIA
from designlab.errors import DesignError, naming, warn
from designlab.models.formula import NAMED_MODELS
from designlab.models.ranges import Range
from designlab.names import matching_names
from designlab.sheets.record import SUFFIX, Record, read_record, record_beside
from designlab.tables.arithmetic import objecting
from designlab.tables.placeholders import Placeholders
from designlab.wording import listing

_SETTINGS = ("table", "factor", "step", "mixture", "steps")
_READING = ("sheet", "decimal", "encoding")
_COLUMNS = ("category", "number", "variance")
_MODEL = (
    *("model", "coding", "drop_aliased", "family", "parameters", "covariance", "derivatives"),
    *("nodes", "rival", "chances"),
)
_CRITERION = ("criterion", "maximin", *{o.name: 0 for e in CRITERIA.values() for o in e.options})
_PYTHON = (
    *("model", "where", "variance", "derivatives", "rival", "contrast", "effect", "omitted"),
    *("possible", "mean", *PER_CANDIDATE),
)
_MOST_LEVELS = 10


@dataclass
class Memory:
    """What a command took from a record, if from any."""

    configure: Configure
    """Adds the options of `solve` to a parser."""
    path: Path | None = None
    taken: dict[str, Any] = field(default_factory=dict)
    overridden: list[str] = field(default_factory=list)
    roles: list[str] = field(default_factory=list)
    """The record's columns that were no factors."""
    reading: dict[str, Any] | None = None
    """The options under which its table is read."""
    code: list[str] = field(default_factory=list)
    """Formulas and expressions that the user typed, and that are more than arithmetic."""

    def holds_code(self, name: str, value: Any) -> bool:
        return name in _PYTHON and any(text in each for text in self.code for each in _texts(value))

    def __str__(self) -> str:
        if self.path is None:
            return ""
        words = []
        for name, value in self.taken.items():
            value, own = spelled(name, value), flag(name)
            if isinstance(value, bool):
                words.append(own if value else f"--no-{name}")
            elif name in ("table", "factor", "step"):
                words.append(shlex.join([*[own] * (name != "table"), *_texts(value)]))
            else:
                each = value if isinstance(value, list) else [value]
                words += (shlex.join([own, *_texts(one)]) for one in each)
        replaced = f"\nGiven here in place of its own: {listing(self.overridden)}." * bool(
            self.overridden
        )
        return f"From {self.path}: {' '.join(words) or 'nothing'}{replaced}"

    def summary(self) -> dict[str, Any] | None:
        taken = {flag(name)[2:]: spelled(name, value) for name, value in self.taken.items()}
        summary = {"file": self.path, "taken": taken, "overridden": self.overridden}
        return None if self.path is None else summary


def _texts(value: Any) -> list[str]:
    if isinstance(value, list | tuple):
        return [text for each in value for text in _texts(each)]
    return [] if value is None else [str(value)]


def _is_given(args: argparse.Namespace, name: str) -> bool:
    value = getattr(args, name, None)
    return (
        name in args.stated
        or isinstance(value, list)
        or value is True
        or (value is not None and name in ("table", "prove"))
    )


def _mentioned(texts: Any, columns: Any) -> list[str]:
    """The columns on the right of any ~."""
    names = Placeholders(columns)
    masked = (
        re.sub(r"^[^~]*~", "", names.substitute(text, False), count=1) for text in _texts(texts)
    )
    return names.mentioned(" ".join(masked))


@dataclass(frozen=True)
class _Found:
    path: Path
    record: Record
    options: dict[str, Any]
    sheet: pd.DataFrame

    def among(self, *names: str) -> dict[str, Any]:
        return {name: self.options[name] for name in names if name in self.options}


def _opened(path: Path, configure: Configure, sheet: pd.DataFrame) -> _Found:
    record = read_record(path)
    with naming(path):
        return _Found(path, record, options_in(record.options, configure, path.parent), sheet)


def _found(args: argparse.Namespace, sheet: str, configure: Configure) -> _Found | None:
    if (path := record_beside(sheet)) is None or not Path(sheet).is_file():
        return None
    table = command_line.read_file(args, sheet, sheet=sheet_for(args, args.table, sheet))
    found = _opened(path, configure, table)
    if not found.record.columns:  # it was made on feature rows
        return None
    absent = [name for name in found.record.columns if not matching_names(name, table.columns)]
    if absent == found.record.columns or (absent and "table" not in found.options):
        warn(f"{path} is ignored, because {sheet} has no column {listing(absent, 6)}")
        return None
    return found


def _chosen(args: argparse.Namespace, sheets: list[str], configure: Configure) -> _Found | None:
    """Of several, the first of those that built on the most others."""
    records = [found for sheet in sheets if (found := _found(args, sheet, configure))]
    if not records:
        return None
    found = max(records, key=lambda each: len(each.options.get("existing", ())))
    earlier = found.options.get("existing", ())
    for other in records:
        names = [n for n in (*_SETTINGS, "where", "model") if not _is_given(args, n)]
        differing = [n for n in names if other.options.get(n) != found.options.get(n)]
        if differing and not earlier:
            warn(f"{other.path} differs in {listing(differing)} from {found.path}, which is used")
    if absent := [
        one for one in earlier if not any(Path(one).stem == Path(s).stem for s in sheets)
    ]:
        warn(
            f"these runs were added to {listing(absent)}, which is left out; to count it, "
            "give it too"
        )
    return found


def _merged(kept: list[Any], given: list[Any] | None) -> list[Any]:
    """Pairs of a name and a value, in which those given replace their namesakes."""
    own = dict(kept)
    for name, value in given or ():
        own[next(iter(matching_names(name, own)), name)] = value
    return list(own.items())


def _levels(cells: "pd.Series[Any]", args: argparse.Namespace) -> Any:
    is_label = matching_names(str(cells.name), args.category or ()) or "C(" in args.model
    if cells.dtype.kind in "fiu" and cells.nunique() > _MOST_LEVELS and not is_label:
        return Range(cells.min(), cells.max())
    return cells.dropna().drop_duplicates().sort_values().tolist()


def _settings(args: argparse.Namespace, found: _Found) -> dict[str, Any]:
    """The record's candidates. With a model of their own, the user's stand alone."""
    own, columns = found.among(*_SETTINGS), found.record.columns
    has_own = args.table or args.factor or args.mixture
    if args.table or (has_own and (args.model or ("table" in own and "factor" not in own))):
        return {}
    if "table" in own and args.command != "solve" and not Path(own["table"]).is_file():
        warn(f"the table {own['table']} is not there, so the candidates follow from the sheet")
        return {}
    if args.mixture:
        own.pop("steps", None)
    given = [name for name, _ in args.factor or ()]
    steps = [pair for pair in own.pop("step", ()) if not matching_names(pair[0], given)]
    own |= {"step": steps} if steps else {}
    in_model, in_others = (
        [
            name
            for name in _mentioned(texts, found.sheet.columns)
            if not matching_names(name, [*columns, *given])
        ]
        for texts in (args.model, [args.variance, args.where])
    )
    if args.command != "solve" and (in_others or (in_model and "table" in own)):
        warn(
            f"{found.path} does not know {listing(in_model + in_others)}, so the candidates "
            "follow from the sheet"
        )
        return {}
    if in_model and args.command != "solve":
        args.factor = [(name, _levels(found.sheet[name], args)) for name in in_model]
    return own


def _conditions(args: argparse.Namespace, found: _Found, has_settings: bool) -> dict[str, Any]:
    """Under other candidates, those that can still be tested."""
    conditions, columns = found.options.get("where", []), found.record.columns
    if not (has_settings or _is_given(args, "where")):
        model = args.model or found.options.get("model", "")
        known = [name for name, _ in args.factor or ()]
        known += [part.partition("=")[0].strip() for part in (args.mixture or "").split(",")]
        if args.table and is_same_file(args.table, found.options.get("table", "")):
            known = columns
        elif not (args.table or args.factor or args.mixture):
            is_named = model.rpartition("~")[2].strip().lower() in (*NAMED_MODELS, ".")
            known = (
                columns if is_named and "table" not in found.options else _mentioned(model, columns)
            )
        for text in list(conditions):
            if not all(matching_names(name, known) for name in _mentioned(f"~{text}", columns)):
                warn(
                    f"the record's condition {text!r} is left out, as the candidates are not its "
                    "own; if it still holds, give it as --where"
                )
                conditions = [each for each in conditions if each != text]
    return {"where": conditions} | found.among("where_tolerance") if conditions else {}


def _offered(args: argparse.Namespace, found: _Found, n_sheets: int) -> dict[str, Any]:
    """The options that the record has for this command."""
    is_complete = bool(args.model and (args.table or args.factor or args.mixture))
    offered = _settings(args, found)
    offered |= _conditions(args, found, bool(offered))
    offered |= found.among("goal", "importance", *["response"] * ("~" not in (args.model or "")))
    if is_complete:
        return offered
    offered |= found.among(*_COLUMNS)
    if args.model not in (None, found.options.get("model")):
        return offered | (found.among("family") if args.command == "fit" else {})
    offered |= found.among(*_MODEL)
    if args.command != "fit" and not _is_given(args, "criterion"):
        offered |= found.among(*_CRITERION)
    if args.command == "solve" or not getattr(args, "designs", True):
        offered |= found.among(*["hard", "variance_ratio"] * bool(args.whole_plots))
        offered |= found.among(*["semi_hard"] * bool(args.subplots))
        if "subplots" in found.options and not args.subplots and "variance_ratio" in offered:
            offered["variance_ratio"] = offered["variance_ratio"][:1]
    elif args.command == "evaluate" and n_sheets == 1 and args.block and not args.random:
        offered |= found.among("variance_ratio")
    if args.command == "solve" and not args.weights:
        offered |= found.among(*["cost"] * bool(args.budget))
        is_sized = args.runs or args.blocks or args.whole_plots or args.budget
        offered |= found.among(*["max_repeats", "spacing"] * bool(is_sized))
    return offered


def _repeated(args: argparse.Namespace, configure: Configure) -> _Found:
    path = Path(args.repeat) if args.repeat.endswith(SUFFIX) else record_beside(args.repeat)
    if path is None:
        raise DesignError(f"--repeat: there is no record {args.repeat}{SUFFIX}")
    found = _opened(path, configure, pd.DataFrame())
    if found.record.designlab != metadata.version("designlab"):
        warn(f"{path} is from designlab {found.record.designlab}, so the design may differ")
    if not found.record.repeatable:
        warn(f"the search behind {path} was cut short, so the design may differ")
    return found


def _recall(args: argparse.Namespace, memory: Memory) -> None:
    designs = getattr(args, "sheets", None) or getattr(args, "designs", [])
    sheets = [*designs, *(getattr(args, "existing", None) or ())]
    is_repeat = bool(getattr(args, "repeat", None))
    if is_repeat:
        offered = (found := _repeated(args, memory.configure)).options
    elif getattr(args, "no_record", True) or not (
        chosen := _chosen(args, sheets, memory.configure)
    ):
        return
    else:
        offered = _offered(args, found := chosen, len(designs))
    memory.path = found.path
    for name in (n for n in found.record.withheld if not _is_given(args, n.replace("-", "_"))):
        message = (
            f"{found.path} could not hold --{name}, which was more than arithmetic; give it again"
        )
        if is_repeat or (name in ("model", "where") and not args.model):
            raise DesignError(message)
        warn(message)
    for name, value in offered.items():
        given = getattr(args, name, None)
        if not hasattr(args, name):
            continue
        if name in ("factor", "step", "goal", "importance") and given and all(p[0] for p in given):
            kept = [pair for pair in value if not matching_names(pair[0], dict(given))]
            memory.taken |= {name: kept} if kept else {}
            memory.overridden += [flag(name)] * (len(kept) < len(value) and given != value)
            setattr(args, name, _merged(value, given))
        elif not _is_given(args, name):
            setattr(args, name, memory.taken.setdefault(name, value))
        elif given != value:
            memory.overridden.append(flag(name))
    memory.roles = [] if args.command == "solve" else list(found.record.responses)
    if "table" in memory.taken and not is_repeat:
        memory.roles += found.among(*PER_CANDIDATE).values()
        memory.reading = found.among(*_READING)


@contextmanager
def recalling(args: argparse.Namespace, configure: Configure) -> Iterator[None]:
    """Completes `args`, and gives it the `memory`. Within the block, a record can run no code."""
    typed = [text for name in _PYTHON for text in _texts(getattr(args, name, None))]
    args.memory = memory = Memory(configure)
    args.stated = getattr(args, "stated", set())

    def objection(text: str) -> None:
        if memory.path is not None and not any(text in each for each in typed):
            raise DesignError(
                f"{text!r} is not run: a record may hold only arithmetic and named functions"
            )
        memory.code.append(text)

    remedy = "" if getattr(args, "repeat", None) else "; --no-record ignores it"
    try:
        _recall(args, memory)
    except DesignError as error:
        raise type(error)(f"{error}{remedy * (SUFFIX in str(error))}") from None
    try:
        with objecting(objection):
            yield
    except DesignError as error:
        if not memory.taken:
            raise
        raise type(error)(f"{error}\n(Some options came from {memory.path}{remedy}.)") from None
