"""Where replications run: in this process, in joblib's workers, or on a Dask cluster."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import TypeVar

from threadpoolctl import threadpool_limits

import designlab as dl

Result = TypeVar("Result")

_MAX_CHUNK = 20
_QUIET_SECONDS = 2.0
_CONNECT_SECONDS = 10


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
        disable=None if progress is None else not progress,
        delay=0 if progress else _QUIET_SECONDS,
    ) as bar:
        for chunk in finished:
            results += chunk
            bar.update(len(chunk))
    return results


def _run_chunk(tasks: Sequence[Callable[[], Result]]) -> list[Result]:
    # One BLAS thread everywhere, so that rounding does not depend on the number of workers.
    with threadpool_limits(1, user_api="blas"):
        return [task() for task in tasks]


def _on_joblib(
    chunks: Sequence[Sequence[Callable[[], Result]]], n_jobs: int
) -> Iterator[list[Result]]:
    from joblib import Parallel, delayed

    yield from Parallel(n_jobs, return_as="generator")(map(delayed(_run_chunk), chunks))


def _on_dask(
    chunks: Sequence[Sequence[Callable[[], Result]]], scheduler: str
) -> Iterator[list[Result]]:
    try:
        from distributed import Client
    except ImportError:
        raise dl.DesignError("a scheduler needs Dask: pip install 'designlab[dask]'") from None
    with ExitStack() as stack:
        try:
            client = stack.enter_context(
                Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
            )
        except (OSError, ValueError) as error:
            raise dl.DesignError(f"no Dask scheduler answers at {scheduler}: {error}") from None
        for future in client.map(_run_chunk, chunks, pure=False):
            yield future.result()
