"""Run a command, with the options that it was not given filled in from a sheet's record."""

import argparse
import re
from pathlib import Path
from typing import Any

from designlab.cli.lookup import SETTINGS, Recorded, record_for, record_to_repeat
from designlab.cli.memory import Memory, as_flags, typed_texts
from designlab.cli.options import PER_CANDIDATE
from designlab.cli.output import Output
from designlab.cli.recording import Configure
from designlab.cli.responses import responses_from
from designlab.criteria.registry import OPTIONS
from designlab.errors import DesignError, warn
from designlab.models.formula import NAMED_MODELS
from designlab.models.transform import transform_in
from designlab.names import matching_names
from designlab.sheets.record import SUFFIX
from designlab.tables.arithmetic import objecting

_CONDITIONS = ("where", "where_tolerance")
_MODEL = (
    *("model", "coding", "drop_aliased", "family", "parameters", "covariance", "derivatives"),
    *("nodes", "rival", "chances"),
)
_CRITERION = ("criterion", *OPTIONS)
_BY_NAME = ("factor", "step", "goal", "importance")

Offer = dict[str, Any]


def _is_given(args: argparse.Namespace, name: str) -> bool:
    value = getattr(args, name, None)
    is_plain = value is not None and name in ("table", "prove")
    return (
        name in getattr(args, "stated", ()) or isinstance(value, list) or value is True or is_plain
    )


def _is_complete(args: argparse.Namespace) -> bool:
    return bool(args.model and (args.table or args.factor or args.mixture))


def _settings(args: argparse.Namespace, found: Recorded) -> Offer:
    """The record's candidates. With a model of their own, the user's stand alone."""
    own, given = found.among(*SETTINGS), [name for name, _ in args.factor or ()]
    if args.table or ((given or args.mixture) and (args.model or set(own) == {"table"})):
        return {}
    if "table" in own and args.command != "solve" and not Path(own["table"]).is_file():
        warn(f"the table {own['table']} is not there, so the candidates follow from the sheet")
        return {}
    roles = [
        *(getattr(args, "random", None) or ()),
        getattr(args, "block", None),
        *(getattr(args, "response", None) or ()),
    ]
    if (
        args.model
        and "table" not in own
        and any(
            matching_names(name or "", found.record.columns) for name in roles if name != "block"
        )
    ):
        return {}  # one of its factors is to be no factor
    if "mixture" in own and (
        listed := re.search(rf"(?i)(?:{'|'.join(NAMED_MODELS)})\((.*?)\)", args.model or "")
    ):
        components = (part.partition("=")[0].strip() for part in own["mixture"].split(","))
        if not all(name.casefold() in listed[1].casefold() for name in components):
            return {}  # one component is left out as the slack, and Scheffé's form would be wrong
    steps = [pair for pair in own.pop("step", ()) if not matching_names(pair[0], given)]
    return own | ({"step": steps} if steps else {})


def _restrictions(args: argparse.Namespace, found: Recorded) -> Offer:
    """Those that hold for any further runs."""
    if args.command == "fit":
        return {}
    names = []
    if args.command == "solve" or not args.designs:
        names += ["hard", "variance_ratio"] * bool(args.whole_plots) + ["semi_hard"] * bool(
            args.subplots
        )
    elif len(args.designs) == 1 and args.block and not args.random:
        return found.among("variance_ratio")
    if args.command == "solve" and not (args.weights or _is_complete(args)):
        is_sized = args.runs or args.blocks or args.whole_plots or args.budget
        names += ["cost"] * bool(args.budget) + ["max_repeats", "spacing"] * bool(is_sized)
    offer = found.among(*names)
    if "variance_ratio" in offer:
        offer["variance_ratio"] = offer["variance_ratio"][: 1 + bool(args.subplots)]
    return offer


def _offer(args: argparse.Namespace, found: Recorded) -> Offer:
    """The options that the record has for this command."""
    offer = _settings(args, found) | found.among(*_CONDITIONS, "goal", "importance")
    offer |= {} if "~" in (args.model or "") else found.among("response")
    offer |= _restrictions(args, found)
    if _is_complete(args):
        return offer
    offer |= found.among("category", "number", "variance")
    if args.model not in (None, found.options.get("model")):
        return offer | found.among("model", *["family"] * (args.command == "fit"))
    return offer | found.among(*_MODEL, *(*_CRITERION, "maximin") * (args.command != "fit"))


def _offers(args: argparse.Namespace, found: Recorded) -> list[Offer]:
    """Less and less, for as long as the command can do without the record's candidates."""
    if getattr(args, "repeat", None):
        return [found.options]
    offers = [_offer(args, found)]
    has_settings = args.table or args.factor or args.mixture or offers[0].keys() & SETTINGS
    if args.model:
        for names in (SETTINGS, _CONDITIONS, ("category", "number", "variance"), offers[0]):
            less = {name: value for name, value in offers[-1].items() if name not in names}
            offers += [less] * (len(less) < len(offers[-1]))
    elif not has_settings and "where" in offers[0]:  # its table has gone
        offers.append({name: value for name, value in offers[0].items() if name not in _CONDITIONS})
    return offers


def _combined(
    args: argparse.Namespace, name: str, value: Any, is_partial: bool
) -> tuple[Any, Any, Any]:
    """The option's value; and of the record's, what is kept and what is replaced."""
    given = getattr(args, name)
    if not _is_given(args, name):
        return value, value, None
    if name in _BY_NAME and all(pair[0] for pair in (*given, *value)):
        kept = [pair for pair in value if not matching_names(pair[0], dict(given))]
        merged = sorted([*kept, *given], key=lambda pair: _place(pair[0], value))
        return merged, kept, [pair for pair in value if pair not in merged]
    if name == "response" and (rescaled := _rescaled(given, value)):
        kept = [each for each in value if each not in rescaled]
        return [rescaled.get(each, each) for each in value], kept, list(rescaled)
    if name == "where" and is_partial:
        return list(dict.fromkeys([*value, *given])), value, None
    return given, None, None if given == value else value


def _ask_for_withheld(args: argparse.Namespace, found: Recorded, is_repeat: bool) -> None:
    for name in found.record.withheld:
        if not _is_given(args, name.replace("-", "_")):
            message = (
                f"{found.path} could not hold a --{name} that was more than arithmetic; give it "
                "again"
            )
            if is_repeat or (name in ("model", "where") and not args.model):
                raise DesignError(message)
            args.memory.losses.append(message)
            args.memory.withheld.append(name)


def _complete(args: argparse.Namespace, found: Recorded, offer: Offer) -> None:
    memory, is_repeat = args.memory, bool(getattr(args, "repeat", None))
    memory.path = found.path if offer else None
    _ask_for_withheld(args, found, is_repeat)
    if "family" in found.options and "family" not in offer and offer and not args.family:
        memory.losses.append(
            f"{found.path} was made for the {found.options['family']} family, which is not "
            "assumed here; to keep it, give --family"
        )
    # Another criterion takes other options.
    skipped = _CRITERION[1:] * (
        _is_given(args, "criterion") and args.criterion != offer.get("criterion")
    )
    for name in (name for name in offer if hasattr(args, name) and name not in skipped):
        value, kept, replaced = _combined(args, name, offer[name], name in found.record.withheld)
        setattr(args, name, value)
        memory.taken |= {} if kept in (None, []) else {name: kept}
        memory.overridden |= {} if replaced in (None, []) else {name: replaced}
    if offer and not is_repeat:
        costs = found.among(*PER_CANDIDATE).values() if "table" in found.options else ()
        memory.roles = [*found.record.responses, *costs]
        if "table" in memory.taken:
            memory.reading = found.among("sheet", "decimal", "encoding")
    if "table" in memory.taken and args.command == "solve":
        table = Path(args.table).resolve()
        if not any(table.is_relative_to(each.resolve()) for each in (Path(), found.path.parent)):
            warn(f"{found.path} takes its candidates from {table}, outside its folder and this one")


def _rescaled(given: list[str] | None, recorded: list[str]) -> dict[str, str]:
    """If all that is given is transforms of the record's responses, the others stay."""
    found = [transform_in(text, recorded) for text in responses_from(given, recorded)]
    own = {each.column: each.text for each in found if each and each.column in recorded}
    return own if len(own) == len(found) else {}


def _place(name: str, pairs: list[tuple[str, Any]]) -> int:
    return next(
        (at for at, pair in enumerate(pairs) if matching_names(name, [pair[0]])), len(pairs)
    )


def _found(args: argparse.Namespace, configure: Configure) -> Recorded | None:
    if getattr(args, "repeat", None):
        if args.no_record:
            raise DesignError("--repeat needs the record, so leave out --no-record")
        return record_to_repeat(args.repeat, configure)
    if getattr(args, "no_record", True):
        return None
    sheets = [
        each
        for name in ("sheets", "designs", "existing")
        for each in getattr(args, name, None) or ()
    ]
    try:
        return record_for(args, sheets, configure)
    except DesignError as error:
        raise type(error)(f"{error}{'; --no-record ignores it' * (SUFFIX in str(error))}") from None


def run_recalling(given: argparse.Namespace, configure: Configure) -> Output:
    """The command's `args` get a `memory` of what was taken."""
    found, refusal = _found(given, configure), None
    offers = [{}] if found is None else _offers(given, found)
    for offer in offers:
        memory = Memory(configure, typed_texts(given))
        args = argparse.Namespace(**vars(given), memory=memory)
        if found is not None:
            _complete(args, found, offer)
            lost = {
                n: v for n, v in offers[0].items() if n not in offer and not _is_given(given, n)
            }
            loss = (
                f"{found.path} does not suit this command ({refusal}), so it goes without "
                f"{as_flags(lost)}"
            )
            memory.losses += [loss] * bool(lost)
        try:
            with objecting(memory.object_to):
                output: Output = args.module.run(args)
                return output
        except RecursionError:
            raise DesignError("a formula or a condition is nested too deeply") from None
        except DesignError as error:
            refusal = refusal or error
            if not (memory.is_settled or offer is offers[-1]):
                continue
            # Past the candidates, only the family can be why sound responses are refused.
            if not memory.taken or (memory.is_settled and "family" not in memory.taken):
                raise
            remedy = "" if getattr(given, "repeat", None) else "; --no-record ignores it"
            raise type(error)(f"{error} (some options came from {memory.path}{remedy})") from None
    raise AssertionError("the last offer either succeeds or is refused")
