"""Keeps a follower from waiting for one of a job's servers while the others have changes.

No time limit can tell a slow statement from a server that hangs, and the drivers can't be interrupted. So
each call runs in a thread, and is left behind once a second session gets no answer either.
"""

import contextvars
import math
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import TypeVar

from rowferry.errors import PermanentError, StartOverError, TransientError, max_retry_seconds
from rowferry.sources.base import TablesChangedError
from rowferry.sources.sql.dialects.base import Database
from rowferry.sources.tail import ServerDownError

T = TypeVar("T")

# In seconds: when a call's server is probed, how often, and how long a nearby server may take to answer.
PROBE_AFTER, PROBE_INTERVAL, PATIENCE = 0.1, 0.25, 0.35
_CHECK_INTERVAL = 0.02
# A call that still hangs so long after its server is back has lost its connection, and may never hear of it.
LOST_AFTER = 10.0
# A distant server gets so many of its round trips on top.
_ROUND_TRIPS = 10


class Probe:
    """Asks a server whether it answers, while someone wants to know. Any thread may use it."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._lock = threading.Lock()
        self._asked_at: float | None = None
        self._answered_at, self._round_trip = -math.inf, 0.0
        self._error: str | None = None

    def why_down(self) -> str | None:
        """Return what is known now, and have the server asked again if that is due."""
        with self._lock:
            now = time.monotonic()
            if self._asked_at is None and now - self._answered_at > PROBE_INTERVAL:
                self._asked_at = now
                threading.Thread(target=self._ask, name="rowferry-probe", daemon=True).start()
            is_late = self._asked_at and now - self._asked_at > PATIENCE + _ROUND_TRIPS * self._round_trip
            return self._error or ("Its server does not answer." if is_late else None)

    def close(self) -> None:
        with self._lock:
            self._answered_at = math.inf
            if self._asked_at is None:
                self._db.close()

    def _ask(self) -> None:
        max_retry_seconds.set(0)
        failure = None
        try:
            # The session may have died while it was idle.
            with suppress(TransientError):
                self._db.check()
            began = time.monotonic()
            self._db.check()
            self._round_trip = min(time.monotonic() - began, 1.0)
        except TransientError as error:
            failure = str(error)
        except PermanentError:
            pass  # A refusal is an answer.
        finally:
            with self._lock:
                self._error, self._asked_at = failure, None
                self._answered_at = max(self._answered_at, time.monotonic())
                if self._answered_at == math.inf:
                    self._db.close()


class Gate:
    """The way to a connection's session. This one waits for every call, as a run does."""

    def call(self, function: Callable[[], T]) -> T:
        return function()

    def each(self, start: Callable[[], Iterator[T]]) -> Iterator[T]:
        """Yield the items, and make each in a call. None is no item."""
        items = self.call(start)
        while (item := self.call(lambda: next(items, None))) is not None:
            yield item

    def for_the_caller(self, items: Iterator[T]) -> Iterator[T]:
        """Let a call take items that need the caller's own connections, such as the target's."""
        return items

    def when_free(self, action: Callable[[], None]) -> None:
        """Do something with the session now, or once the call that was left behind has ended."""
        action()

    @property
    def is_free(self) -> bool:
        return True


class ImpatientGate(Gate):
    """Raises ServerDownError in place of waiting, and until the server is back. It has one caller."""

    def __init__(self, conn_id: str, probe: Probe, release: Callable[[], None]) -> None:
        self._conn_id, self._probe, self._release = conn_id, probe, release
        self._lock = threading.RLock()
        self._is_running = self._has_failed = False
        # Why the running call was left behind.
        self._left_for: str | None = None
        self._down_at = 0.0
        self._actions: list[Callable[[], None]] = []

    def call(self, function: Callable[[], T]) -> T:
        self._refuse_while_down()
        outcome: Future[T] = Future()
        self._is_running, run = True, contextvars.copy_context().run
        threading.Thread(
            target=run, args=(self._run, function, outcome), name="rowferry-shard", daemon=True
        ).start()
        seconds = PROBE_AFTER
        while not wait([outcome], seconds).done:
            seconds = _CHECK_INTERVAL
            with self._lock:
                if self._is_running and (why := self._probe.why_down()):
                    self._left_for, self._down_at = why, time.monotonic()
                    raise self._down(why)
        try:
            return outcome.result()
        except (StartOverError, TablesChangedError):
            raise
        except TransientError as error:
            raise self._down(str(error)) from None

    def for_the_caller(self, items: Iterator[T]) -> Iterator[T]:
        while True:
            with self._lock:
                if self._left_for:
                    raise self._down(self._left_for)
                item = next(items, None)
            if item is None:
                return
            yield item

    def when_free(self, action: Callable[[], None]) -> None:
        with self._lock:
            if self._is_running:
                self._actions.append(action)
            else:
                action()

    @property
    def is_free(self) -> bool:
        return not self._is_running

    def _refuse_while_down(self) -> None:
        left_for = self._left_for
        if (left_for or self._has_failed) and (why := self._probe.why_down()):
            self._down_at = time.monotonic()
            raise self._down(why)
        if left_for and time.monotonic() - self._down_at > LOST_AFTER:
            raise StartOverError(f"Connection '{self._conn_id}' is back, but its old session still hangs.")
        if left_for:
            raise self._down(left_for)

    def _run(self, function: Callable[[], T], outcome: Future[T]) -> None:
        error: BaseException | None = None
        try:
            try:
                result = function()
            finally:
                # The pool would make this caller's next thread wait for it.
                self._release()
        except BaseException as raised:
            error = raised
        with self._lock:
            actions, self._actions = self._actions, []
            self._has_failed, self._is_running = isinstance(error, TransientError), False
            self._left_for = None
            if error:
                outcome.set_exception(error)
            else:
                outcome.set_result(result)
            for action in actions:
                action()

    def _down(self, why: str) -> ServerDownError:
        return ServerDownError(f"The shards of connection '{self._conn_id}' wait. {why}")
