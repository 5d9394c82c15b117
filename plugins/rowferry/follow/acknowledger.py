"""Lets a server that keeps its log for a followed job drop what has been delivered."""

import logging
import math
import threading
import time
from collections.abc import Callable
from functools import partial

from rowferry.core.context import JobContext
from rowferry.errors import RowferryError
from rowferry.follow import threads
from rowferry.follow.attachment import Attachment
from rowferry.run import retention
from rowferry.sources.base import GapError

log = logging.getLogger(__name__)

# In seconds. The server reads its log once more each time.
INTERVAL = 20.0


class Acknowledger:
    """The server may take long over it, so that happens in a thread, and the heartbeats go on."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._thread: threading.Thread | None = None
        self._began_at = -math.inf

    def turn(self, ctx: JobContext, attachment: Attachment | None) -> None:
        is_busy = self._thread and self._thread.is_alive()
        if is_busy or not ctx.job.retains_log or time.monotonic() - self._began_at < INTERVAL:
            return
        self._began_at = time.monotonic()
        self._warning_of_errors(partial(self._start, ctx, attachment), attachment)

    def _start(self, ctx: JobContext, attachment: Attachment | None) -> None:
        if not ((source := ctx.log_retainer) and (needs := retention.needs(ctx))):
            return
        # A run may have stored a later position than the lanes have reached.
        own = [attachment.queue.checkpoint().point.position] if attachment else []
        acknowledge = partial(source.acknowledge, needs.live.source, needs.others + own)
        self._thread = threads.start(
            f"{self._name}-acknowledge", partial(self._warning_of_errors, acknowledge, attachment)
        )

    def _warning_of_errors(self, call: Callable[[], None], attachment: Attachment | None) -> None:
        try:
            call()
        except GapError as gap:
            # The open stream goes on, but no later one could resume. Only a run has the log kept again.
            if attachment:
                attachment.delivery.add_gap(str(gap))
        except RowferryError as error:
            log.warning("%s: the server keeps its log for now. %s", self._name, error)
