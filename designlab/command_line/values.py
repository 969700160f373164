"""Read the values of options. argparse adds the option's name to these messages."""

import math
import re
from argparse import ArgumentTypeError
from collections.abc import Callable
from typing import Any


def number(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise ArgumentTypeError(f"{text!r} is not a number")
    return value


def positive(text: str) -> float:
    if (value := number(text)) <= 0:
        raise ArgumentTypeError(f"{text} is not above 0")
    return value


def nonnegative(text: str) -> float:
    if (value := number(text)) < 0:
        raise ArgumentTypeError(f"{text} is below 0")
    return value


def names(text: str) -> list[str]:
    """a,b,c"""
    return [name.strip() for name in text.split(",") if name.strip()]


def whole(text: str) -> int:
    if (value := number(text)) < 0 or not value.is_integer():
        raise ArgumentTypeError(f"{text} is not a whole number from 0 up")
    return int(text) if text.isdigit() else int(value)


def count(text: str) -> int:
    positive(text)
    return whole(text)


def probability(text: str) -> float:
    value = number(text[:-1]) / 100 if text.endswith("%") else number(text)
    if not 0 < value < 1:
        raise ArgumentTypeError(f"{text} is not strictly between 0 and 1, as 0.95 or 95% is")
    return value


def assignment(text: str) -> tuple[str, str]:
    name, _, value = text.partition("=")
    if not name.strip() or not value.strip():
        raise ArgumentTypeError(f"expected NAME=VALUE, not {text!r}")
    return name.strip(), value.strip()


def named(text: str, read: Callable[[str], Any]) -> dict[str, Any]:
    """Intercept=0.9,dose=0.8"""
    pairs = re.findall(r"(.+?)=([^,=\])]+)(?:,|$)", text)
    is_whole = ",".join(map("=".join, pairs)).rstrip() == text.rstrip(", \t")
    if not is_whole or any(re.match(r"[\s\d.:eE+-]*,", name) for name, _ in pairs):
        raise ArgumentTypeError(
            f"expected TERM=NUMBER,TERM=NUMBER, with one value for each, not {text!r}"
        )
    if len({name.strip() for name, _ in pairs}) < len(pairs):
        raise ArgumentTypeError(f"a name is given twice in {text!r}")
    return {name.strip(): read(value) for name, value in pairs}


def block_sizes(text: str) -> list[int]:
    """4,4,6 or 3x4, which is three blocks of four."""
    sizes = []
    for part in text.split(","):
        blocks, _, size = part.rpartition("x")
        if count(blocks or "1") > 10**6:
            raise ArgumentTypeError(f"{blocks} blocks are too many")
        sizes += [count(size)] * count(blocks or "1")
    return sizes


def number_or_text(text: str) -> float | str:
    try:
        return number(text)
    except ArgumentTypeError:
        return text
