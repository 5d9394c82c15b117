"""Makes bulk work pause between its pages while the database is overloaded, or its replica is late.

A page follows every pause, so the work ends even on a server that is always busy. No snapshot is open
between two pages, and nothing is asked during a pause.
"""

import logging
import math
import time
from collections.abc import Iterable, Iterator, Sized
from typing import TypeVar

from rowferry.core.context import JobContext
from rowferry.sources.overload import MayBeOverloaded

log = logging.getLogger(__name__)
S = TypeVar("S", bound=Sized)

# A run of up to so many rows never pauses.
SMALL_RUN_ROWS = 10_000
# In seconds.
LOOK_INTERVAL, FIRST_PAUSE, LOG_INTERVAL = 0.25, 0.5, 60.0
# Each overload doubles the next pause, and each look without one shortens it by this factor. So work that
# overloads the server again as soon as it goes on pauses for longer each time.
RECOVERY = 0.9


class Brake:
    def __init__(self, ctx: JobContext, free_rows: int = 0) -> None:
        """It does not look at the server until more than `free_rows` are read."""
        self._ctx, self._free_rows = ctx, free_rows
        self._pause = FIRST_PAUSE
        self._looks_at = self._logs_at = -math.inf
        # Why it last paused, and the way out, in sentences. None once a look has found nothing.
        self.reason: str | None = None

    def pause_after(self, rows: int) -> float:
        """Count a page's rows, and return for how many seconds to pause before the next page."""
        limits, now = self._ctx.job.throttle, time.monotonic()
        self._free_rows -= rows
        if not limits or self._free_rows >= 0 or now < self._looks_at:
            return 0.0
        source = self._ctx.source
        if not (isinstance(source, MayBeOverloaded) and (overload := source.overload(limits))):
            self._looks_at, self._pause = now + LOOK_INTERVAL, max(FIRST_PAUSE, self._pause * RECOVERY)
            self.reason = None
            return 0.0
        self.reason = (
            f"Bulk work pauses between pages, since {overload}. To go faster, raise that limit in the job, "
            "or set it to false."
        )
        if now >= self._logs_at:
            self._logs_at = now + LOG_INTERVAL
            log.warning("%s: %s", self._ctx.name, self.reason)
        seconds = min(self._pause, limits.max_pause.total_seconds())
        self._pause = 2 * seconds
        return seconds


def gently(ctx: JobContext, chunks: Iterable[S]) -> Iterator[S]:
    """Yield chunks of ids whose rows the caller reads, with the pauses that are due between them."""
    brake, rows = Brake(ctx, SMALL_RUN_ROWS), 0
    for chunk in chunks:
        if seconds := brake.pause_after(rows):
            time.sleep(seconds)
        yield chunk
        rows = len(chunk)
