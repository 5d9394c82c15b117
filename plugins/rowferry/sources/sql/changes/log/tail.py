"""One job's tail of a server's log: it decodes the reader's entries, and tells small changes from bulk."""

import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

import msgspec

from rowferry.errors import StartOverError
from rowferry.model.scopes import Changes
from rowferry.sources.base import GapError, OnTags
from rowferry.sources.sql.changes.bulk import LogRange, LogValues, Polled
from rowferry.sources.sql.changes.dependencies.affected_keys import ChangedValues
from rowferry.sources.sql.changes.log.feed import TABLES_CHANGED, Offset
from rowferry.sources.sql.changes.log.reader import Entry, Head, Inbox, LogReader
from rowferry.sources.sql.changes.log.types import LogGapError, Position, RowChanges
from rowferry.sources.sql.connection import SourceConnection
from rowferry.sources.tail import Delta, Point
from rowferry.util.session_pool import SessionPool

# A transaction of more rows is left undecoded, and read from the log again.
MAX_DECODED_ROWS = 5000
# Transactions that have waited this long are a backlog, which newer ones pass.
BACKLOG_SECONDS = 3.0
# A transaction of more rows may be one chunk of a batch job. In one delta, such chunks count together.
MAX_UNCOUNTED_ROWS = 10
# How often rows are polled whose time has come, which writes nothing to the log.
CLOCK_INTERVAL = timedelta(minutes=1)
# How often the catalog is asked for DDL that the log does not show.
TABLES_INTERVAL = timedelta(seconds=1)


class LogTail:
    def __init__(
        self, connection: SourceConnection, after: Point, pool: SessionPool, wake: Callable[[], None]
    ) -> None:
        feed = connection.log_feed
        assert feed
        self._feed, self._point, watches = feed, after, feed.watches
        self._conn_id, self._name, self._has_clocks = (
            connection.conn_id,
            connection.name,
            connection.has_clocks,
        )
        self._polls = any(
            each.defers_future_times for tree in connection.trees for each in tree.spec.local_family()
        )
        self._small, self._large = (ChangedValues(watches, feed.untraced_changes) for _ in range(2))
        # Before the subscription looks the tables up, so that it misses no change of theirs.
        self._tables_seen_at, self._tables = datetime.now(UTC), feed.log.table_versions()
        own = self._subscription = feed.log.subscription(watches.wanted)
        self._offset: Offset | None = None
        self._gap: str | None = None
        try:
            self._offset = feed.offset_of(Changes(after.position)) if after.position else None
            feed.stored(Changes(after.position))
        except GapError as gap:
            self._gap = str(gap)
        # Where it began. None after a gap, since the log's positions may then have begun anew.
        self._start: Position | None = self._offset.log if self._offset else None
        self._reader = pool.shared((LogReader, own.stream_key), LogReader)
        self._inbox = Inbox(own.open_stream, self._start, own.wants, wake)
        self._reader.subscribe(self._inbox)
        # Entries that were taken from the inbox, and whose decoding has failed.
        self._entries: list[Entry] = []

    def take(self, few: int, on_tags: OnTags) -> Delta:
        if self._entries:
            # As one range, so that the failures of a long outage hold nothing in memory.
            first, last = self._entries[0], self._entries[-1]
            is_old = time.monotonic() - first.read_at > BACKLOG_SECONDS
            self._entries = [Entry.unread(first.after, last.until)] if is_old else self._entries
        entries, head, error = self._reader.take(self._inbox)
        self._entries += entries
        delta = Delta(self._point, errors=[error] if error else [])
        if not head:
            return delta
        if head.position.server != self._subscription.server:
            # A reader that is stuck has yet to reach any other server.
            if error:
                return delta
            raise self._another_server()
        self._check_tables(head.position)
        offset = self._offset_at(head)
        self._sort(delta, few, on_tags)
        if self._offset and self._has_clocks and offset.time != self._offset.time:
            delta.bulk.append(Polled(self._name, self._offset.time))
        delta.gap = self._gap or delta.gap
        delta.is_stale |= delta.gap == TABLES_CHANGED
        self._entries, self._offset, self._gap = [], offset, None
        as_of = min(head.as_of, self._tables_seen_at) if self._tables else head.as_of
        self._point = delta.until = Point(msgspec.to_builtins(offset), as_of, head.replica_lag)
        return delta

    def close(self) -> None:
        self._reader.unsubscribe(self._inbox)

    def _check_tables(self, position: Position) -> None:
        """Note a gap if the log leaves a table out, or a table has changed in a way that it does not show."""
        try:
            self._subscription.refuse_unlogged(position)
        except LogGapError as gap:
            self._gap = self._gap or str(gap)
        if self._tables and (now := datetime.now(UTC)) - self._tables_seen_at >= TABLES_INTERVAL:
            if (tables := self._feed.log.table_versions()) != self._tables:
                self._gap = TABLES_CHANGED
            self._tables_seen_at, self._tables = now, tables

    def _offset_at(self, head: Head) -> Offset:
        """Return the head as an offset. Timestamps are left to scheduled syncs, unless some lie ahead."""
        watermark = head.server_time - timedelta(seconds=head.replica_lag or 0)
        watches = self._feed.watches
        if self._offset and self._has_clocks:
            is_due = self._polls and watermark - self._offset.time >= CLOCK_INTERVAL
            watermark = watermark if is_due else self._offset.time
        return Offset(head.position, watermark, watches.digest, watches.routines, self._tables)

    def _another_server(self) -> StartOverError:
        """Have both ends connect again, since the job's sessions read another server than the reader does."""
        self._reader.reconnect()
        self._subscription.disconnect()
        return StartOverError(
            f"Connection '{self._conn_id}' led to two servers in turn. The log must be read where the "
            "rows are: give the address of one server, not of a load balancer."
        )

    def _sort(self, delta: Delta, few: int, on_tags: OnTags) -> None:
        """Put the entries' changes into the delta, as keys or as bulk."""
        self._small.take(), self._large.take()
        too_old = time.monotonic() - BACKLOG_SECONDS
        backlog = sum(entry.read_at < too_old for entry in self._entries)
        spare = 2 * few
        for at, entry in enumerate(self._entries):
            try:
                changes = self._decoded(entry)
            except LogGapError as gap:
                delta.gap, self._start = delta.gap or str(gap), None
                if entry.transaction.tables is None:
                    delta.is_stale = True
                    self._subscription.forget_tables()
                continue
            if changes is None:
                # The reader may begin before the job does, and the server need not keep that part for it.
                after = self._start if self._start and self._start.is_ahead_of(entry.after) else entry.after
                delta.bulk.append(LogRange(self._name, after, entry.until))
                continue
            rows = sum(map(_rows_in, changes))
            is_small = rows <= few and not few < backlog > at
            if is_small and rows > MAX_UNCOUNTED_ROWS:
                is_small = (spare := spare - rows) >= 0
            for changed in changes:
                (self._small if is_small else self._large).add(changed)
        delta.keys, fanning_out = self._feed.resolver.few_keys_of(self._small.take(), few, on_tags)
        for values in filter(None, [fanning_out, self._large.take()]):
            delta.bulk.append(LogValues(self._name, values))
            delta.weight += sum(map(len, values.values()))

    def _decoded(self, entry: Entry) -> list[RowChanges] | None:
        """Return an entry's changes, or None if it must be read from the log again."""
        if entry.gap:
            raise LogGapError(entry.gap)
        tables, held, _ = entry.transaction
        if held is None or entry.until.server != self._subscription.server:
            if tables is None:
                self._subscription.forget_tables()
            return None
        changes, rows = [], 0
        for changed in self._subscription.changes(held, entry.until):
            changes.append(changed)
            if (rows := rows + _rows_in(changed)) > MAX_DECODED_ROWS and tables is not None:
                return None
        return changes


def bulk_between(name: str, first: Offset, last: Offset, *, has_clocks: bool) -> list[LogRange | Polled]:
    """Return the changes between two positions of a tail."""
    polled = [Polled(name, first.time)] if has_clocks and last.time > first.time else []
    return [LogRange(name, first.log, last.log), *polled]


def _rows_in(changed: RowChanges) -> int:
    return max(len(changed.before), len(changed.after))
