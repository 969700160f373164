"""From `parameters=` to the guesses that a model takes, and the one at which it is built."""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from designlab.errors import DesignError, NotEstimableError, warn
from designlab.models.curves import parameters_of_curve
from designlab.models.guesses import PROBABILITY, Guesses
from designlab.names import matching_names
from designlab.wording import listing

Built = TypeVar("Built")
_MOST_TRIED = 5


def _may_be_parameter(name: str, model: object, columns: Sequence[str]) -> bool:
    if callable(model):
        arguments = inspect.signature(model).parameters
        return name in arguments or any(
            each.kind is each.VAR_KEYWORD for each in arguments.values()
        )
    if names := parameters_of_curve(str(model), columns):
        return bool(matching_names(name, names))

    def mentions(text: object, word: str) -> bool:
        return bool(re.search(rf"(?<![\w.]){re.escape(word)}(?!\w)", str(text), re.IGNORECASE))

    return mentions(model, name) or any(mentions(name, each) for each in ("Intercept", *columns))


def guesses_in(parameters: Any, model: object, columns: Sequence[str]) -> Guesses | None:
    """Draws from a sampler come with further columns, which are left out."""
    if isinstance(parameters, pd.DataFrame) or (
        isinstance(parameters, Mapping) and any(map(np.ndim, parameters.values()))
    ):
        raise DesignError(
            "parameters holds one number for each parameter; for several guesses pass "
            "Guesses(table), or Guesses.uniform({name: (lowest, highest)})"
        )
    if not isinstance(parameters, Guesses):
        return None
    names = parameters._names if parameters._continuum is None else None
    unused = [name for name in names or () if not _may_be_parameter(name, model, columns)]
    if not 0 < len(unused) < len(names or ()):
        return parameters
    for name in unused:
        if re.match(r"p$|w$|prob|weight|prior|chance|share|freq", name, re.IGNORECASE):
            raise DesignError(
                f"the guesses have a column {name!r}, which is no parameter of the model. If it "
                f"weighs them, call it {PROBABILITY!r}; otherwise leave it out"
            )
    warn(f"the model has no parameter {listing(unused, 8)}, so that part of the guesses is ignored")
    return parameters._without(unused)


def at_sound_guess(guesses: Guesses, build: Callable[[Any, bool], Built]) -> Built:
    """At the central guess, unless terms are aliased there and not at others.

    `build` takes a guess, and whether it is the last resort, for which terms may be dropped.
    """
    for row in (guesses._central, *np.linspace(0, len(guesses) - 1, _MOST_TRIED).astype(int)):
        with suppress(NotEstimableError):
            return build(guesses._one(row), False)
    return build(guesses._one(guesses._central), True)
