"""What a command's proof covers, and how to get its answer again."""

from importlib import metadata

from designlab.cli.experiment import Experiment
from designlab.cli.printing import Output


def scope_of(experiment: Experiment) -> str:
    model = experiment.model
    return f"the {len(experiment):,} rows of the file" if model is None else model.scope


def recipe(seed: int | None = None, restarts: int | None = None) -> Output:
    """The version, and the options that chance depends on. None is for one that played no part."""
    options = {"seed": seed, "restarts": restarts}
    flags = " ".join(f"--{name} {value}" for name, value in options.items() if value is not None)
    version = metadata.version("designlab")
    text = f"designlab {version}, with {flags}" if flags else f"designlab {version}"
    return Output(text, options | {"version": version})
