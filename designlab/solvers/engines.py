"""Whether a solve runs in NumPy or in compiled code. Only the caller decides that."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass

from designlab.clock import Clock, show
from designlab.rows import scan
from designlab.solvers.elfving import ElfvingMethod, solve_by_simplex
from designlab.solvers.regular.ascent import ascend
from designlab.solvers.regular.route import Ascend
from designlab.solvers.tuned import TunedSolver


@dataclass(frozen=True)
class Engine:
    scores_of: scan.Scorer
    ascend: Ascend
    solve_elfving: ElfvingMethod
    tuned_solver: Callable[[], TunedSolver]


NUMPY = Engine(scan.scores_of, ascend, solve_by_simplex, TunedSolver)
current = ContextVar("engine", default=NUMPY)
_loaded: list[Engine] = []


def _compiled(progress: bool | None) -> Engine:
    if not _loaded:
        with Clock(progress=progress):
            show("preparing the solver, which is compiled the first time")
            from designlab.compiling import IS_SWITCHED_OFF

            if IS_SWITCHED_OFF:
                return NUMPY
            from designlab.solvers.compiled import methods

            methods.prepare()
        parts = methods.scores_of, methods.ascend, methods.solve_elfving, methods.CompiledSolver
        _loaded.append(Engine(*parts))
    return _loaded[0]


class EngineFor:
    """Within this context, solves and scans run as `solver` asks. Compiling is done on entry."""

    def __init__(self, solver: str, progress: bool | None = None) -> None:
        self._engine = _compiled(progress) if solver == "compiled" else NUMPY

    def __enter__(self) -> None:
        self._tokens = current.set(self._engine), scan.scorer.set(self._engine.scores_of)

    def __exit__(self, *_: object) -> None:
        current.reset(self._tokens[0])
        scan.scorer.reset(self._tokens[1])
