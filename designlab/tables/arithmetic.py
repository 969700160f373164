"""Tell arithmetic on columns from other Python, which must not run if it comes from a file."""

import ast
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from designlab.tables.elementwise import is_arithmetic

_CODINGS = r"contr\.(treatment|sum|helmert|diff|poly|SAS)|Treatment|Sum|Helmert|Diff|Poly"
_NAMED = re.compile(
    r"I|C|poly|bs|c[crs]|center|scale|standardize|abs|_v\d+_\.str\.(contains|startswith|endswith)"
    rf"|np\.(abs|where|clip|round|isin|isclose|logical_(and|or|not))|{_CODINGS}"
)
_METHODS = ("isin", "between", "abs", "clip", "round", "mean", "median", "min", "max", "std")
_VALUES = re.compile(rf"_v\d+_|pi|np\.(pi|e|inf)|{_CODINGS}")
# In a formula pow is Python's own, and the others give pairs.
_UNFIT = ("pow", "divmod", "np.divmod", "np.modf", "np.frexp")
_OPERATORS = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.BitAnd, ast.BitOr)
_HIGHEST_POWER = 400

_objection: ContextVar[Callable[[str], None] | None] = ContextVar("objection", default=None)


def _is_modest(power: ast.BinOp) -> bool:
    """Python's whole numbers have no largest, so 9**9**9 would never end. Columns are floats."""
    if any(isinstance(node, ast.Name) and node.id.startswith("_v") for node in ast.walk(power)):
        return True
    match power.right:
        case ast.Constant(size) | ast.UnaryOp(_, ast.Constant(size)):
            is_small = isinstance(size, float) or (isinstance(size, int) and size <= _HIGHEST_POWER)
        case _:
            is_small = isinstance(power.right, ast.BinOp) and isinstance(power.right.op, ast.Div)
    return is_small and not any(isinstance(node, ast.Pow) for node in ast.walk(power.left))


def _is_number(node: ast.expr) -> bool:
    """Text and lists are no operands, since multiplying them would fill the memory."""
    match node:
        case ast.Constant(value):
            return isinstance(value, int | float)
        case ast.Name() | ast.Attribute():
            return bool(_VALUES.fullmatch(ast.unparse(node)))
        case ast.UnaryOp(_, inner):
            return _is_number(inner)
        case ast.BoolOp(_, parts):
            return all(map(_is_number, parts))
        case ast.BinOp(left, operator, right):
            is_known = (
                _is_modest(node) if isinstance(operator, ast.Pow) else type(operator) in _OPERATORS
            )
            return is_known and _is_number(left) and _is_number(right)
        case ast.Compare(left, relations, others):
            is_known = not any(isinstance(each, ast.Is | ast.IsNot) for each in relations)
            return is_known and all(map(_is_value, [left, *others]))
        case ast.Call(function, arguments, named):
            name = ast.unparse(function)
            is_known = bool(_NAMED.fullmatch(name)) or (
                is_arithmetic(function) and name not in _UNFIT
            )
            if isinstance(function, ast.Attribute) and function.attr in _METHODS:
                is_known |= _is_number(function.value)
            given = [*arguments, *(each.value for each in named)]
            # I() hands on whatever it is given.
            is_sound = all(map(_is_number if re.fullmatch("I|abs", name) else _is_value, given))
            return is_known and is_sound and all(each.arg for each in named)
    return False


def _is_value(node: ast.expr | None) -> bool:
    match node:
        case ast.Constant(str(text)):  # formulaic reads these signs before Python does
            return not re.search(r"[`\\]", ascii(text) if text.isascii() else text)
        case ast.List(parts) | ast.Tuple(parts) | ast.Set(parts):
            return all(map(_is_value, parts))
        case ast.Dict(keys, values):
            return all(map(_is_value, [*keys, *values]))
    return node is not None and _is_number(node)


@contextmanager
def objecting(objection: Callable[[str], None]) -> Iterator[None]:
    """Within the block, any formula or expression that is more than arithmetic goes here first."""
    token = _objection.set(objection)
    try:
        yield
    finally:
        _objection.reset(token)


def vet(text: str, code: str) -> None:
    """Due before any `code` is run. It is that of a user's `text`, with placeholders for names."""
    if (objection := _objection.get()) and not _is_value(ast.parse(code.strip(), mode="eval").body):
        objection(text)
