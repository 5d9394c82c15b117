"""Holds each "fresh as of" that `status` gives against the stamper's record of commits."""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import MySQLdb

from dev.chaos.inspector import Inspector
from dev.chaos.site import Site
from dev.chaos.stamps import Stamper, missing
from rowferry.errors import RowferryError

PAUSE_SECONDS = 1.0


class Watcher:
    def __init__(self, site: Site, stamper: Stamper, inspector: Inspector) -> None:
        self._site, self._stamper, self._inspector = site, stamper, inspector

    @contextmanager
    def running(self) -> Iterator[None]:
        def look_until_stopped() -> None:
            while not stop.wait(PAUSE_SECONDS):
                # A target that is down, or a generation that has just gone, makes no claim.
                with suppress(AssertionError, OSError, MySQLdb.OperationalError, RowferryError):
                    self.look()

        stop = threading.Event()
        with ThreadPoolExecutor(1) as pool:
            looking = pool.submit(look_until_stopped)
            try:
                yield
            finally:
                stop.set()
            looking.result()

    def look(self) -> None:
        site, uptime = self._site, self._site.target.uptime()
        if uptime is None or not (fresh_as_of := (status := site.ferry().status()).fresh_as_of):
            return
        documents = site.documents()
        # The claim was of one generation, on a server that has stayed up.
        if site.live() in (None, status.generation) and site.target.uptime() == uptime:
            self._inspector.outcome.claims += 1
            self._inspector.require(
                f"commits missing from {status.generation}, which was fresh as of {fresh_as_of:%T.%f}",
                missing(self._stamper.commits, fresh_as_of, documents),
            )
