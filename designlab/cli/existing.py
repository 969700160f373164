"""--existing: the runs already done, for every command that adds to them."""

import argparse
import functools
from typing import Any

from designlab.cli.designs import worksheet
from designlab.cli.experiment import Experiment, is_array_file
from designlab.cli.sheets import require_distinct_sheets
from designlab.errors import DesignError, warn
from designlab.files.names import matching_names

# The runs, their numbers and the report all need a file, and a pipe can be read only once.
_read = functools.lru_cache(Experiment.read)


def add_existing_options(add: Any) -> None:
    add("--existing", action="append", metavar="FILE", help="runs already done; may be repeated")
    add("--drop-blank", action="store_true", help="leave out existing runs that have no response")


def existing_runs(args: argparse.Namespace, experiment: Experiment) -> list[tuple[str, Any]]:
    """Each file's name, and the settings or feature rows of those of its runs that count."""
    if args.drop_blank and not args.existing:
        raise DesignError("--drop-blank goes with --existing")
    require_distinct_sheets(args.existing or ())
    return [(path, _counted(args, experiment, path)) for path in args.existing or ()]


def _counted(args: argparse.Namespace, experiment: Experiment, path: str) -> Any:
    runs = _read(experiment, path, worksheet(args, path))
    if is_array_file(path):
        return runs
    from designlab.candidates.earlier import warn_of_blank_responses, without_response

    model = experiment.candidates
    if args.drop_blank:
        response, blank = without_response(model, runs)
        if response is None:
            warn(f"--drop-blank finds no results in {path}; name their column 'response'")
        runs = runs[~blank]
    else:
        warn_of_blank_responses(model, runs, path)
    # Without the results, the library has nothing to warn of a second time.
    return runs[[name for name in runs if matching_names(name, model.types)] or runs.columns]


def next_numbers(
    args: argparse.Namespace, experiment: Experiment, n_existing: int
) -> tuple[int, int]:
    """For the first new run and block. Failed or deleted runs do not free their numbers."""
    runs, blocks = [n_existing], [0]
    for path in args.existing or ():
        if not is_array_file(path):
            from designlab.candidates.earlier import largest_number

            table = _read(experiment, path, worksheet(args, path))
            runs.append(largest_number("run", "run order", experiment.candidates, table))
            blocks.append(largest_number("block", "blocks", experiment.candidates, table))
    return max(runs) + 1, max(blocks) + 1
