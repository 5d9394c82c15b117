"""One job's tail of a server's log: it decodes the reader's entries, and tells small changes from bulk."""

import time
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import msgspec

from rowferry.errors import StartOverError
from rowferry.model.connections import Connections
from rowferry.model.scopes import Changes
from rowferry.sources.base import GapError, OnTags
from rowferry.sources.sql.changes.binlog.changes import ChangeDecoder
from rowferry.sources.sql.changes.binlog.feed import BinlogFeed, Offset
from rowferry.sources.sql.changes.binlog.protocol import events
from rowferry.sources.sql.changes.binlog.reader import Entry, Head, Inbox, LogReader, TableNames
from rowferry.sources.sql.changes.binlog.statements.query_event import WatchedTables
from rowferry.sources.sql.changes.binlog.types import ANY_TABLE, LogGapError, RowChanges
from rowferry.sources.sql.changes.bulk import LogRange, LogValues, Polled
from rowferry.sources.sql.changes.dependencies.affected_keys import ChangedValues
from rowferry.sources.tail import Delta, Point
from rowferry.util.session_pool import SessionPool
from rowferry.util.sql_names import fold

# A transaction of more rows is left undecoded, and read from the log again.
MAX_DECODED_ROWS = 5000
# Transactions that have waited this long are a backlog, which newer ones pass.
BACKLOG_SECONDS = 3.0
# A transaction of more rows may be one chunk of a batch job. In one delta, such chunks count together.
MAX_UNCOUNTED_ROWS = 10
# How often rows are polled whose time has come, which writes nothing to the log.
CLOCK_INTERVAL = timedelta(minutes=1)


class BinlogTail:
    def __init__(
        self,
        feed: BinlogFeed,
        connections: Connections,
        after: Point,
        pool: SessionPool,
        wake: Callable[[], None],
    ) -> None:
        self._feed, self._server, self._point = feed, feed.log.server, after
        self._conn_id = self._server.conn_id
        watches, spec = feed.watches, feed.spec
        self._has_clocks = spec.has_clocks
        self._polls = any(relation.defers_future_times for relation in spec.family())
        self._small, self._large = (ChangedValues(watches, feed.untraced_changes) for _ in range(2))
        self._decoder: ChangeDecoder | None = None
        self._server_uuid = self._server.info.uuid
        self._offset: Offset | None = None
        self._gap: str | None = None
        self._checked_file: str | None = None
        try:
            self._offset = Offset.of(Changes(after.position)) if after.position else None
            feed.stored(Changes(after.position))
        except GapError as gap:
            self._gap = str(gap)
        # The reader's thread calls this, and so it must not ask the server.
        names = WatchedTables(watches.wanted, fold if self._server.info.folds_names else str)

        def wants(tables: TableNames) -> bool:
            return any(ANY_TABLE in watches.wanted or names.named(*table) for table in tables)

        to = connections.get(self._conn_id)
        self._reader = pool.shared(
            (LogReader, to.host, to.port or 3306, to.extra.get("unix_socket")), LogReader
        )
        self._inbox = Inbox(
            connections, self._conn_id, self._offset.log if self._offset else None, wants, wake
        )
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
        if head.position.server_uuid != self._server_uuid:
            # A reader that is stuck has yet to reach any other server.
            if error:
                return delta
            raise self._another_server()
        self._check_filters(head.position.file)
        offset = self._offset_at(head)
        self._sort(delta, few, on_tags)
        if self._offset and self._has_clocks and offset.time != self._offset.time:
            delta.bulk.append(Polled(self._conn_id, self._offset.time))
        delta.gap = self._gap or delta.gap
        self._entries, self._offset, self._gap = [], offset, None
        self._point = delta.until = Point(msgspec.to_builtins(offset), head.as_of, head.replica_lag)
        return delta

    def close(self) -> None:
        self._reader.unsubscribe(self._inbox)

    def _check_filters(self, file: str) -> None:
        """Note a gap if the log leaves a table out. That changes only with a restart, which begins a file."""
        if file != self._checked_file:
            try:
                self._feed.log.refuse_unlogged(self._feed.watches.wanted)
            except LogGapError as gap:
                self._gap = self._gap or str(gap)
            self._checked_file = file

    def _offset_at(self, head: Head) -> Offset:
        """Return the head as an offset. Timestamps are left to scheduled syncs, unless some lie ahead."""
        watermark = head.server_time - timedelta(seconds=head.replica_lag or 0)
        watches = self._feed.watches
        if self._offset and self._has_clocks:
            is_due = self._polls and watermark - self._offset.time >= CLOCK_INTERVAL
            watermark = watermark if is_due else self._offset.time
        return Offset(head.position, watermark, watches.digest, watches.routines)

    def _another_server(self) -> StartOverError:
        """Have both ends connect again, since the job's sessions read another server than the reader does."""
        self._reader.reconnect()
        self._server.db.disconnect()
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
                delta.gap = delta.gap or str(gap)
                if entry.transaction.tables is None:
                    delta.is_stale, self._decoder = True, None
                continue
            if changes is None:
                delta.bulk.append(LogRange(self._conn_id, entry.after, entry.until))
                continue
            rows = sum(map(_rows_in, changes))
            is_small = rows <= few and not few < backlog > at
            if is_small and rows > MAX_UNCOUNTED_ROWS:
                is_small = (spare := spare - rows) >= 0
            for changed in changes:
                (self._small if is_small else self._large).add(changed)
        delta.keys, fanning_out = self._feed.resolver.few_keys_of(self._small.take(), few, on_tags)
        for values in filter(None, [fanning_out, self._large.take()]):
            delta.bulk.append(LogValues(self._conn_id, values))
            delta.weight += sum(map(len, values.values()))

    def _decoded(self, entry: Entry) -> list[RowChanges] | None:
        """Return an entry's changes, or None if it must be read from the log again."""
        if entry.gap:
            raise LogGapError(entry.gap)
        tables, held, _ = entry.transaction
        if held is None or entry.until.server_uuid != self._server_uuid:
            # A statement in it may have altered a table.
            self._decoder = self._decoder if tables is not None else None
            return None
        self._decoder = self._decoder or ChangeDecoder(self._server, self._feed.watches.wanted)
        changes, rows = [], 0
        try:
            for changed in self._decoder.changes(held, entry.until.file_offset):
                changes.append(changed)
                if (rows := rows + _rows_in(changed)) > MAX_DECODED_ROWS and tables is not None:
                    return None
        except events.MALFORMED:
            position = entry.until
            raise LogGapError(f"the log has a damaged event near {position.file}:{position.offset}") from None
        return changes


def bulk_between(conn_id: str, after: Any, until: Any, *, has_clocks: bool) -> list[LogRange | Polled]:
    """Return the changes between two positions of a tail."""
    first, last = (Offset.of(Changes(position)) for position in (after, until))
    polled = [Polled(conn_id, first.time)] if has_clocks and last.time > first.time else []
    return [LogRange(conn_id, first.log, last.log), *polled]


def _rows_in(changed: RowChanges) -> int:
    return max(len(changed.before), len(changed.after))
