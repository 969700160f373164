"""What numba lacks: direct calls of BLAS and LAPACK, and arithmetic on four floats at once."""

# mypy: allow-untyped-calls, allow-untyped-decorators, allow-subclassing-any
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.extending import get_cython_function_address, intrinsic, models, register_model

# Callers leave out the first argument, which numba supplies.
_intrinsic: Any = intrinsic
_INTEGER = ir.IntType(64)
_LANES = ir.VectorType(ir.DoubleType(), 4)


def _address(context: Any, builder: Any, kind: Any, array: Any) -> Any:
    return context.make_array(kind)(context, builder, array).data


def _routine(library: str, name: str) -> Any:
    """SciPy's routine, on a tuple of its arguments. It returns the last, which is LAPACK's `info`.

    It is linked by name, since code that held an address could not be cached.
    """
    symbol = f"designlab_{name}"
    binding.add_symbol(symbol, get_cython_function_address(f"scipy.linalg.cython_{library}", name))

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointers = []
        for position, kind in enumerate(signature.args[0]):
            value = builder.extract_value(values[0], position)
            if isinstance(kind, types.Array):
                pointers.append(_address(context, builder, kind, value))
                continue
            # A letter comes as its code.
            value = builder.trunc(value, ir.IntType(32)) if value.type == _INTEGER else value
            with builder.goto_entry_block():
                pointers.append(builder.alloca(value.type))
            builder.store(value, pointers[-1])
        kind = ir.FunctionType(ir.VoidType(), [pointer.type for pointer in pointers])
        function = builder.module.globals.get(symbol) or ir.Function(builder.module, kind, symbol)
        builder.call(function, pointers)
        return builder.load(pointers[-1])

    return intrinsic(lambda _, arguments: (types.int32(arguments), generate))


dgemm, dsymv, dsyrk = (_routine("blas", name) for name in ("dgemm", "dsymv", "dsyrk"))
dposv, dpotrf, dtrtri = (_routine("lapack", name) for name in ("dposv", "dpotrf", "dtrtri"))


class Lanes(types.Type):
    """numba vectorises only whole loops, and cannot keep a tile of sums in registers."""


LANES = Lanes("Lanes")
register_model(Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _LANES))


@_intrinsic
def zero_lanes(_: Any) -> Any:
    return LANES(), lambda *_: ir.Constant(_LANES, [0.0] * 4)


@_intrinsic
def lanes_at(_: Any, array: Any, offset: Any) -> Any:
    """Four consecutive entries of a contiguous array."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = builder.gep(_address(context, builder, array, values[0]), [values[1]])
        return builder.load(builder.bitcast(first, _LANES.as_pointer()), align=8)

    return LANES(array, types.intp), generate


@_intrinsic
def repeated(_: Any, array: Any, offset: Any) -> Any:
    """One entry of a contiguous array, in every lane."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        entry = builder.load(builder.gep(_address(context, builder, array, values[0]), [values[1]]))
        lanes = builder.insert_element(ir.Constant(_LANES, None), entry, _INTEGER(0))
        return builder.shuffle_vector(
            lanes, lanes, ir.Constant(ir.VectorType(ir.IntType(32), 4), None)
        )

    return LANES(array, types.intp), generate


@_intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Ask for an entry that will soon be read. It may lie past the end."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        entry = builder.gep(_address(context, builder, array, values[0]), [values[1]])
        arguments = [
            builder.bitcast(entry, ir.IntType(8).as_pointer()),
            *map(ir.IntType(32), (0, 3, 1)),
        ]
        kind = ir.FunctionType(ir.VoidType(), [each.type for each in arguments])
        builder.call(builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind), arguments)
        return context.get_dummy_value()

    return types.none(array, types.intp), generate


@_intrinsic
def fused(_: Any, first: Any, second: Any, addend: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.fadd(
            builder.fmul(*values[:2], flags=["contract"]), values[2], flags=["contract"]
        )

    return LANES(LANES, LANES, LANES), generate


@_intrinsic
def lane_sum(_: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        a, b, c, d = (builder.extract_element(values[0], _INTEGER(lane)) for lane in range(4))
        return builder.fadd(builder.fadd(a, c), builder.fadd(b, d))

    return types.float64(LANES), generate
