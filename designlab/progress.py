"""The clock of a solve: its deadline, and the progress line of a long one."""

import sys
import time
from typing import Any, Self

from designlab.checks import positive_number

_QUIET_SECONDS = 2.0


class Watch:
    """`progress=None` shows progress only on a terminal, once a solve has taken a while."""

    def __init__(self, time_limit: float | None = None, progress: bool | None = False) -> None:
        self._started = time.monotonic()
        self._limit = None if time_limit is None else positive_number(time_limit, "time_limit")
        self._progress = progress
        self._line: Any = None
        self.reserve = 0.0
        """Seconds to set aside for the final certificate."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._line is not None:
            self._line.close()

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
        if self._line is None:
            is_long = time.monotonic() - self._started > _QUIET_SECONDS
            if not (self._progress or (self._progress is None and is_long and sys.stderr.isatty())):
                return
            from tqdm import tqdm

            self._line = tqdm(bar_format="designlab: round {n}{postfix} [{elapsed}]")
        self._line.update()
        self._line.set_postfix_str(f"working gap {max(gap, 0):.1e}, {scans} full scans")
