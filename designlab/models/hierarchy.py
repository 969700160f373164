"""Lower terms: those within a square or a product. Without them, the zero of the units matters."""

import ast
import functools
import re
from collections import Counter
from collections.abc import Collection, Sequence


def _powers(node: ast.expr) -> Counter[str]:
    """I(a**2 * b) is a twice and b once. Anything else counts as one whole factor."""
    match node:
        case ast.Call(ast.Name("I"), [inner]):
            return _powers(inner)
        case ast.Call(ast.Name("C"), [ast.Name(name), *_]):
            return Counter([name])
        case ast.BinOp(left, ast.Mult(), right):
            return _powers(left) + _powers(right)
        case ast.BinOp(inner, ast.Div(), ast.Constant()) | ast.UnaryOp(ast.USub(), inner):
            return _powers(inner)
        case ast.Call(ast.Attribute(attr="square"), [base]):
            return _powers(base) + _powers(base)
        case ast.BinOp(base, ast.Pow(), ast.Constant(float(power) | int(power))) | ast.Call(
            ast.Name("pow") | ast.Attribute(attr="power"), [base, ast.Constant(int(power))]
        ) if power in range(1, 50):
            return Counter({name: count * int(power) for name, count in _powers(base).items()})
        case ast.Constant():
            return Counter()
    text = ast.unparse(node)
    return Counter([text if isinstance(node, ast.Name | ast.Call) else f"I({text})"])


@functools.lru_cache(4096)
def _factor_powers(code: str) -> Counter[str]:
    return _powers(ast.parse(code, mode="eval").body)


def _term_powers(term: Sequence[str]) -> Counter[str]:
    return sum(map(_factor_powers, term), Counter[str]())


def is_part_of(lower: Sequence[str], higher: Sequence[str]) -> bool:
    """As a is of a:b, of I(a**2), and of I((a - 5)**2)."""
    own, other = _term_powers(lower), _term_powers(higher)
    is_shifted = own.total() == 1 < other.total() and any(
        re.fullmatch(rf"(I|center|scale)\(([\d.]+ [-+] )?{re.escape(name)}( [-+] [\d.]+)?\)", part)
        for name in own
        for part in other
    )
    return own < other or is_shifted


def missing_terms(terms: Sequence[Sequence[str]], shifted: Collection[str]) -> list[str]:
    """The terms that appear when the origin of the `shifted` numbers moves, one degree down."""
    present = list(map(_term_powers, terms))
    known = {frozenset(powers.items()) for powers in present}
    lower = (powers - Counter([name]) for powers in present for name in powers if name in shifted)
    missing = {frozenset(powers.items()): powers for powers in lower if powers}
    return [
        ":".join(name if power == 1 else f"I({name}**{power})" for name, power in powers.items())
        for key, powers in missing.items()
        if key not in known
    ]
