"""The commands of a live study."""

import argparse
from collections.abc import Callable
from pathlib import Path

import designlab as dl
from bandits.cli.arguments import Commands, add_model
from bandits.policies.catalogue import POLICIES
from bandits.study.status import Status
from bandits.study.study import Study
from designlab import command_line

_STRAYING = "how far an action's own merit strays from the model"
_POLICY_HELP = (
    "best finds the best action, audit measures the bias, and the others keep the regret low "
    "(default: ids)"
)


def add_commands(commands: Commands) -> None:
    def command(
        name: str, run: Callable[[argparse.Namespace], str], summary: str
    ) -> argparse.ArgumentParser:
        parser = commands.add_parser(name, help=summary, description=summary)
        parser.set_defaults(run=run)
        parser.add_argument("study", type=Path, metavar="STUDY", help="the study's file")
        return parser

    whole = command_line.values.whole
    init = command("init", _init, "start a live study in a new file")
    add = init.add_argument
    add("actions", type=Path, metavar="TABLE", help="one row per action")
    add_model(init, required=True)
    add(
        "--horizon",
        type=whole,
        required=True,
        help="the number of evaluations in all",
    )
    add("--noise", type=float, help="standard deviation of one score (default: estimated)")
    add("--individual-sd", type=float, metavar="SD", help=f"{_STRAYING} (default: estimated)")
    add("--max-repeats", type=whole, metavar="N", help="the most evaluations of one action")
    add("--score-range", type=_score_range, metavar="LOW:HIGH", help="refuse any other score")
    add("--name", metavar="COLUMN", help="the column that names the actions (default: a guess)")
    add("--seed", type=int, help="decides every random choice (default: a fresh one, recorded)")
    add("--policy", choices=POLICIES, default="ids", help=_POLICY_HELP)
    add("--precision", type=float, help="best: a gap too small to matter; audit: ± on each bias")
    add(
        "--batch-size",
        type=whole,
        default=50,
        help="evaluations at a time (default: 50)",
    )
    add("--max-gap", type=float, default=2.0, help="for elimination policies (default: 2)")
    add("--failure-probability", type=float, help="(default: 1/horizon; best, audit: 0.05)")
    command_line.add_file_options(init)

    ask = command("ask", _ask, "write the evaluations to do now, in random order")
    ask.add_argument("--out", type=Path, required=True, metavar="CSV", help="the sheet to write")
    ask.add_argument("--late", action="store_true", help="list the late ones, and issue nothing")
    command_line.add_file_options(ask, sheet=False)

    tell = command("tell", _tell, "record the scores in a sheet, or none if a row is faulty")
    tell.add_argument("scores", type=Path, metavar="CSV", help="with the columns id and score")
    command_line.add_file_options(tell)

    withdraw = command("withdraw", _withdraw, "give up on evaluations, and issue them again")
    withdraw.add_argument("ids", nargs="+", metavar="ID")

    defer = command("defer", _defer, "stop waiting for late scores; they can still be told")
    defer.add_argument("ids", nargs="*", metavar="ID", help="(default: all that are awaited)")

    amend = command("amend", _amend, "correct scores that were told, and keep the old ones")
    amend.add_argument("scores", nargs="+", metavar="ID=SCORE", help="or one corrected sheet")
    command_line.add_file_options(amend)

    retire = command("retire", _retire, "take actions out, and keep their scores")
    retire.add_argument("actions", nargs="+", metavar="ACTION", help="its number, or its name")

    more = command("add", _add, "add actions")
    more.add_argument("actions", type=Path, metavar="TABLE", help="the new rows alone")
    command_line.add_model_options(more)
    more.set_defaults(category=[], number=[])
    command_line.add_file_options(more)

    extend = command("extend", _extend, "allow more evaluations")
    horizon = extend.add_mutually_exclusive_group(required=True)
    horizon.add_argument("total", type=whole, nargs="?", metavar="HORIZON", help="the new total")
    horizon.add_argument("--horizon", type=whole, help="the same")

    status = command("status", _status, "show the verdict, the bias and the ranking")
    status.add_argument(
        "--individual-sd", type=float, metavar="SD", help=f"{_STRAYING}, for this reading only"
    )
    status.add_argument("--confidence", type=float, default=0.95, help="(default: 0.95)")
    status.add_argument("--json", action="store_true", help="print one JSON object")

    export = command("export", _export, "write everything as CSV files")
    export.add_argument("folder", type=Path, metavar="FOLDER", help="new or empty")


def _score_range(text: str) -> tuple[float, float]:
    ends = text.split(":" if ":" in text else ",")
    if len(ends) != 2:
        raise argparse.ArgumentTypeError(f"expected LOW:HIGH, such as 1:5, not {text!r}")
    return command_line.values.number(ends[0]), command_line.values.number(ends[1])


def _init(arguments: argparse.Namespace) -> str:
    table = command_line.read_file(arguments, arguments.actions, sheet=arguments.sheet)
    study = Study.create(
        arguments.study,
        table,
        group=arguments.group,
        model=arguments.model,
        horizon=arguments.horizon,
        noise=arguments.noise,
        seed=arguments.seed,
        policy=arguments.policy,
        batch_size=arguments.batch_size,
        max_gap=arguments.max_gap,
        failure_probability=arguments.failure_probability,
        individual_sd=arguments.individual_sd,
        max_repeats=arguments.max_repeats,
        score_range=arguments.score_range,
        precision=arguments.precision,
        name=arguments.name,
        **command_line.model_options(arguments),
    )
    lines = [f"Created {arguments.study}: {_contents(study.status())}"]
    if arguments.policy not in ("best", "audit") and not arguments.max_repeats:
        lines.append(
            f"Note: {arguments.policy} keeps the regret low, by rating a few actions many times. "
            "To find the best person, use --policy best; to test for a bias, --policy audit"
        )
    return "\n".join(lines)


def _contents(status: Status) -> str:
    groups = ", ".join(map(repr, status.groups["group"]))
    heading = f"{len(status.ranking)} actions in the groups {groups}"
    names = f"\nNames: from {' and '.join(status.name_columns)}" * bool(status.name_columns)
    return _noted(f"{heading}\nTerms: {', '.join(status.terms)}{names}", status)


def _noted(message: str, status: Status) -> str:
    """With what a change means for the guarantees."""
    return "\n".join([message, *(f"Note: {note}" for note in status.notes)])


def _ask(arguments: argparse.Namespace) -> str:
    study, out = Study(arguments.study), arguments.out
    command_line.require_new_targets({"--out": out}, [study.path])
    sheet = study.ask(late=arguments.late)
    if sheet.empty and arguments.late:
        return "No evaluation is late."
    if sheet.empty:
        return "The study is complete: there is nothing left to evaluate."
    _require_nothing_new(arguments, study, list(sheet.columns))
    dl.write_table(sheet, out, overwrite=True)
    return f"{len(sheet)} evaluations written to {out}. Fill in the score column, then tell it."


def _require_nothing_new(arguments: argparse.Namespace, study: Study, columns: list[str]) -> None:
    """The old sheet may go once the study knows all that it holds."""
    out = arguments.out
    old = command_line.replaced_table(
        out, columns, decimal=arguments.decimal, encoding=arguments.encoding
    )
    if old is None:
        return
    filled = {name.casefold() for name in old.dropna(axis=1, how="all").columns}
    cause = ""
    try:
        known = {name.strip().casefold() for name in columns}
        if filled <= known and not study.tell(old, dry_run=True).new:
            return
    except dl.DesignError as error:
        cause = f". As it is read here, {error}"
    raise dl.DesignError(
        f"{out} holds scores or other data that the study lacks, and is not overwritten: "
        f"tell it first, or choose another --out{cause}"
    )


def _tell(arguments: argparse.Namespace) -> str:
    return str(
        Study(arguments.study).tell(
            command_line.read_file(arguments, arguments.scores, sheet=arguments.sheet)
        )
    )


def _withdraw(arguments: argparse.Namespace) -> str:
    replacements = Study(arguments.study).withdraw(arguments.ids).items()
    return "\n".join(f"{old} is withdrawn, and issued again as {new}" for old, new in replacements)


def _defer(arguments: argparse.Namespace) -> str:
    late = Study(arguments.study).defer(arguments.ids or None)
    return f"Late evaluations: {len(late)}. Ask goes on without them, and ask --late lists them."


def _amend(arguments: argparse.Namespace) -> str:
    study, given = Study(arguments.study), arguments.scores
    if len(given) == 1 and ("=" not in given[0] or Path(given[0]).is_file()):
        amended = study.amend(
            command_line.read_file(arguments, Path(given[0]), sheet=arguments.sheet)
        )
    else:
        scores = dict(pair.partition("=")[::2] for pair in given)
        if len(scores) < len(given) or not all("=" in pair for pair in given):
            raise dl.DesignError("give each id once, as ID=SCORE with no spaces, or one sheet")
        amended = study.amend(scores)
    lines = [f"{name}: {old:.15g} is now {new:.15g}" for name, (old, new) in amended.items()]
    return _noted("\n".join(lines) or "No score differs from the record.", study.status())


def _retire(arguments: argparse.Namespace) -> str:
    study = Study(arguments.study)
    names = study.retire(arguments.actions)
    return _noted(f"Retired: {', '.join(names)}", study.status())


def _add(arguments: argparse.Namespace) -> str:
    study = Study(arguments.study)
    table = command_line.read_file(arguments, arguments.actions, sheet=arguments.sheet)
    before = study.status()
    added = study.add(table, model=arguments.model, **command_line.model_options(arguments))
    which = f"action {added[0]}" if len(added) == 1 else f"actions {added[0]} to {added[-1]}"
    if len((after := study.status()).ranking) == len(before.ranking):
        return f"Nothing was added: the last command added the same rows, as {which}."
    new = [repr(g) for g in after.groups["group"] if g not in set(before.groups["group"])]
    note = f"\nNote: {', '.join(new)} is a new group; if that is a slip, retire its actions"
    return f"Added {which}. There are now {_contents(after)}" + note * bool(new)


def _extend(arguments: argparse.Namespace) -> str:
    study = Study(arguments.study)
    study.extend(arguments.horizon if arguments.total is None else arguments.total)
    status = study.status()
    return _noted(f"The horizon is now {status.horizon:,} evaluations.", status)


def _status(arguments: argparse.Namespace) -> str:
    status = Study(arguments.study).status(
        confidence=arguments.confidence, individual_sd=arguments.individual_sd
    )
    if not arguments.json:
        return str(status)
    tables = {name: getattr(status, name).to_dict("records") for name in ("groups", "ranking")}
    return command_line.as_json(vars(status) | tables | {"done": status.done})


def _export(arguments: argparse.Namespace) -> str:
    return "\n".join(map(str, Study(arguments.study).export(arguments.folder)))
