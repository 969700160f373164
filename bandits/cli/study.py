"""The commands of a live study: init, ask, tell, withdraw, status and export."""

import argparse
from collections.abc import Callable
from pathlib import Path

import designlab as dl
from bandits.cli.arguments import Commands, add_model
from bandits.policies.catalogue import POLICIES
from bandits.study.study import Study
from designlab import command_line


def add_commands(commands: Commands) -> None:
    def command(
        name: str, run: Callable[[argparse.Namespace], str], summary: str
    ) -> argparse.ArgumentParser:
        parser = commands.add_parser(name, help=summary, description=summary)
        parser.set_defaults(run=run)
        parser.add_argument("study", type=Path, metavar="STUDY", help="the study's file")
        return parser

    init = command("init", _init, "start a live study in a new file")
    add = init.add_argument
    add("actions", type=Path, metavar="TABLE", help="one row per action")
    add_model(init, required=True)
    add(
        "--horizon",
        type=command_line.values.whole,
        required=True,
        help="the number of evaluations in all",
    )
    add("--noise", type=float, required=True, help="standard deviation of one score, at most")
    add("--seed", type=int, help="decides every random choice (default: a fresh one, recorded)")
    add("--policy", choices=POLICIES, default="ids", help="(default: ids)")
    add(
        "--batch-size",
        type=command_line.values.whole,
        default=50,
        help="evaluations at a time (default: 50)",
    )
    add("--max-gap", type=float, default=2.0, help="for elimination policies (default: 2)")
    add("--failure-probability", type=float, help="for elimination and linucb (default: 1/horizon)")
    command_line.add_file_options(init)

    ask = command("ask", _ask, "write the evaluations to do now, in random order")
    ask.add_argument("--out", type=Path, required=True, metavar="CSV", help="the sheet to write")
    command_line.add_file_options(ask, sheet=False)

    tell = command("tell", _tell, "record the scores in a sheet, or none if a row is faulty")
    tell.add_argument("scores", type=Path, metavar="CSV", help="with the columns id and score")
    command_line.add_file_options(tell)

    withdraw = command("withdraw", _withdraw, "give up on evaluations, and issue them again")
    withdraw.add_argument("ids", nargs="+", metavar="ID")

    status = command("status", _status, "show the recommendation, the bias and the ranking")
    status.add_argument("--confidence", type=float, default=0.95, help="(default: 0.95)")
    status.add_argument("--json", action="store_true", help="print one JSON object")

    export = command("export", _export, "write everything as CSV files")
    export.add_argument("folder", type=Path, metavar="FOLDER", help="new or empty")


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
        **command_line.model_options(arguments),
    )
    status = study.status()
    groups = ", ".join(map(repr, status.groups["group"]))
    return (
        f"Created {arguments.study}: {len(table)} actions in the groups {groups}\n"
        f"Terms: {', '.join(status.terms)}"
    )


def _ask(arguments: argparse.Namespace) -> str:
    study, out = Study(arguments.study), arguments.out
    command_line.require_new_targets({"--out": out}, [study.path])
    sheet = study.ask()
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


def _status(arguments: argparse.Namespace) -> str:
    status = Study(arguments.study).status(confidence=arguments.confidence)
    if not arguments.json:
        return str(status)
    tables = {name: getattr(status, name).to_dict("records") for name in ("groups", "ranking")}
    return command_line.as_json(vars(status) | tables | {"done": status.done})


def _export(arguments: argparse.Namespace) -> str:
    return "\n".join(map(str, Study(arguments.study).export(arguments.folder)))
