"""The clock of a solve: its deadline, and the progress line of a long one."""

import sys
import threading
import time
from contextvars import ContextVar
from typing import Self

from designlab.checks import positive_number

_QUIET_SECONDS = 2.0
_REDRAW_SECONDS = 0.25


class _Line(threading.Thread):
    """Draws itself, so that its clock runs on through a long scan or a compilation."""

    def __init__(self, is_wanted: bool) -> None:
        super().__init__(daemon=True)
        self.text = "checking the candidates"
        self._is_wanted = is_wanted
        self._closed = threading.Event()

    def run(self) -> None:
        started = time.monotonic()
        if not self._is_wanted and self._closed.wait(_QUIET_SECONDS):
            return
        from tqdm import tqdm

        def text() -> str:
            return f"designlab: {self.text} [{tqdm.format_interval(time.monotonic() - started)}]"

        with tqdm(desc=text(), bar_format="{desc}", leave=self._is_wanted) as line:
            while not self._closed.wait(_REDRAW_SECONDS):
                line.set_description_str(text())
            line.set_description_str(text())

    def close(self) -> None:
        self._closed.set()
        self.join()


# A solve within another writes on the same line.
_line: ContextVar[_Line | None] = ContextVar("line", default=None)


def show(text: str) -> None:
    """Say what is being done, if there is a progress line."""
    if line := _line.get():
        line.text = text


def _can_draw(progress: bool | None) -> bool:
    if sys.stderr is None or getattr(sys.stderr, "closed", False):
        return False
    return getattr(sys.stderr, "isatty", bool)() if progress is None else progress


class Clock:
    """`progress=None` shows progress only on a terminal, once a solve has taken a while."""

    def __init__(self, time_limit: float | None = None, progress: bool | None = False) -> None:
        self._started = time.monotonic()
        self._limit = None if time_limit is None else positive_number(time_limit, "time_limit")
        self._progress = progress
        self._rounds = 0
        self.reserve = 0.0
        """Seconds to set aside for the final certificate."""

    def __enter__(self) -> Self:
        self._own = None
        if _line.get() is None and _can_draw(self._progress):
            line = _Line(bool(self._progress))
            line.start()
            self._own = line, _line.set(line)
        return self

    def __exit__(self, *_: object) -> None:
        if self._own:
            _line.reset(self._own[1])
            self._own[0].close()

    @property
    def remaining(self) -> float | None:
        if self._limit is None:
            return None
        return self._limit - self.reserve - (time.monotonic() - self._started)

    @property
    def expired(self) -> bool:
        remaining = self.remaining
        return remaining is not None and remaining <= 0

    def report(self, gap: float, scans: int) -> None:
        self._rounds += 1
        if self._progress is not False and _line.get():
            show(f"round {self._rounds}, working gap {max(gap, 0):.1e}, {scans} full scans")
