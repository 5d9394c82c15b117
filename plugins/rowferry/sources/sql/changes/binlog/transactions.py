"""Groups events into transactions, and yields their changes to the wanted tables."""

import itertools
import time
from collections.abc import Iterator

from rowferry.sources.sql.changes.binlog import any_table, xa
from rowferry.sources.sql.changes.binlog.charsets import TextDecoder
from rowferry.sources.sql.changes.binlog.protocol import events
from rowferry.sources.sql.changes.binlog.protocol.events import Event
from rowferry.sources.sql.changes.binlog.protocol.gtids import GtidSet
from rowferry.sources.sql.changes.binlog.protocol.stream import EventStream
from rowferry.sources.sql.changes.binlog.rows.decoder import RowDecoder, mapped_name
from rowferry.sources.sql.changes.binlog.rows.table_schemas import TableSchemas
from rowferry.sources.sql.changes.binlog.server import Server
from rowferry.sources.sql.changes.binlog.statements.query_event import QueryEvent, WatchedTables
from rowferry.sources.sql.changes.binlog.types import (
    ANY_TABLE,
    Committed,
    CorruptEventError,
    FileOffset,
    LogGapError,
    LogPosition,
    RowChanges,
    Wanted,
)

_MAX_TABLE_MAPS = 1024
_INCIDENT = "the server noted that its log lacks some changes"


class TransactionReader:
    """Reads one unbroken pass over one server's log. The schemas that it caches hold for no other pass."""

    def __init__(self, server: Server, wanted: Wanted) -> None:
        self.wanted = wanted
        self._names = WatchedTables(wanted, server.cased)
        self._texts = TextDecoder(server.db)
        self._schemas = TableSchemas(server, wanted, self._names, self._texts)
        self._xa = xa.XaTransactions(server)
        self._decoders: dict[bytes, list[RowDecoder]] = {}

    def read(
        self, stream: EventStream, after: LogPosition, until: LogPosition
    ) -> Iterator[RowChanges | Committed]:
        """Yield the changes in a range, and the commits after them.

        The stream stands at `after` or, after a failover, before the first transaction that `after` lacks.
        """
        gtids = None if after.gtids is None else GtidSet(after.gtids)
        is_switch, committed_at, end = after.server_uuid != until.server_uuid, 0.0, until.file_offset
        logged = stream.events(end)
        try:
            for kind, body in logged:
                if kind not in events.GTID_EVENTS:
                    raise LogGapError(_INCIDENT) if kind == events.INCIDENT else stream.corruption_error()
                source, number, committed_at = events.parse_gtid(kind, body)
                committed_at = committed_at or stream.second
                transaction, has_changed = events.rest_of_transaction(logged), False
                if is_switch and gtids and gtids.has(source, number):
                    for _ in transaction:
                        pass
                    continue
                for changed in self._changes(transaction, stream):
                    has_changed = True
                    yield changed
                if not source:
                    gtids = None
                elif gtids is not None:
                    gtids.add(source, number, number)
                if has_changed and stream.file_offset != end:
                    held = None if gtids is None else str(gtids)
                    position = LogPosition(
                        until.server_uuid, stream.file, stream.offset, stream.file_id, held
                    )
                    yield Committed(position, committed_at)
        except events.MALFORMED:
            raise stream.corruption_error() from None
        if stream.file_id != until.file_id:
            raise LogGapError("the log was reset")
        if gtids is not None and until.gtids and GtidSet(until.gtids) - gtids:
            raise LogGapError("the server has committed transactions that are not in its log")
        yield Committed(until, committed_at or time.time())

    def _changes(self, transaction: Iterator[Event], stream: EventStream) -> Iterator[RowChanges]:
        if not (first := next(transaction, None)):
            return
        if xa.step_of(first)[0]:
            transaction = self._xa.committed(first, transaction, FileOffset(stream.file, stream.began))
        else:
            transaction = itertools.chain([first], transaction)
        table_maps: dict[bytes, bytes] = {}
        wants_any = ANY_TABLE in self.wanted
        for kind, body in transaction:
            if kind in events.ROWS:
                for decoder in self._decoders_for(table_maps[body[:6]], stream):
                    yield from decoder.changes(kind, body)
                if wants_any:
                    yield any_table.of_rows(kind, table_maps[body[:6]])
            elif kind == events.TABLE_MAP:
                table_maps[body[:6]] = body
            elif kind in (events.QUERY, events.LOAD_QUERY):
                statement = QueryEvent(kind, body, self._texts)
                if gap_reason := statement.gap_reason(self._names):
                    raise LogGapError(gap_reason)
                if wants_any:
                    yield from any_table.of_statement(statement)
            elif kind == events.INCIDENT:
                raise LogGapError(_INCIDENT)
            elif kind not in events.WITHOUT_CHANGES and kind != events.XA_PREPARE:
                raise CorruptEventError(f"the log has an event of the unknown kind {kind}")

    def _decoders_for(self, table_map: bytes, stream: EventStream) -> list[RowDecoder]:
        if (decoders := self._decoders.get(table_map)) is None:
            if len(self._decoders) >= _MAX_TABLE_MAPS:
                self._decoders.clear()
            decoders = self._decoders[table_map] = [
                RowDecoder(table, table_map, self._schemas.of(table, stream.file_offset), self._texts)
                for table in self._names.named(*mapped_name(table_map))
            ]
        return decoders
