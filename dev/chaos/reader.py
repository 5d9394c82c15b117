"""Plays the shop's search page: lists the target again and again, and remembers what went wrong."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Self

import MySQLdb
import requests

from dev.chaos.background import in_background

PAUSE_SECONDS = 0.2
MAX_DOCUMENTS = 10_000


def listed(engine: Any, alias: str, *fields: str) -> dict[str, dict[str, Any]]:
    """Return these fields of every document, by id, from one search."""
    if engine.type == "solr":
        wanted = ",".join(["id", *fields])
        answer = engine.call("GET", f"/solr/{alias}/select", q="*:*", fl=wanted, rows=MAX_DOCUMENTS)
        return {document["id"]: document for document in answer["response"]["docs"]}
    answer = engine.call("GET", f"/{alias}/_search", size=MAX_DOCUMENTS, _source=",".join(fields) or "false")
    return {hit["_id"]: hit.get("_source", {}) for hit in answer["hits"]["hits"]}


class Reader:
    """`uptime()` gives None while the engine is down on purpose, and a new value after each start."""

    def __init__(self, engine: Any, alias: str, uptime: Callable[[], int | None] = lambda: 0) -> None:
        self.polls = 0
        self.errors: list[str] = []
        self._always_seen: set[str] | None = None
        self._engine = engine
        self._alias = alias
        self._uptime = uptime

    def ever_missed(self, ids: set[str]) -> set[str]:
        """Those of the ids that some answer lacked."""
        return ids - (self._always_seen or set())

    @contextmanager
    def running(self) -> Iterator[Self]:
        with in_background(self._poll_until):
            yield self

    def _poll_until(self, stop: threading.Event) -> None:
        while not stop.wait(PAUSE_SECONDS):
            uptime, seen, error = self._uptime(), set(), None
            try:
                seen = self._ids()
            except (requests.RequestException, MySQLdb.Error, AssertionError) as failure:
                error = str(failure)[:300]
            if uptime is None or uptime != self._uptime():
                continue
            self.polls += 1
            if error:
                self.errors.append(error)
            else:
                self._always_seen = seen if self._always_seen is None else self._always_seen & seen

    def _ids(self) -> set[str]:
        return set(listed(self._engine, self._alias))


class ShareReader(Reader):
    """Of one job's share of a target, which `listing` gives."""

    def __init__(self, listing: Callable[[], Iterable[str]], uptime: Callable[[], int | None]) -> None:
        super().__init__(None, "", uptime)
        self._listing = listing

    def _ids(self) -> set[str]:
        return set(self._listing())
