"""Reads a range of the binary log: validates the stored position, reconnects, and survives a failover."""

import time
from collections.abc import Iterable, Iterator
from typing import cast

from rowferry.errors import PermanentError, TransientError
from rowferry.model.connections import Connections
from rowferry.sources.sql.changes.binlog import settings
from rowferry.sources.sql.changes.binlog.protocol.gtids import GtidSet
from rowferry.sources.sql.changes.binlog.protocol.stream import FIRST_OFFSET, EventStream
from rowferry.sources.sql.changes.binlog.server import Server
from rowferry.sources.sql.changes.binlog.transactions import TransactionReader
from rowferry.sources.sql.changes.binlog.types import (
    Committed,
    FileOffset,
    LogGapError,
    LogItem,
    LogPosition,
    RawTransaction,
    RowChanges,
    Wanted,
)
from rowferry.sources.sql.changes.binlog.visible_end import VisibleEnd
from rowferry.sources.sql.dialects.mysql.session import MySql
from rowferry.sources.sql.dialects.table import Table

__all__ = ["Binlog", "Committed", "LogGapError", "LogPosition", "RowChanges", "Table"]

# A firewall may drop a connection that nobody reads, and tell neither end.
IDLE_SECONDS = 60.0

_PURGED = "the log was purged past the stored position"
_RESET = "the log was reset"


class Binlog:
    """One server's binary log. A read that starts where the last one ended reuses its connection."""

    def __init__(self, connections: Connections, conn_id: str, db: MySql) -> None:
        self.server = Server(connections, conn_id, db)
        self._end = VisibleEnd(self.server)
        # What a read from `_reached` can resume with. `_stream` is set only while no read is using it.
        self._reached: LogPosition | None = None
        self._reader: TransactionReader | None = None
        self._stream: EventStream | None = None
        self._streamed_at = 0.0
        self._in_use: set[EventStream] = set()

    def problems(self) -> list[str]:
        """List the settings and grants that stop the log from being read, each with its remedy."""
        return list(settings.problems(self.server))

    def advice(self) -> list[str]:
        return list(settings.advice(self.server))

    def end(self) -> LogPosition:
        """Return the end of the log. A SELECT that starts after this call sees everything before it."""
        try:
            return self._end.position()
        except PermanentError as error:
            raise PermanentError(" ".join(self.problems()) or str(error)) from None

    def read(
        self, after: LogPosition, until: LogPosition, wanted: Wanted, checked: LogPosition | None = None
    ) -> Iterator[RowChanges | Committed]:
        """Yield the wanted tables' changes, with a `Committed` after each such transaction and at the end.

        `checked` is how far an earlier read of these tables, from `after` or before, came without a gap.
        """
        return cast(Iterator[RowChanges | Committed], self._read(after, until, wanted, checked))

    def read_raw(self, after: LogPosition, until: LogPosition) -> Iterator[RawTransaction | Committed]:
        """Yield every transaction undecoded, with a `Committed` after each and at the end."""
        return cast(Iterator[RawTransaction | Committed], self._read(after, until, None))

    def wait(self, at: LogPosition) -> None:
        """Block until the log grows past what was just its end, or the server sends a heartbeat."""
        if not (self._stream and self._reader and self._reached == at):
            self._drop_stream()
            self._reached, self._reader = at, TransactionReader(self.server, None)
            self._stream = self.server.stream(at.file_offset, at.file_id)
        try:
            self._stream.wait()
        except BaseException:
            self._drop_stream()
            self._end.forget()
            raise
        self._streamed_at = time.monotonic()

    def refuse_unlogged(self, tables: Iterable[Table]) -> None:
        """Raise LogGapError if the server keeps one of the tables out of its log."""
        status = self.server.status()
        hidden = (one.schema for one in tables if one.name and self.server.excludes(status, one.schema))
        if schema := next(hidden, None):
            raise LogGapError(f"the server leaves the database {schema} out of its log")

    def bytes_between(self, after: LogPosition, until: LogPosition) -> int | None:
        """Return the size of a log range, or None if it does not lie in one server's present files."""
        if after != until and not until.is_ahead_of(after):
            return None
        if after.file == until.file:
            return until.offset - after.offset
        sizes = self.server.file_sizes()
        files = list(sizes)
        if after.file not in sizes or until.file not in sizes:
            return None
        whole = sum(sizes[file] for file in files[files.index(after.file) : files.index(until.file)])
        return max(whole - after.offset, 0) + until.offset

    def release(self) -> None:
        """Close the log's own connections that no read is using, until they are next needed."""
        self._drop_stream()
        self.server.close()

    def close(self) -> None:
        """Close the log's own connections, but not `db`."""
        self._drop_stream()
        for stream in self._in_use:
            stream.close()
        self.server.close()

    def _read(
        self,
        after: LogPosition,
        until: LogPosition,
        wanted: Wanted | None,
        checked: LogPosition | None = None,
    ) -> Iterator[LogItem]:
        if after != self._reached or not self._reader or self._reader.wanted != wanted:
            self._reader = None
            self._drop_stream()
        if time.monotonic() - self._streamed_at > IDLE_SECONDS:
            self._drop_stream()
        try:
            if after == until:
                yield Committed(until, time.time())
            elif self._stream and self._reader and until.is_ahead_of(after):
                yield from self._resume(self._stream, self._reader, after, until)
            else:
                yield from self._start(after, until, wanted, checked)
        except LogGapError:
            self._reader = None
            self._end.forget()
            raise

    def _resume(
        self, stream: EventStream, reader: TransactionReader, after: LogPosition, until: LogPosition
    ) -> Iterator[LogItem]:
        """Read on from the open stream, and reconnect if that broke between two transactions."""
        self._stream = None
        # None inside a transaction, where a new start would give rows twice.
        passed: LogPosition | None = after
        try:
            for item in self._read_stream(stream, reader, after, until):
                passed = item.position if isinstance(item, Committed) else None
                yield item
        except TransientError:
            if not passed:
                raise
            # The connection may have broken at any time since the last read, with some events on their way.
            yield from self._start(passed, until, reader.wanted)
        except LogGapError:
            if passed is after:
                # To an open stream, MySQL reports a reset as an I/O error.
                self._validated(after)
            raise

    def _start(
        self,
        after: LogPosition,
        until: LogPosition,
        wanted: Wanted | None,
        checked: LogPosition | None = None,
    ) -> Iterator[LogItem]:
        """Read a range on a new connection, starting by file offset or, after a failover, by GTIDs."""
        self._drop_stream()
        uuid = self.server.refresh_info().uuid
        self.refuse_unlogged(wanted or ())
        if until.server_uuid != uuid:
            yield from self._start_after_failover(after, until, wanted)
            return
        if after.server_uuid == uuid:
            start, file_id = self._validated(after), after.file_id
            if until.file_offset.is_before(start):
                # Another run has been further. An older position only repeats work.
                self._validated(until)
                yield Committed(until, time.time())
                return
        else:
            start, file_id, self._reader = self._locate_by_gtids(after, until), "", None
        free_of_ddl = checked.file_offset if checked and checked.server_uuid == uuid else None
        reader = self._reader or TransactionReader(self.server, wanted, free_of_ddl)
        yield from self._read_stream(self.server.stream(start, file_id), reader, after, until)

    def _start_after_failover(
        self, after: LogPosition, until: LogPosition, wanted: Wanted | None
    ) -> Iterator[LogItem]:
        """Read up to this server's end, since `until` was taken on another server.

        That end must include all transactions before `until`, or there is a gap.
        """
        self._end.forget()
        end = self.end()
        _require_history(until, end)
        for item in self._start(after, end, wanted):
            is_last = isinstance(item, Committed) and item.position == end
            yield Committed(until, item.committed_at) if isinstance(item, Committed) and is_last else item

    def _read_stream(
        self, stream: EventStream, reader: TransactionReader, after: LogPosition, until: LogPosition
    ) -> Iterator[LogItem]:
        """Read a range from a stream, and keep the stream open if it reaches `until`."""
        self._in_use.add(stream)
        is_kept = False
        try:
            for item in reader.read(stream, after, until):
                if isinstance(item, Committed):
                    self._drop_stream()
                    self._reached, self._reader = item.position, reader
                    # Before the last item, since the caller need not ask for more.
                    if is_kept := item.position is until:
                        self._in_use.discard(stream)
                        self._stream, self._streamed_at = stream, time.monotonic()
                yield item
        finally:
            if not is_kept:
                self._in_use.discard(stream)
                stream.close()

    def _validated(self, position: LogPosition) -> FileOffset:
        """Return a position's file offset. Raise LogGapError if the log was purged or reset since."""
        sizes = self.server.file_sizes()
        if position.file_offset.is_before(FileOffset(next(iter(sizes)), 0)):
            raise LogGapError(_PURGED)
        if (
            sizes.get(position.file, 0) < position.offset
            or self.server.file_id(position.file_offset) != position.file_id
        ):
            raise LogGapError(_RESET)
        return position.file_offset

    def _locate_by_gtids(self, after: LogPosition, until: LogPosition) -> FileOffset:
        """Return the start of the last file before which this server has nothing that `after` lacks."""
        known = _require_history(after, until)
        for file in reversed(self.server.file_sizes()):
            start = FileOffset(file, FIRST_OFFSET)
            if start.is_before(until.file_offset) and not self.server.gtids_before(file) - known:
                return start
        raise LogGapError(_PURGED)

    def _drop_stream(self) -> None:
        stream, self._stream = self._stream, None
        if stream:
            stream.close()


def _require_history(foreign: LogPosition, end: LogPosition) -> GtidSet:
    """Return the GTIDs of another server's position. Raise LogGapError unless `end` includes them all."""
    if foreign.gtids is None or end.gtids is None:
        raise LogGapError("the stored position is from another server, and GTIDs are off")
    if (gtids := GtidSet(foreign.gtids)) - GtidSet(end.gtids):
        raise LogGapError("the stored position is from another server, whose transactions this one lacks")
    return gtids
