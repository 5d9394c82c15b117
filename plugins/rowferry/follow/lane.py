"""What the lanes have in common: each is a thread that mends keys, and outlives a failing server."""

import logging
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from datetime import timedelta
from itertools import islice

from rowferry.core.context import JobContext
from rowferry.core.deletions_context import DeletionsContext
from rowferry.core.documents import BuiltPage, build, without_rows
from rowferry.core.mend import Suspects
from rowferry.core.ownership import Ownership
from rowferry.errors import USERS_FAILURES, StartOverError, TransientError, max_retry_seconds
from rowferry.follow.delivery import Delivery, EndedError, Leftover, OnPage
from rowferry.model.keys import Key
from rowferry.sources.base import TablesChangedError, pages_of_batches

log = logging.getLogger(__name__)

# In seconds. A lane reports a server's failure after RETRY_SECONDS, and goes on trying.
RETRY_SECONDS = 3.0
MIN_PAUSE, MAX_PAUSE = 0.2, 5.0
# Small pages keep an engine's threads free for the fast lane, and let it read while a page is sent.
MAX_PAGE_SIZE = 500


class Lane(ABC):
    """Takes turns until the delivery ends. No other thread uses its context once it runs."""

    def __init__(self, ctx: JobContext, delivery: Delivery) -> None:
        self._ctx = ctx
        self._delivery = delivery
        self._queue = delivery.queue
        ctx.postpone_with(self._queue.postpone)
        self._woken = threading.Event()
        self._page_size = min(ctx.job.page_size, MAX_PAGE_SIZE)
        # Why its last turn could not deliver, or not all.
        self.error: BaseException | None = None

    @abstractmethod
    def turn(self) -> float:
        """Do some work, and return how many seconds to wait unless it is woken."""

    def wake(self) -> None:
        self._woken.set()

    def run(self) -> None:
        max_retry_seconds.set(RETRY_SECONDS)
        is_ending, pause = self._delivery.is_ending, MIN_PAUSE
        try:
            while not is_ending.is_set():
                self._woken.clear()
                if (seconds := self.try_turn()) is None:
                    is_ending.wait(pause := min(2 * pause, MAX_PAUSE))
                elif not is_ending.is_set():
                    pause = MIN_PAUSE
                    self._woken.wait(seconds)
        finally:
            self.close()

    def try_turn(self) -> float | None:
        """Take a turn. Return None if it failed, and then end the delivery unless another try may help."""
        try:
            return self.turn()
        except EndedError:
            pass
        except USERS_FAILURES as error:
            if isinstance(error, StartOverError | TablesChangedError) or not self._outlives(error):
                self._delivery.end(error)
            else:
                self._report(error)
        finally:
            self._ctx.release()
        return None

    def close(self) -> None:
        self._ctx.close()

    def _outlives(self, error: BaseException) -> bool:
        return isinstance(error, TransientError)

    def _report(self, error: BaseException | None) -> None:
        if error and str(error) != str(self.error):
            log.warning("%s: %s", self._ctx.name, error)
        if bool(error) != bool(self.error):
            self._delivery.notify()
        self.error = error

    @property
    def _interval(self) -> float | None:
        """The seconds between two polls, or None for a job that waits on its log."""
        follow = self._ctx.job.follow
        if isinstance(follow, timedelta):
            return follow.total_seconds()
        return None if self._ctx.job.reads_log else MIN_PAUSE

    def _mend_keys(
        self, keys: Sequence[Key], leftover: Leftover, suspects: Suspects, on_page: OnPage
    ) -> None:
        ctx = self._ctx
        if isinstance(ctx, DeletionsContext):
            for at in range(0, len(keys), self._page_size):
                ids = list(map(ctx.ids.encode, keys[at : at + self._page_size]))
                leftover.waiting.add(Ownership(ctx, self._delivery.live.name).among(without_rows(ctx, ids)))
        else:
            self._delivery.mend(ctx, self._pages(keys), leftover, suspects, on_page)

    def _next_page_size(self) -> int:
        return self._page_size

    def _pages(self, keys: Sequence[Key]) -> Iterator[BuiltPage]:
        """Build the keys' documents. A page's cursor, if it has one, is the key up to which all are built."""
        ctx, left = self._ctx, iter(keys)
        assert ctx.lookup
        parts = iter(lambda: list(islice(left, self._next_page_size())), [])
        batches = ((some, some[-1]) for some in parts)
        for built in build(ctx, pages_of_batches(batches, None, ctx.lookup.fetch)):
            # The read may have taken long, and other lanes may be at work by now.
            if self._delivery.is_ending.is_set():
                return
            yield built
