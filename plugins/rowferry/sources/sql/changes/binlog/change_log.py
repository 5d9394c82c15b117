"""The binary log as the change feed takes it: for a job, for its tail, and for the follower's reader."""

from collections.abc import Iterable, Iterator

from rowferry.model.connections import Connections
from rowferry.sources.sql.changes.binlog.changes import ChangeDecoder
from rowferry.sources.sql.changes.binlog.log import Binlog
from rowferry.sources.sql.changes.binlog.protocol import events
from rowferry.sources.sql.changes.binlog.statements.query_event import WatchedTables
from rowferry.sources.sql.changes.binlog.types import LogPosition
from rowferry.sources.sql.changes.log.types import (
    ANY_TABLE,
    LogGapError,
    LoggedTables,
    RawEvent,
    RowChanges,
    Wanted,
)
from rowferry.sources.sql.dialects.mysql.session import MySql
from rowferry.util.sql_names import fold

# A primary that dies may close no connection. Every job would then wait, even once another has its address.
MAX_SILENT_SECONDS = 10


class BinlogChangeLog(Binlog):
    title = "MySQL's binary log"
    position_type = LogPosition

    def __init__(self, connections: Connections, conn_id: str, db: MySql) -> None:
        super().__init__(connections, conn_id, db)
        self._connections = connections

    def table_versions(self) -> str:
        return ""

    def subscription(self, wanted: Wanted) -> "BinlogSubscription":
        return BinlogSubscription(self._connections, self, wanted)


class BinlogSubscription:
    def __init__(self, connections: Connections, log: Binlog, wanted: Wanted) -> None:
        self._connections, self._log, self._wanted = connections, log, wanted
        info, to = log.server.info, connections.get(log.server.conn_id)
        self.server = info.uuid
        self.stream_key = Binlog, to.host, to.port or 3306, to.extra.get("unix_socket")
        self._names = WatchedTables(wanted, fold if info.folds_names else str)
        self._decoder: ChangeDecoder | None = None
        self._checked_file: str | None = None

    def open_stream(self) -> "BinlogStream":
        return BinlogStream(self._connections, self._log.server.conn_id)

    def wants(self, tables: LoggedTables) -> bool:
        return any(ANY_TABLE in self._wanted or self._names.named(*table) for table in tables)

    def refuse_unlogged(self, position: LogPosition) -> None:
        # The server's filters change only with a restart, which begins a file.
        if position.file == self._checked_file:
            return
        try:
            self._log.refuse_unlogged(self._wanted)
        except LogGapError:
            self._checked_file = position.file
            raise
        self._checked_file = position.file

    def changes(self, held: Iterable[RawEvent], until: LogPosition) -> Iterator[RowChanges]:
        self._decoder = self._decoder or ChangeDecoder(self._log.server, self._wanted)
        try:
            yield from self._decoder.changes(held, until.file_offset)
        except events.MALFORMED:
            raise LogGapError(f"the log has a damaged event near {until.label}") from None

    def forget_tables(self) -> None:
        self._decoder = None

    def disconnect(self) -> None:
        self._log.server.db.disconnect()


class BinlogStream(Binlog):
    """The binary log on a session of its own."""

    def __init__(self, connections: Connections, conn_id: str) -> None:
        self.db = MySql(connections, conn_id)
        self.db.read_timeout = MAX_SILENT_SECONDS
        super().__init__(connections, conn_id, self.db)

    def close(self) -> None:
        try:
            super().close()
        finally:
            self.db.close()
