"""Whether code is a polynomial. It is read, not tried: trials could miss a narrow spike."""

import ast
from collections import Counter
from collections.abc import Collection

TOTAL = ""
_AFFINE = ("I", "center", "scale", "standardize")


def mentions(node: ast.AST) -> set[str]:
    return {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}


def degrees(node: ast.expr, variables: Collection[str]) -> Counter[str] | None:
    """Bounds on the degree in each variable, and in `TOTAL`. Other names count as constants."""

    def is_constant(*parts: ast.AST) -> bool:
        return all(mentions(part).isdisjoint(variables) for part in parts)

    def raised(base: ast.expr, power: ast.expr) -> Counter[str] | None:
        found, times = degrees(base, variables), getattr(power, "value", None)
        if found is None or not isinstance(times, int | float) or times % 1:
            return None
        return Counter({name: degree * int(times) for name, degree in found.items()})

    if is_constant(node):
        return Counter()
    match node:
        case ast.Name(name):
            return Counter({name: 1, TOTAL: 1})
        case ast.UnaryOp(ast.UAdd() | ast.USub(), operand):
            return degrees(operand, variables)
        case ast.BinOp(left, ast.Add() | ast.Sub() | ast.Mult() as operator, right):
            first, second = degrees(left, variables), degrees(right, variables)
            if first is not None and second is not None:
                return first + second if isinstance(operator, ast.Mult) else first | second
        case ast.BinOp(left, ast.Div(), right) if is_constant(right):
            return degrees(left, variables)
        case ast.BinOp(left, ast.Pow(), power):
            return raised(left, power)
        case ast.Call(ast.Name(name), [base], options) if name in _AFFINE and is_constant(*options):
            return degrees(base, variables)
        case ast.Call(ast.Name("poly"), [base, *rest], options) if is_constant(*rest, *options):
            named = [option.value for option in options if option.arg == "degree"]
            return raised(base, [*rest, *named, ast.Constant(1)][0])
    return None
