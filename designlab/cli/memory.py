"""What a command took from a sheet's record, and the guard that keeps that from running code."""

import argparse
import shlex
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from designlab.cli.options import PER_CANDIDATE, flag
from designlab.cli.recording import Configure, spelled
from designlab.errors import DesignError, warn

# These are run as a part of a longer text.
_JOINED = ("derivatives", "possible", "omitted")
_PYTHON = (
    "model",
    "where",
    "variance",
    "rival",
    "contrast",
    "effect",
    "mean",
    *_JOINED,
    *PER_CANDIDATE,
)


def _texts(value: Any) -> list[str]:
    if isinstance(value, list | tuple):
        return [text for each in value for text in _texts(each)]
    return [] if value is None else [str(value)]


def typed_texts(args: argparse.Namespace) -> set[str]:
    """The user's own formulas and expressions, in each form in which they are run."""
    texts = [text for name in _PYTHON for text in _texts(getattr(args, name, None))]
    forms = ((text, text.rpartition("~")[2], f"({text},)") for text in texts)
    return {form.strip() for each in forms for form in each}


def _words(name: str, value: Any) -> str:
    value, own = spelled(name, value), flag(name)
    if isinstance(value, bool):
        return own if value else f"--no-{name}"
    if name in ("table", "factor", "step"):
        return shlex.join([*[own] * (name != "table"), *_texts(value)])
    each = value if isinstance(value, list) else [value]
    return " ".join(shlex.join([own, *_texts(one)]) for one in each)


def as_flags(options: dict[str, Any]) -> str:
    return " ".join(_words(name, value) for name, value in options.items())


@dataclass
class Memory:
    configure: Configure
    """Adds the options of `solve` to a parser."""
    typed: set[str]
    path: Path | None = None
    taken: dict[str, Any] = field(default_factory=dict)
    overridden: dict[str, Any] = field(default_factory=dict)
    """The record's values for options that were given otherwise."""
    withheld: list[str] = field(default_factory=list)
    """Options that the record could not hold, and that were not given again."""
    roles: list[str] = field(default_factory=list)
    """The record's columns that were no factors."""
    reading: dict[str, Any] | None = None
    """The options under which its table is read."""
    code: list[str] = field(default_factory=list)
    """The texts run so far that are more than arithmetic."""
    losses: list[str] = field(default_factory=list)
    """In words, what the record holds or held that is not applied."""
    is_settled: bool = False

    def settle(self) -> None:
        """The candidates suit the sheets, so from here on no error is the record's fault."""
        self.is_settled = True
        for loss in self.losses:
            warn(loss)

    def object_to(self, text: str) -> None:
        if self.path is not None and text.strip() not in self.typed:
            raise DesignError(
                f"{text!r} is not run: a record may hold only arithmetic and named functions, "
                "on columns that exist"
            )
        self.code.append(text.strip())

    def holds_code(self, name: str, value: Any) -> bool:
        return name in _PYTHON and any(
            code in text or (name in _JOINED and text in code)
            for code in self.code
            for text in _texts(value)
        )

    def __str__(self) -> str:
        if self.path is None:
            return ""
        taken, replaced = as_flags(self.taken), as_flags(self.overridden)
        return f"From {self.path}: {taken or 'nothing'}" + f"\nOverridden: {replaced}" * bool(
            replaced
        )

    def summary(self) -> dict[str, Any] | None:
        parts = {
            part: {
                flag(name)[2:]: spelled(name, value) for name, value in getattr(self, part).items()
            }
            for part in ("taken", "overridden")
        }
        return None if self.path is None else {"file": self.path, **parts}
