"""`bandits simulate`: compare policies on a named instance, or on one fitted to a table."""

import argparse
from pathlib import Path
from typing import Any, get_args

import designlab as dl
from bandits.cli.arguments import Commands, add_model
from bandits.instances import Instance, NoiseModel
from bandits.plots import plot_regret
from bandits.policies.catalogue import POLICIES
from bandits.simulation import simulate
from bandits.theory import guarantees
from designlab import command_line

_OWN_OPTIONS = {
    "toy": ("gap", "sign", "noise"),
    "random": ("actions", "covariates", "separation", "noise"),
    "table": ("outcome", "group", "model"),
}
_PLOT_FORMATS = (".png", ".svg", ".pdf")


def add_command(commands: Commands) -> None:
    summary = "compare policies on a simulated instance"
    parser = commands.add_parser("simulate", help=summary, description=summary)
    parser.set_defaults(run=_run)
    add = parser.add_argument
    add("instance", metavar="INSTANCE", help="toy, random, or a table to fit a linear model to")
    add(
        "--horizon",
        type=command_line.values.whole,
        default=10**6,
        help="pulls per run (default: 1e6)",
    )
    add(
        "--policy",
        action="extend",
        nargs="+",
        choices=POLICIES,
        metavar="NAME",
        help=f"any of {', '.join(POLICIES)} (default: ids, fair, naive, phased, thompson)",
    )
    add(
        "--replications",
        type=command_line.values.whole,
        default=20,
        help="runs per policy (default: 20)",
    )
    add("--seed", type=int, default=0, help="decides the runs and a random instance (default: 0)")
    add("--noise-model", choices=get_args(NoiseModel), default="gaussian")
    add("--out", type=Path, metavar="CSV", help="write the regret curves here")
    add("--plot", type=Path, metavar="IMAGE", help=f"draw them here ({', '.join(_PLOT_FORMATS)})")
    add("--jobs", type=int, default=1, help="worker processes; -1 for all cores (default: 1)")
    add("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
    add("--noise", type=float, help="toy, random: the noise's standard deviation (default: 1)")
    add("--stated-noise", type=float, help="what the policies are told (default: the truth)")
    add(
        "--individual-sd",
        type=float,
        default=0.0,
        metavar="SD",
        help="how far each action's reward strays from the model (default: 0)",
    )
    add("--gap", type=float, help="toy: the gap h (default: 0.1)")
    add("--sign", type=int, choices=(1, -1), help="toy: which world (default: 1)")
    add("--actions", type=command_line.values.whole, help="random: how many (default: 20)")
    add("--covariates", type=command_line.values.whole, help="random: how many (default: 3)")
    add("--separation", type=float, help="random: of the groups, in [0, 1) (default: 0.5)")
    add("--outcome", metavar="COLUMN", help="table: the column of the feedback")
    add_model(parser, required=False)
    command_line.add_file_options(parser)


def _run(arguments: argparse.Namespace) -> str:
    command_line.require_new_targets(
        {"--out": arguments.out, "--plot": arguments.plot}, [arguments.instance]
    )
    if arguments.out and not _is_simulation(arguments.out):
        raise dl.DesignError(f"{arguments.out} holds other data, and is not overwritten")
    if arguments.plot and arguments.plot.suffix.lower() not in _PLOT_FORMATS:
        raise dl.DesignError(f"--plot must end in one of {', '.join(_PLOT_FORMATS)}")

    instance = _instance(arguments).misspecified(
        individual_sd=arguments.individual_sd,
        stated_noise=arguments.stated_noise,
        rng=arguments.seed,
    )
    two_groups = len(instance.labels) <= 2
    default = ["ids", *["fair"] * two_groups, "naive", "phased", "thompson"]
    results = simulate(
        instance,
        arguments.policy or default,
        arguments.horizon,
        replications=arguments.replications,
        rng=arguments.seed,
        n_jobs=arguments.jobs,
        scheduler=arguments.scheduler,
    )
    if arguments.out:
        dl.write_table(results, arguments.out, overwrite=True)
    if arguments.plot:
        title = f"Simulation: {Path(arguments.instance).name}"
        with dl.replacing(arguments.plot) as stream:
            figure = plot_regret(results, title=title)
            figure.savefig(stream, format=arguments.plot.suffix[1:].lower(), dpi=120)

    lines = [f"Simulation of {instance}"]
    if arguments.model:
        lines.append(f"Terms: {', '.join(instance.terms)}")
    if two_groups:
        lines.append(str(guarantees(instance, arguments.horizon)))
    lines.append(f"\nMean regret over {arguments.replications} runs, with its 95% interval:")
    final = results.groupby("policy", sort=False).tail(1)
    shown = final.filter(regex="^(policy|regret(_low|_high)?|recommended_gap|stopped_at)$|^share_")
    return "\n".join([*lines, shown.to_string(index=False, float_format=_number, na_rep="-")])


def _is_simulation(path: Path) -> bool:
    old = command_line.replaced_table(path)
    return old is None or {"policy", "t", "regret"} <= set(old.columns)


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _instance(arguments: argparse.Namespace) -> Instance:
    kind = arguments.instance if arguments.instance in ("toy", "random") else "table"
    given: dict[str, Any] = {
        name: value
        for names in _OWN_OPTIONS.values()
        for name in names
        if (value := getattr(arguments, name)) is not None
    }
    if stray := [name for name in given if name not in _OWN_OPTIONS[kind]]:
        raise dl.DesignError(f"--{stray[0]} does not apply to a {kind} instance")
    if kind == "table" and len(given) < len(_OWN_OPTIONS[kind]):
        raise dl.DesignError("give toy, random, or a table with --outcome, --group and --model")
    given["noise_model"] = arguments.noise_model
    if kind == "toy":
        return Instance.toy(**given)
    if kind == "random":
        sizes = {
            f"n_{name}": given.pop(name) for name in ("actions", "covariates") if name in given
        }
        return Instance.random(**sizes, **given, rng=arguments.seed)
    table = command_line.read_file(arguments, Path(arguments.instance), sheet=arguments.sheet)
    return Instance.from_table(table, **given, **command_line.model_options(arguments))
