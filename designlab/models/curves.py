"""A mean written as text: an expression in columns and parameters, or a usual curve by name."""

import ast
import re
from collections.abc import Mapping, Sequence
from typing import Any

from designlab.errors import DesignError
from designlab.names import find_name, matching_names, tidy
from designlab.tables.elementwise import FUNCTIONS
from designlab.tables.expressions import Expression
from designlab.wording import listing

# Each one's parameters in their order, and its mean.
CURVES = {
    "emax": ("e0 emax ed50", "e0 + emax * {x} / (ed50 + {x})"),
    "sigmoid_emax": ("e0 emax ed50 h", "e0 + emax * {x}^h / (ed50^h + {x}^h)"),
    "logistic4": ("e0 emax ed50 delta", "e0 + emax / (1 + exp((ed50 - {x}) / delta))"),
    "exponential": ("e0 e1 delta", "e0 + e1 * (exp({x} / delta) - 1)"),
    "michaelis_menten": ("vmax km", "vmax * {x} / (km + {x})"),
    "decay": ("c0 k", "c0 * exp(-k * {x})"),
    "biexponential": ("c1 k1 c2 k2", "c1 * exp(-k1 * {x}) + c2 * exp(-k2 * {x})"),
    "absorption": ("a e s", "s * (exp(-e * {x}) - exp(-a * {x}))"),
}
_CALL = re.compile(r"\s*([\w-]+)\s*(?:\(([^()]*)\))?\s*")


class WrittenMean:
    """Called like a mean function, with the `columns` and the parameters by name."""

    def __init__(self, text: str, parameters: Sequence[str], columns: Sequence[str]) -> None:
        for name in parameters:
            if name in columns:
                raise DesignError(f"{name} is a column, so it cannot be a parameter too")
        left, _, self.text = (part.strip() for part in text.rpartition("~"))
        self.response = left.strip("`") or None
        self._expression = Expression(self.text, [*parameters, *columns], "name")
        self.mentioned = self._expression.names
        for node in ast.walk(self._expression.tree):
            if isinstance(node, ast.Name) and not (node.id.startswith("_") or node.id in FUNCTIONS):
                raise DesignError(
                    f"{node.id!r} in the mean is no column ({listing(columns)}) and no known "
                    "function; if it is a parameter, it needs a guess"
                )
        self.columns = [name for name in self.mentioned if name in columns]

    def __call__(self, /, **named: Any) -> Any:
        return self._expression(named)


def _curve_in(text: str, columns: Sequence[str]) -> tuple[str, str] | None:
    """The curve's name, and whatever stands in its brackets."""
    call = _CALL.fullmatch(text.rpartition("~")[2])
    if call is None or (call[2] is None and matching_names(call[1], columns)):
        return None
    name = call[1].lower().replace("-", "_")
    return (name, (call[2] or "").strip(" `")) if name in CURVES else None


def parameters_of_curve(text: str, columns: Sequence[str]) -> list[str]:
    """Empty unless the text names a curve."""
    return [] if (curve := _curve_in(text, columns)) is None else CURVES[curve[0]][0].split()


def is_written_mean(model: object, parameters: object, columns: Sequence[str]) -> bool:
    """A formula, unlike an expression, does not mention its parameters."""
    if not isinstance(model, str):
        return False
    names = map(str, parameters) if isinstance(parameters, Mapping) else ()
    return _curve_in(model, columns) is not None or any(
        re.search(rf"(?<![\w.]){name}(?![\w(])", model, re.IGNORECASE)
        for name in names
        if name.isidentifier() and not matching_names(name, columns)
    )


def written_mean(
    text: str, parameters: Any, columns: Sequence[str], factors: Sequence[str]
) -> tuple[WrittenMean, dict[str, Any]]:
    """With the guess, by the names that the mean uses. A named curve may be in the only factor."""
    if (curve := _curve_in(text, columns)) is None:
        guess = {tidy(str(name)): value for name, value in parameters.items()}
        mean = WrittenMean(text, list(guess), columns)
        if unused := [name for name in guess if name not in mean.mentioned]:
            raise DesignError(f"the mean {mean.text} has no parameter {unused[0]!r}")
        return mean, guess
    (name, factor), names = curve, CURVES[curve[0]][0].split()
    if not factor and len(factors) != 1:
        raise DesignError(f"say which of {listing(factors)} the curve is in: {name}(NAME)")
    factor = find_name(factor or factors[0], columns)
    formula = CURVES[name][1].format(x=factor if factor.isidentifier() else f"`{factor}`")
    if isinstance(parameters, Mapping):
        named = {find_name(str(key), names, "parameter"): at for key, at in parameters.items()}
        parameters = [named[each] for each in names if each in named]
    if not hasattr(parameters, "__len__") or len(parameters) != len(names):
        raise DesignError(
            f"{name} is {formula}, and needs a guess for each of {listing(names)} "
            "(parameters=, --parameters)"
        )
    mean = WrittenMean(f"{text.rpartition('~')[0]}~{formula}", names, [factor])
    return mean, dict(zip(names, parameters, strict=True))
