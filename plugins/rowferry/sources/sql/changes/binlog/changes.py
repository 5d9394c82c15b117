"""Decodes the events of a transaction into the changes of the wanted tables."""

from collections.abc import Iterable, Iterator

from rowferry.sources.sql.changes.binlog import any_table
from rowferry.sources.sql.changes.binlog.charsets import TextDecoder
from rowferry.sources.sql.changes.binlog.protocol import events
from rowferry.sources.sql.changes.binlog.protocol.events import Event
from rowferry.sources.sql.changes.binlog.rows.decoder import RowDecoder, mapped_name
from rowferry.sources.sql.changes.binlog.rows.table_schemas import TableSchemas
from rowferry.sources.sql.changes.binlog.server import Server
from rowferry.sources.sql.changes.binlog.statements.query_event import QueryEvent, WatchedTables
from rowferry.sources.sql.changes.binlog.types import (
    ANY_TABLE,
    CorruptEventError,
    FileOffset,
    LogGapError,
    RowChanges,
    Wanted,
)

_MAX_TABLE_MAPS = 1024
INCIDENT_REASON = "the server noted that its log lacks some changes"


class ChangeDecoder:
    """Serves one pass over one server's log, in which it must see every statement. It caches schemas."""

    def __init__(self, server: Server, wanted: Wanted, checked: FileOffset | None = None) -> None:
        self.wanted, self._is_mariadb = wanted, server.info.is_mariadb
        self._names = WatchedTables(wanted, server.cased)
        self._texts = TextDecoder(server.db)
        self._schemas = TableSchemas(server, wanted, self._names, self._texts, checked)
        self._decoders: dict[bytes, list[RowDecoder]] = {}

    def changes(self, transaction: Iterable[Event], at: FileOffset) -> Iterator[RowChanges]:
        """Yield the changes of the transaction at this offset. May raise one of `events.MALFORMED`."""
        table_maps: dict[bytes, bytes] = {}
        wants_any = ANY_TABLE in self.wanted
        for kind, body in transaction:
            if kind in events.ROWS:
                for decoder in self._decoders_for(table_maps[body[:6]], at):
                    yield from decoder.changes(kind, body)
                if wants_any:
                    yield any_table.of_rows(kind, table_maps[body[:6]])
            elif kind == events.TABLE_MAP:
                table_maps[body[:6]] = body
            elif kind in (events.QUERY, events.LOAD_QUERY):
                statement = QueryEvent(kind, body, self._texts, is_mariadb=self._is_mariadb)
                if gap_reason := statement.gap_reason(self._names):
                    raise LogGapError(gap_reason)
                if wants_any:
                    yield from any_table.of_statement(statement)
            elif kind == events.INCIDENT:
                raise LogGapError(INCIDENT_REASON)
            elif kind not in events.WITHOUT_CHANGES and kind != events.XA_PREPARE:
                raise CorruptEventError(f"the log has an event of the unknown kind {kind}")

    def _decoders_for(self, table_map: bytes, at: FileOffset) -> list[RowDecoder]:
        if (decoders := self._decoders.get(table_map)) is None:
            if len(self._decoders) >= _MAX_TABLE_MAPS:
                self._decoders.clear()
            decoders = self._decoders[table_map] = [
                RowDecoder(table, table_map, self._schemas.of(table, at), self._texts)
                for table in self._names.named(*mapped_name(table_map))
            ]
        return decoders
