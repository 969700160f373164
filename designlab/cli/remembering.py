"""What `solve` puts in the record of the sheet that it writes."""

import argparse
from pathlib import Path

from designlab.cli.output import Output
from designlab.cli.recording import recorded
from designlab.cli.responses import by_response
from designlab.cli.setup import Setup
from designlab.errors import warn
from designlab.models.transform import column_behind
from designlab.results import Design, ExactDesign
from designlab.sheets.columns import response_columns
from designlab.sheets.record import Record


def name_goals(setup: Setup) -> None:
    """Checked now, and each tied to its response, because only `fit` will use them."""
    args, names = setup.args, response_columns(setup.candidates, setup.responses)
    places = {name: at for at, name in enumerate(names)}
    if (
        setup.public is not None
        and not setup.responses
        and (left := setup.candidates.model.response)
    ):
        places[column_behind(left, [])] = 0
    for option in ("goal", "importance"):
        found = by_response(args, option, places)
        setattr(args, option, [(names[at], found[at]) for at in sorted(found)] or None)


def record_of(setup: Setup, design: Design | ExactDesign, made: Output) -> Record | None:
    args, memory = setup.args, setup.args.memory
    if not args.out:
        return None
    stated = vars(args) | (memory.reading or {})
    stated |= {"restarts": made.data["restarts"], "response": setup.responses or None}
    options = recorded(argparse.Namespace(**stated), memory.configure, Path(args.out).parent)
    withheld = [n for n in options if memory.holds_code(n.replace("-", "_"), options[n])]
    plain = [text for text in options.get("where", ()) if text.strip() not in memory.code]
    options = {name: value for name, value in options.items() if name not in withheld}
    numbers = [factor for factor in setup.candidates.factors if factor.levels is None]
    for name in withheld:
        warn(
            f"a --{name} is more than arithmetic and named functions, so the sheet's record leaves "
            "it out; give it again to later commands"
        )
    is_whole = isinstance(design, ExactDesign)
    return Record(
        made.data["version"],
        [] if setup.public is None else list(setup.candidates.domain.names),
        {factor.name: [factor.low, factor.high] for factor in numbers},
        list(response_columns(setup.candidates, setup.responses)) * is_whole,
        options | ({"where": plain} if plain else {}),
        [*withheld, *memory.withheld],
        design.repeatable if isinstance(design, ExactDesign) else design.status != "time_limit",
    )
