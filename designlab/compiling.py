"""How the kernels are compiled: once per machine, free of the GIL, and as briefly as it can be."""

# mypy: allow-untyped-calls
import functools
import hashlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import intrinsic

IS_SWITCHED_OFF = bool(numba.config.DISABLE_JIT)  # type: ignore[attr-defined]

Function = TypeVar("Function", bound=Callable[..., Any])

# numba compiles a function again for each literal integer passed to it. These are not literals.
ZERO, ONE = cast(int, np.int64(0)), cast(int, np.int64(1))

# numba documents `_nrt`, under `register_jitable`, for functions that make no arrays. Counting
# references to every array at every call would nearly double the time of a search.
_compiler: Any = functools.partial(
    numba.njit, fastmath=True, error_model="numpy", no_cfunc_wrapper=True, _nrt=False
)

# For functions that only compiled code calls. None may return an array.
inner: Callable[[Function], Function] = _compiler(no_cpython_wrapper=True)
allocating: Callable[[Function], Function] = _compiler(no_cpython_wrapper=True, _nrt=True)
# A bound that is not a number must fail every comparison, which full fast-math does not promise.
_KEEPING_NAN = {"reassoc", "contract", "nsz", "arcp"}
proving: Callable[[Function], Function] = _compiler(no_cpython_wrapper=True, fastmath=_KEEPING_NAN)
# For code that is written with whole arrays.
ON_ARRAYS = {"fastmath": _KEEPING_NAN, "_nrt": True}
on_arrays: Callable[[Function], Function] = _compiler(no_cpython_wrapper=True, **ON_ARRAYS)


def _mark_out_of_line(typing_context: Any) -> Any:
    def mark(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.function.attributes.add("noinline")
        return context.get_dummy_value()

    return numba.none(), mark


# Called first in a function, this saves LLVM from vectorising it anew at each place that calls it.
out_of_line = cast(Callable[[], None], intrinsic(_mark_out_of_line))


def _digest(files: Iterable[Path]) -> str:
    return hashlib.sha256(b"".join(file.read_bytes() for file in sorted(files))).hexdigest()[:16]


def entries(*sources: ModuleType, **options: Any) -> Callable[[Function], Function]:
    """A decorator for functions that Python calls. `sources` are all that they are made from.

    numba watches only the function's own file, so a digest of the others goes into its name.
    """
    files = [Path(__file__)]
    for file in (Path(str(module.__file__)) for module in sources):
        files += file.parent.rglob("*.py") if file.stem == "__init__" else [file]
    return functools.partial(_entry, _digest(files), functools.partial(_compiler, **options))


def _entry(version: str, compiler: Any, function: Function) -> Function:
    """Compile it, and keep the result on disk under a checksum.

    Damaged machine code would crash the process. The cache only saves time, so it is emptied then,
    and passed over if it cannot be written.
    """
    function.__qualname__ += f"_{version}"

    try:
        compiled: Any = compiler(nogil=True, cache=True)(function)
        folder, pattern = Path(compiled.stats.cache_path), f"*_{version}-*.nb[ic]"
        seal = folder / f"{version}.sha256"
        if not seal.is_file() or seal.read_bytes() != _digest(folder.glob(pattern)).encode():
            for file in folder.glob(pattern):
                file.unlink(missing_ok=True)
    except (RuntimeError, OSError):
        return cast(Function, compiler(nogil=True)(function))

    misses = compiled.stats.cache_misses

    @functools.wraps(compiled)
    def call(*arguments: Any) -> Any:
        n_compiled = len(misses)
        try:
            return compiled(*arguments)
        except OSError:  # it is compiled by now, though it could not be saved
            return compiled(*arguments)
        except SystemError as error:
            # A Ctrl-C that was waiting strikes while numba wraps the arrays that it returns.
            cause: BaseException = error
            while cause.__cause__:
                cause = cause.__cause__
            raise cause from None
        finally:
            if len(misses) > n_compiled:
                with suppress(OSError):
                    seal.write_text(_digest(folder.glob(pattern)))

    return cast(Function, call)
