"""Every refusal and warning that designlab raises."""

import itertools
import sys
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager


class DesignError(ValueError):
    """The input cannot be used. The message names the cause."""


class NotEstimableError(DesignError):
    """No design on these candidates can estimate what was asked for."""


class InfeasibleError(DesignError):
    """No design meets the constraints."""


class DesignWarning(UserWarning):
    """The result rests on an assumption that may not be meant. The message gives the remedy."""


class ToleranceWarning(DesignWarning):
    """The result's proven efficiency is true, but lower than the one asked for."""


def warn(message: str, category: type[DesignWarning] = DesignWarning) -> None:
    """Blame the line that called into designlab, however deep the cause was found."""
    frames = itertools.takewhile(
        lambda entry: entry[0].f_globals.get("__name__", "").partition(".")[0] == "designlab",
        traceback.walk_stack(sys._getframe()),
    )
    warnings.warn(message, category, stacklevel=1 + sum(1 for _ in frames))


@contextmanager
def naming(subject: object) -> Iterator[None]:
    """Say which file, option or design a refusal is about, if the subject is not empty."""
    try:
        yield
    except DesignError as error:
        if subject == "":
            raise
        raise type(error)(f"{subject}: {error}") from None
