"""Holds each "fresh as of" that `status` gives against the stamper's record of commits."""

import threading
import time
from contextlib import AbstractContextManager, suppress

from dev.chaos.background import in_background
from dev.chaos.databases.base import REFUSALS
from dev.chaos.inspector import Inspector
from dev.chaos.site import Site
from dev.chaos.stamps import Stamper, missing
from rowferry.errors import RowferryError

PAUSE_SECONDS = 1.0


class Watcher:
    def __init__(self, site: Site, stamper: Stamper, inspector: Inspector) -> None:
        self._site, self._stamper, self._inspector = site, stamper, inspector

    def running(self) -> AbstractContextManager[None]:
        return in_background(self._look_until)

    def _look_until(self, stop: threading.Event) -> None:
        seconds = 0.0
        # On a busy machine it looks less often, and leaves the follower its share.
        while not stop.wait(max(PAUSE_SECONDS, 3 * seconds)):
            began = time.monotonic()
            # A target that is down, or a generation that has just gone, makes no claim.
            with suppress(AssertionError, OSError, RowferryError, *REFUSALS):
                self.look()
            seconds = min(time.monotonic() - began, 3)

    def look(self) -> None:
        site, uptime = self._site, self._site.target.uptime()
        if uptime is None or not (fresh_as_of := (status := site.ferry().status()).fresh_as_of):
            return
        documents, self._stamper.fresh_as_of = site.stamped(), fresh_as_of
        if fresh_as_of == status.reconciled_at:
            # A reconcile misses a row that is hidden as it passes, and back for its proof. The log has it.
            for id in self._stamper.shown_since(fresh_as_of):
                documents.pop(id, None)
        # The claim was of one generation, on a server that has stayed up.
        if site.live() in (None, status.generation) and site.target.uptime() == uptime:
            self._inspector.outcome.claims += 1
            self._inspector.require(
                f"commits missing from {status.generation}, which was fresh as of {fresh_as_of:%T.%f}",
                missing(self._stamper.commits, fresh_as_of, documents),
            )
