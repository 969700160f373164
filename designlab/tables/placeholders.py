"""Let text mention any column by name, by swapping each name for a Python identifier."""

import keyword
import re
from collections.abc import Callable, Iterable

from designlab.names import find_name, matching_names, tidy

QUOTED = r"""(?P<string>"[^"]*"|'[^']*')"""
_PLACEHOLDER = re.compile(rf"{QUOTED}|\b_v(?P<position>\d+)_\b")


def outside_quotes(pattern: str, replace: Callable[[re.Match[str]], str], text: str) -> str:
    """Like re.sub, but labels in quotes stay as they are."""
    return re.sub(f"{pattern}|{QUOTED}", lambda match: match["string"] or replace(match), text)


class Placeholders:
    """Names may hold spaces, dots or accents, in any letter case; backticks quote the rest."""

    def __init__(self, names: Iterable[str], operators: str = "[-+*/:^~|]") -> None:
        self._operators = operators
        self.names = list(names)
        self.of = {name: f"_v{position}_" for position, name in enumerate(self.names)}
        bare = sorted(filter(self._may_stand_bare, self.names), key=len, reverse=True)
        choices = "|".join(r"\s+".join(map(re.escape, name.split())) for name in bare) or "(?!)"
        # Not a part of a longer word, an attribute, a function or a keyword argument.
        member = r"\w+\(|(?:i?loc|values|size|shape|str)\b"
        mention = rf"(?<![\w.])(?P<bare>{choices})(?![\w(]|\.(?!{member})|\s*=(?!=))"
        self._mention = re.compile(rf"`(?P<ticked>[^`]*)`|{mention}|{QUOTED}", re.IGNORECASE)

    def _may_stand_bare(self, name: str) -> bool:
        pieces = [piece.strip() for piece in re.split(self._operators, name)]
        reads_as_formula = len(pieces) > 1 and all(p in self.of or p.isdigit() for p in pieces)
        return re.search(r"[^\W\d]", name) is not None and not reads_as_formula

    def substitute(self, text: str, is_strict: bool = True) -> str:
        """With placeholders for names, and ** for ^. If strict, a name in backticks must exist."""

        def placeholder(match: re.Match[str]) -> str:
            name = match["ticked"] if match["bare"] is None else match["bare"]
            if name is None or (keyword.iskeyword(match[0]) and name not in self.of):
                return match[0]
            if not (is_strict or matching_names(name, self.names)):
                return "_"
            return self.of[find_name(name, self.names)]

        masked = self._mention.sub(placeholder, tidy(text))
        return outside_quotes(r"\^", lambda _: "**", masked)

    def _name(self, match: re.Match[str]) -> str | None:
        position = int(match["position"] or len(self.names))
        return self.names[position] if position < len(self.names) else None

    def restore(self, text: str) -> str:
        return _PLACEHOLDER.sub(lambda match: self._name(match) or match[0], text)

    def mentioned(self, masked: str) -> list[str]:
        return list(dict.fromkeys(filter(None, map(self._name, _PLACEHOLDER.finditer(masked)))))
