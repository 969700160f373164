"""Numbers and lists, as messages and summaries put them."""

import math
import re
from collections.abc import Iterable, Sequence

AS_GOOD_AS_BEST = 1 - 1e-6
"""An efficiency from here up reads as the best possible."""
_SHORTFALLS = {
    "suboptimal": " (short of the tolerance)",
    "time_limit": " (time ran out)",
    "not_estimable": " (it cannot estimate what was asked)",
}


def listing(names: Iterable[object], most: int = 20) -> str:
    texts = [str(name) for name in names]
    more = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + more


def percent_down(efficiency: float, digits: int = 4) -> str:
    """A lower bound as a percentage, rounded down, but for the allowance made for rounding."""
    return f"{math.floor((efficiency + 1e-10) * 10 ** (digits + 2)) / 10**digits:.{digits}f}%"


def counted(number: float, noun: str) -> str:
    return f"{number:,.15g} {noun}{'' if number == 1 else 's'}"


def number_text(value: object, digits: int = 4) -> str:
    if not isinstance(value, float):
        return str(value)
    if math.isnan(value):
        return "-"
    return f"{value:.0f}" if 10**digits - 0.5 <= abs(value) < 1e12 else f"{value:.{digits}g}"


def percent_text(share: float) -> str:
    return "-" if math.isnan(share) else f"{share:.1%}"


def bound_text(efficiency: float) -> str:
    return "-" if math.isnan(efficiency) else percent_down(efficiency, 2)


def proven_share(efficiency: float, status: str = "", digits: int = 2) -> str:
    """A lower bound on an efficiency, in words."""
    if efficiency >= AS_GOOD_AS_BEST and status not in _SHORTFALLS:
        return "the best possible (proven)"
    share = percent_down(min(efficiency, 1 - 10.0 ** -(digits + 2)), digits)
    return f"at least {share} of the best possible{_SHORTFALLS.get(status, '')}"


def in_prose(names: Iterable[object], most: int = 20) -> str:
    """a, b and c"""
    *others, last = [str(name) for name in names] or [""]
    if len(others) >= most:
        return listing([*others, last], most)
    return f"{listing(others)} and {last}" if others else last


def labelled(lines: Sequence[tuple[str, str]]) -> str:
    width = max(10, *(len(label) for label, _ in lines))
    return "\n".join(f"{label:<{width}}  {text}" for label, text in lines)


def paragraphs(*parts: str | None) -> str:
    return "\n\n".join(filter(None, parts))


def printable(text: str) -> str:
    """Control characters in a file's cells are shown, not sent to the terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda m: ascii(m[0])[1:-1], text)
