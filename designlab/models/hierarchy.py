"""The lower terms that a polynomial model lacks, which tie it to the zero of its units."""

import ast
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


def missing_terms(terms: Sequence[Sequence[str]], shifted: Collection[str]) -> list[str]:
    """The terms that appear when the origin of the `shifted` numbers moves, one degree down."""
    present = [
        sum((_powers(ast.parse(factor, mode="eval").body) for factor in term), Counter[str]())
        for term in terms
    ]
    known = {frozenset(powers.items()) for powers in present}
    lower = (powers - Counter([name]) for powers in present for name in powers if name in shifted)
    missing = {frozenset(powers.items()): powers for powers in lower if powers}
    return [
        ":".join(name if power == 1 else f"I({name}**{power})" for name, power in powers.items())
        for key, powers in missing.items()
        if key not in known
    ]
