"""The follower's reader: one thread that waits on a server's log, and hands each job its transactions."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing
from datetime import UTC, datetime
from typing import NamedTuple

from rowferry.errors import RowferryError, TransientError, max_retry_seconds
from rowferry.sources.sql.changes.log.base import LogStream
from rowferry.sources.sql.changes.log.types import (
    Committed,
    LogGapError,
    LoggedTables,
    Position,
    RawTransaction,
)

log = logging.getLogger(__name__)

# In seconds. The shortest time between two reads, so that a busy server's commits share the queries.
MIN_READ_INTERVAL = 0.01
CLOCK_INTERVAL = 1.0
MIN_RECONNECT_INTERVAL, MAX_RECONNECT_INTERVAL = 0.1, 2.0
# A job that starts again finds the latest transactions in memory, and need not open a stream for them.
RECENT_SECONDS, MAX_RECENT_BYTES = 5.0, 8_000_000
# What the inboxes hold, each and together. Past that, a job reads its transactions from the log again.
MAX_INBOX_BYTES, MAX_TOTAL_BYTES = 24_000_000, 96_000_000
# The reader jumps over more than this, since later commits would wait while it streams.
MAX_STREAMED_BYTES = 64_000_000
_BYTES_OF_AN_ENTRY = 1000

_EMPTY = RawTransaction(frozenset(), [])


class Entry(NamedTuple):
    """A range of the log: one transaction, or any number whose events are not held."""

    after: Position
    until: Position
    transaction: RawTransaction
    # By the monotonic clock.
    read_at: float
    gap: str | None = None

    @classmethod
    def unread(cls, after: Position, until: Position, gap: str | None = None) -> "Entry":
        return cls(after, until, RawTransaction(None, None), time.monotonic(), gap)

    @property
    def size(self) -> int:
        return self.transaction.size + _BYTES_OF_AN_ENTRY


class Head(NamedTuple):
    """How far the reader has come. Everything before it is visible to SELECT."""

    position: Position
    as_of: datetime
    replica_lag: float | None
    # The server's own clock, read no later than the position.
    server_time: datetime


class Inbox:
    """One job's unread entries. The reader's lock guards it."""

    def __init__(
        self,
        open_stream: Callable[[], LogStream],
        after: Position | None,
        wants: Callable[[LoggedTables], bool],
        wake: Callable[[], None],
    ) -> None:
        self.open_stream = open_stream
        self.after, self.wants, self.wake = after, wants, wake
        self.entries: list[Entry] = []
        self.size = 0

    def put(self, entry: Entry, max_size: int) -> None:
        self.entries.append(entry)
        self.size += entry.size
        if self.size > max_size and len(self.entries) > 1:
            self.entries = [Entry.unread(self.entries[0].after, entry.until)]
            self.size = 0


class LogReader:
    """Streams one server's log for all jobs that follow it. No job can make it wait."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._inboxes: list[Inbox] = []
        self._inboxes_by_tables: dict[LoggedTables | None, list[Inbox]] = {}
        self._recent: deque[Entry] = deque()
        self._recent_size = 0
        self._head: Head | None = None
        self._error: RowferryError | None = None
        self._wanted_at = time.monotonic()
        self._thread: threading.Thread | None = None
        self._must_reconnect = False
        self._closed = threading.Event()

    def subscribe(self, inbox: Inbox) -> None:
        """Fill an inbox from its position on, or from the present if it has none."""
        with self._lock:
            self._inboxes.append(inbox)
            self._inboxes_by_tables.clear()
            if self._head:
                self._catch_up(inbox, self._head.position)
            if not self._thread:
                self._thread = threading.Thread(target=self._run, name="rowferry-reader", daemon=True)
                self._thread.start()

    def unsubscribe(self, inbox: Inbox) -> None:
        with self._lock:
            self._inboxes.remove(inbox)
            self._inboxes_by_tables.clear()
            self._wanted_at = time.monotonic()

    def take(self, inbox: Inbox) -> tuple[list[Entry], Head | None, RowferryError | None]:
        """Empty an inbox. Return its entries, the head that they reach, and why the reader is stuck there."""
        with self._lock:
            entries, inbox.entries, inbox.size = inbox.entries, [], 0
            return entries, self._head, self._error

    def reconnect(self) -> None:
        """Connect again, since the address may lead to another server now."""
        self._must_reconnect = True

    def close(self) -> None:
        self._closed.set()

    def _run(self) -> None:
        max_retry_seconds.set(0)
        pause, tries = MIN_RECONNECT_INTERVAL, 0
        while self._is_wanted():
            try:
                with self._lock:
                    # In turn, so that one job's broken login holds no other job.
                    inbox = self._inboxes[tries % len(self._inboxes)] if self._inboxes else None
                if inbox:
                    self._stream(inbox.open_stream)
            except Exception as error:
                if not isinstance(error, RowferryError):
                    log.exception("The log can't be read.")
                pause = min(2 * pause, MAX_RECONNECT_INTERVAL) if self._error else MIN_RECONNECT_INTERVAL
                tries += 1
                self._fail(error if isinstance(error, RowferryError) else TransientError(repr(error)))
            self._closed.wait(pause)

    def _is_wanted(self) -> bool:
        """Tell whether to go on. If not, the next subscriber starts a new thread."""
        with self._lock:
            is_idle = not self._inboxes and time.monotonic() - self._wanted_at > RECENT_SECONDS
            if is_idle and self._thread is threading.current_thread():
                self._thread = self._head = self._error = None
                self._recent, self._recent_size = deque(), 0
            return self._thread is threading.current_thread() and not self._closed.is_set()

    def _stream(self, open_stream: Callable[[], LogStream]) -> None:
        self._must_reconnect, asked_at = False, -CLOCK_INTERVAL
        with closing(open_stream()) as stream:
            while self._is_wanted() and not self._must_reconnect:
                began, as_of = time.monotonic(), datetime.now(UTC)
                if began - asked_at >= CLOCK_INTERVAL:
                    asked_at, lag, server_time = began, stream.db.replica_lag(), stream.db.now()
                head = Head(stream.end(), as_of, lag and lag + began - asked_at, server_time)
                for entries in _batched(self._entries(stream, head.position)):
                    self._publish(entries, None)
                self._publish([], head)
                try:
                    stream.wait(head.position)
                except LogGapError:
                    # The next read tells why.
                    self._closed.wait(MIN_RECONNECT_INTERVAL)
                self._closed.wait(began + MIN_READ_INTERVAL - time.monotonic())

    def _entries(self, stream: LogStream, end: Position) -> Iterator[Entry]:
        """Yield the entries from the head to the log's end."""
        if not self._head or (after := self._head.position) == end:
            return
        transaction = _EMPTY
        if (stream.bytes_between(after, end) or 0) > MAX_STREAMED_BYTES:
            yield Entry.unread(after, end)
            return
        try:
            for item in stream.read_raw(after, end):
                if isinstance(item, Committed):
                    yield Entry(after, item.position, transaction, time.monotonic())
                    after, transaction = item.position, _EMPTY
                else:
                    transaction = item
        except LogGapError as gap:
            yield Entry.unread(after, end, str(gap))

    def _publish(self, entries: list[Entry], head: Head | None) -> None:
        """Hand out the entries, and move the head: to this one, or else to the last entry's end."""
        woken = set()
        with self._lock:
            if head and not self._head:
                for inbox in self._inboxes:
                    self._catch_up(inbox, head.position)
            if self._error or not self._head:
                woken.update(self._inboxes)
            for entry in entries:
                self._recent.append(entry)
                self._recent_size += entry.size
                for inbox in self._inboxes_for(entry.transaction.tables):
                    inbox.put(entry, self._max_inbox_size)
                    woken.add(inbox)
            self._head = head or (self._head and self._head._replace(position=entries[-1].until))
            self._error, too_old = None, time.monotonic() - RECENT_SECONDS
            while self._recent and (
                self._recent_size > MAX_RECENT_BYTES or self._recent[0].read_at < too_old
            ):
                self._recent_size -= self._recent.popleft().size
        for inbox in woken:
            inbox.wake()

    def _fail(self, error: RowferryError) -> None:
        with self._lock:
            self._error, inboxes = error, list(self._inboxes)
        for inbox in inboxes:
            inbox.wake()

    @property
    def _max_inbox_size(self) -> int:
        return min(MAX_INBOX_BYTES, MAX_TOTAL_BYTES // len(self._inboxes))

    def _inboxes_for(self, tables: LoggedTables | None) -> list[Inbox]:
        if (found := self._inboxes_by_tables.get(tables)) is None:
            if len(self._inboxes_by_tables) > 10_000:
                self._inboxes_by_tables.clear()
            found = [inbox for inbox in self._inboxes if tables is None or inbox.wants(tables)]
            self._inboxes_by_tables[tables] = found
        return found

    def _catch_up(self, inbox: Inbox, head: Position) -> None:
        """Give a new inbox what lies between its position and the head."""
        if inbox.after in (None, head):
            return
        assert inbox.after
        missed = list(self._recent)
        starts = [entry.after for entry in missed]
        if inbox.after in starts:
            missed = missed[starts.index(inbox.after) :]
        elif inbox.after.is_ahead_of(head):
            # Another run has been further, or the log was reset. Reading the range tells which.
            missed = [Entry.unread(inbox.after, head)]
        else:
            missed.insert(0, Entry.unread(inbox.after, starts[0] if starts else head))
        for entry in missed:
            if entry.transaction.tables is None or inbox.wants(entry.transaction.tables):
                inbox.put(entry, self._max_inbox_size)


def _batched(entries: Iterator[Entry]) -> Iterator[list[Entry]]:
    """Group entries, so that they share the lock and the waking, and few are in memory at once."""
    batch, size = [], 0
    for entry in entries:
        batch.append(entry)
        if (size := size + entry.size) > MAX_RECENT_BYTES // 8:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
