"""How the kernel is compiled: once per machine, free of the GIL, and as briefly as it can be."""

# mypy: allow-untyped-calls

import hashlib
import pickle
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.caching import CompileResultCacheImpl, FunctionCache
from numba.core.serialize import dumps
from numba.extending import intrinsic

Function = TypeVar("Function", bound=Callable[..., Any])

# numba compiles a function again for each literal integer passed to it. These are not literals.
ZERO, ONE = cast(int, np.int64(0)), cast(int, np.int64(1))


def _compiled(function: Function, **options: Any) -> Function:
    # Counting references (_nrt) to every array at every call would slow compiling and running.
    options = {"fastmath": True, "error_model": "numpy", "_nrt": False} | options
    njit: Any = numba.njit
    return cast(Function, njit(no_cfunc_wrapper=True, **options)(function))


def _mark_out_of_line(typing_context: Any) -> Any:
    def mark(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.function.attributes.add("noinline")
        return context.get_dummy_value()

    return numba.none(), mark


# Called first in a function, this saves LLVM from vectorising it anew at each place that calls it.
out_of_line = cast(Callable[[], None], intrinsic(_mark_out_of_line))


def inner(function: Function) -> Function:
    """Compile a function that only compiled code calls, and that makes no arrays."""
    return _compiled(function, no_cpython_wrapper=True)


def allocating(function: Function) -> Function:
    """Compile a function that only compiled code calls, and that returns no arrays."""
    return _compiled(function, no_cpython_wrapper=True, _nrt=True)


class _CheckedCode(CompileResultCacheImpl):
    """Damaged machine code would crash the process. zlib's checksum finds it first."""

    def reduce(self, compiled: Any) -> bytes:
        return zlib.compress(dumps(super().reduce(compiled)), 1)

    def rebuild(self, context: Any, stored: bytes) -> Any:
        return super().rebuild(context, pickle.loads(zlib.decompress(stored)))


class _OptionalCache(FunctionCache):
    """The cache only saves time, so a file that is damaged or cannot be written is passed over."""

    _impl_class = _CheckedCode

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # unpickling damaged bytes can raise anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(Exception):  # this reads the index too
            super().save_overload(signature, compiled)


def entry(function: Function) -> Function:
    """Compile a function that Python calls, and keep the result on disk."""
    # numba watches only the entry's own file. A digest in the name covers the files it calls into.
    folder = Path(__file__).parent
    sources = [*sorted(folder.glob("*.py")), *folder.parent.glob("layout.py")]
    digest = hashlib.sha256(b"".join(source.read_bytes() for source in sources))
    function.__qualname__ += "_" + digest.hexdigest()[:12]
    dispatcher: Any = _compiled(function, nogil=True)
    with suppress(RuntimeError, OSError):  # no folder can be written to
        dispatcher._cache = _OptionalCache(function)
    return cast(Function, dispatcher)
