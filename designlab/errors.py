"""Every refusal and warning that designlab raises."""


class DesignError(ValueError):
    """The input cannot be used. The message names the cause."""


class NotEstimableError(DesignError):
    """No design on these candidates can estimate what was asked for."""


class InfeasibleError(DesignError):
    """No design meets the constraints."""


class ToleranceWarning(UserWarning):
    """The result's proven efficiency is true, but lower than the one asked for."""
