"""Where replications run: in this process, in joblib's workers, or on a Dask cluster."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, TypeVar

import designlab as dl

if TYPE_CHECKING:
    from distributed import Future

Result = TypeVar("Result")

_MAX_CHUNK = 20
_QUIET_SECONDS = 2.0
_ANSWER_SECONDS = 10
_POLL_SECONDS = 3
# An adaptive cluster starts its workers only once it has tasks.
_UNSTAFFED_SECONDS = 15
_WORKER_DIED = "a worker died during a run, perhaps for lack of memory: use fewer workers"


def run_all(
    tasks: Sequence[Callable[[], Result]],
    *,
    n_jobs: int,
    scheduler: str | None,
    progress: bool | None,
) -> list[Result]:
    """The results in the order of the tasks. `progress=None` shows a bar on a terminal only."""
    from tqdm import tqdm

    if isinstance(n_jobs, bool) or not isinstance(n_jobs, int) or n_jobs == 0:
        raise dl.DesignError(f"n_jobs must be a number of workers, or -1 for all, not {n_jobs!r}")
    size = min(_MAX_CHUNK, max(1, len(tasks) // 16))
    chunks = [tasks[first : first + size] for first in range(0, len(tasks), size)]
    finished = _on_joblib(chunks, n_jobs) if scheduler is None else _on_dask(chunks, scheduler)
    results: list[Result] = []
    with tqdm(
        total=len(tasks),
        unit="run",
        disable=sys.stderr is None or (None if progress is None else not progress),
        delay=0 if progress else _QUIET_SECONDS,
    ) as bar:
        for chunk in finished:
            results += chunk
            bar.update(len(chunk))
    return results


def _run_chunk(tasks: Sequence[Callable[[], Result]]) -> list[Result]:
    # One BLAS thread everywhere, so that rounding does not depend on the number of workers.
    with dl.single_threaded_blas():
        return [task() for task in tasks]


def _on_joblib(
    chunks: Sequence[Sequence[Callable[[], Result]]], n_jobs: int
) -> Iterator[list[Result]]:
    from joblib import Parallel, delayed
    from joblib.externals.loky.process_executor import TerminatedWorkerError

    try:
        yield from Parallel(n_jobs, return_as="generator")(map(delayed(_run_chunk), chunks))
    except TerminatedWorkerError:
        raise dl.DesignError(_WORKER_DIED) from None


def _on_dask(
    chunks: Sequence[Sequence[Callable[[], Result]]], scheduler: str
) -> Iterator[list[Result]]:
    try:
        from distributed import Client
    except ImportError:
        raise dl.DesignError("a scheduler needs Dask: pip install 'designlab[dask]'") from None
    try:
        client = Client(scheduler, timeout=_ANSWER_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise dl.DesignError(f"no Dask scheduler answers at {scheduler}: {error}") from None
    try:
        for future in client.map(_run_chunk, chunks, pure=False):
            yield _result(future, scheduler)
    finally:
        with suppress(TimeoutError):
            client.close(timeout=_POLL_SECONDS)


def _result(future: "Future[list[Result]]", scheduler: str) -> list[Result]:
    """Wait as long as the scheduler answers and has workers. A task's own error is passed on."""
    from distributed import KilledWorker

    last_staffed = time.monotonic()
    while time.monotonic() - last_staffed < _UNSTAFFED_SECONDS:
        try:
            try:
                return future.result(timeout=_POLL_SECONDS)
            except TimeoutError:
                if future.status == "error":
                    return future.result()
            if future.client.nthreads(callback_timeout=_ANSWER_SECONDS):
                last_staffed = time.monotonic()
        except KilledWorker:
            raise dl.DesignError(_WORKER_DIED) from None
        except Exception as error:
            if future.status == "error":
                raise
            raise dl.DesignError(
                f"the Dask scheduler at {scheduler} was lost ({type(error).__name__}): "
                "start it again, or run without a scheduler"
            ) from None
    raise dl.DesignError(
        f"the Dask scheduler at {scheduler} has had no workers for {_UNSTAFFED_SECONDS} seconds: "
        f"start some (dask worker {scheduler}), or run without a scheduler"
    )
