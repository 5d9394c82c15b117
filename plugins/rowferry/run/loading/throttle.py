"""`max_rows_per_second`, shared equally by the splits that run at once."""

import math
import time
from collections.abc import Callable

from rowferry.job.model import Job


class Throttle:
    def __init__(self, job: Job, splits: int) -> None:
        limit = job.max_rows_per_second
        self._rate = limit / min(splits, job.parallel_splits) if limit else math.inf
        # No page holds more than a second's rows, so that the limit also holds for short spans.
        self.page_size = max(1, int(min(job.page_size, self._rate)))
        self._free_at = time.monotonic()

    def wait_after(self, rows: int, sleep: Callable[[float], object] | None = None) -> None:
        # Time in which nothing was read earns no burst.
        self._free_at = max(self._free_at + rows / self._rate, time.monotonic())
        # Even sleep(0) would let the writer run before the next query is sent, and not while it is answered.
        if (seconds := self._free_at - time.monotonic()) > 0:
            (sleep or time.sleep)(seconds)
