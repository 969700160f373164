"""Every refusal and warning that designlab raises."""

from collections.abc import Iterator
from contextlib import contextmanager


class DesignError(ValueError):
    """The input cannot be used. The message names the cause."""


class NotEstimableError(DesignError):
    """No design on these candidates can estimate what was asked for."""


class InfeasibleError(DesignError):
    """No design meets the constraints."""


class ToleranceWarning(UserWarning):
    """The result's proven efficiency is true, but lower than the one asked for."""


@contextmanager
def naming(subject: object) -> Iterator[None]:
    """Say which file, option or design a refusal is about."""
    try:
        yield
    except DesignError as error:
        raise type(error)(f"{subject}: {error}") from None
