"""Multiply out a formula with formulaic, but stop as soon as it has far too many terms."""

from collections.abc import Callable
from typing import Any

import formulaic
from formulaic.parser import DefaultFormulaParser, DefaultOperatorResolver
from formulaic.parser.types import Operator, OrderedSet

from designlab.errors import DesignError
from designlab.rows.source import MAX_COLUMNS

# Terms may yet be subtracted, so a part of a formula may be larger than the whole.
_MOST_TERMS = 5 * MAX_COLUMNS


def _products(first: Any, second: Any) -> Any:
    terms: dict[Any, None] = {}
    for term in first:
        terms.update(dict.fromkeys(term * other for other in second))
        if len(terms) > _MOST_TERMS:
            raise DesignError(
                f"the model has over {_MOST_TERMS:,} terms, more than the limit of "
                f"{MAX_COLUMNS:,}; use a lower power, or cross fewer factors"
            )
    return OrderedSet(terms)


def _crossed(first: Any, second: Any) -> Any:
    return first | second | _products(first, second)


def _power(base: Any, exponent: Any) -> Any:
    text = " + ".join(map(str, exponent))
    if not text.isdigit():
        raise ValueError("a power must be a whole number from 1 up")
    terms = base
    for _ in range(min(int(text), len(base)) - 1):
        terms = _products(terms, base)
    return terms


_BOUNDED: dict[str, Callable[[Any, Any], Any]] = {":": _products, "*": _crossed, "**": _power}


class _Resolver(DefaultOperatorResolver):  # type: ignore[misc]
    @property
    def operators(self) -> list[Any]:
        return [
            Operator(
                given.symbol,
                arity=2,
                precedence=given.precedence,
                associativity=given.associativity,
                to_terms=_BOUNDED[given.symbol],
            )
            if given.symbol in _BOUNDED
            else given
            for given in super().operators
        ]


def expanded_terms(text: str) -> list[list[Any]]:
    """The factors of each term. Empty if the text is not one formula."""
    formula = formulaic.Formula(text, _parser=DefaultFormulaParser(operator_resolver=_Resolver()))
    is_single = isinstance(formula, formulaic.SimpleFormula)
    return [list(term.factors) for term in formula] if is_single else []
