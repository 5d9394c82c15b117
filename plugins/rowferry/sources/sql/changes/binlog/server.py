"""Queries a server about its binary log, and opens replication connections to that same server."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from rowferry.errors import PermanentError, TransientError, with_retries
from rowferry.model.connections import Connections
from rowferry.sources.sql.changes.binlog.protocol import events, mariadb
from rowferry.sources.sql.changes.binlog.protocol.client import NO_PRIVILEGE, BinlogClient
from rowferry.sources.sql.changes.binlog.protocol.gtids import GtidSet
from rowferry.sources.sql.changes.binlog.protocol.stream import FIRST_OFFSET, EventStream, is_complete_file_id
from rowferry.sources.sql.changes.binlog.types import FileOffset
from rowferry.sources.sql.dialects.mysql.session import MySql
from rowferry.sources.sql.statements.fragments import sql
from rowferry.util.sql_names import fold
from rowferry.util.versions import version_of

# MariaDB skips the comments with a version from 5.7 on, and MySQL those with an M. MariaDB has no UUID,
# always has GTIDs, and commits in order. Two of its servers may share an id, as in Galera.
_UUID = "/*!50700 @@server_uuid */ /*M! CONCAT('mariadb-', @@server_id) */"
_INSTANCE = "/*!50700 @@server_uuid */ /*M! CONCAT_WS(' ', @@server_id, @@hostname, @@port) */"
_SERVER_INFO = f"""SELECT {_UUID}, {_INSTANCE}, CONNECTION_ID(), @@version,
    /*!50700 @@gtid_mode, @@binlog_order_commits */ /*M! 'ON', 1 */,
    @@lower_case_table_names, @@socket, @@datadir"""
_CANNOT_LIST = 1220
_LISTING_RETRY_SECONDS = 5.0


class ServerInfo(NamedTuple):
    uuid: str
    # Tells it from any other server that is running.
    instance: str
    session_id: int
    version: str
    gtid_mode: str
    commits_in_order: int
    folds_names: int
    socket: str
    data_folder: str

    @property
    def is_mariadb(self) -> bool:
        return "MariaDB" in self.version


class BinlogStatus(NamedTuple):
    """A row of SHOW BINARY LOG STATUS."""

    file_offset: FileOffset
    only_schemas: str
    ignored_schemas: str
    # The executed GTIDs. MySQL reads them before the file offset, and MariaDB gives none.
    executed: str = ""


class ListedEvent(NamedTuple):
    """A row of SHOW BINLOG EVENTS."""

    kind: bytes
    end: int
    info: bytes


def is_access_denied(error: PermanentError) -> bool:
    return _has_code(error, NO_PRIVILEGE)


def _has_code(error: PermanentError, code: int) -> bool:
    return f"(error {code})" in str(error)


class Server:
    def __init__(self, connections: Connections, conn_id: str, db: MySql) -> None:
        self.db = db
        self.conn_id = conn_id
        self._connections = connections
        self._info: ServerInfo | None = None
        # Statements in a listing need not be UTF-8, which `db` insists on.
        self._lister: BinlogClient | None = None

    @property
    def schema(self) -> str:
        return self._connections.get(self.conn_id).schema or ""

    @property
    def info(self) -> ServerInfo:
        return self._info or self.refresh_info()

    def refresh_info(self) -> ServerInfo:
        """Read the server's identity again, since `db` may have reconnected to another server."""
        info = ServerInfo(*self.db.rows(sql(_SERVER_INFO))[0])
        if info != self._info:
            self.close()
        self._info = info
        return info

    def status(self) -> BinlogStatus:
        has_new_words = not self.info.is_mariadb and version_of(self.info.version) >= (8, 2)
        words = "BINARY LOG" if has_new_words else "MASTER"
        try:
            rows = self.db.rows(sql(f"SHOW {words} STATUS"))
        except PermanentError:
            if self.info.version != self.refresh_info().version:
                return self.status()
            raise
        if not rows:
            raise PermanentError(
                f"The server of connection '{self.conn_id}' keeps no binary log. Start it with log_bin."
            )
        file, offset, *others = rows[0]
        # Newer versions of MariaDB add GTIDs of another form.
        return BinlogStatus(FileOffset(file, int(offset)), *others[: 2 if self.info.is_mariadb else 3])

    def excludes(self, status: BinlogStatus, schema: str) -> bool:
        """Tell whether the log leaves a database out."""
        # The lists are joined by commas, which a name may hold too.
        listed = self.cased(f",{schema},") in self.cased(f",{status.only_schemas or status.ignored_schemas},")
        return not listed if status.only_schemas else listed

    def cased(self, name: str) -> str:
        """Spell a database's or a table's name as the server does to compare it."""
        return fold(name) if self.info.folds_names else name

    def file_sizes(self) -> dict[str, int]:
        """Return the size of each log file, oldest first."""
        return {file: int(size) for file, size, *_ in self.db.rows(sql("SHOW BINARY LOGS"))}

    def list_events(self, start: FileOffset, most: int) -> list[ListedEvent]:
        """Return up to `most` events of one file, by SHOW BINLOG EVENTS."""

        def attempt() -> Sequence[Sequence[Any]]:
            try:
                return self._run_listing("SHOW BINLOG EVENTS IN %s FROM %s LIMIT %s", (*start, most))
            except PermanentError as error:
                # MySQL lists up to the file's last byte, which may be part of an event that it is writing.
                if _has_code(error, _CANNOT_LIST):
                    raise TransientError(str(error)) from None
                raise

        rows = with_retries(attempt, _LISTING_RETRY_SECONDS)
        return [ListedEvent(kind, end, info) for _, _, kind, _, end, info in rows]

    def check_access(self) -> None:
        """Raise unless the login has the connection and the privilege that reading the log needs."""
        if not self.info.is_mariadb:
            self._run_listing("SHOW BINLOG EVENTS LIMIT %s", (1,))
            return
        # There, a listing needs another privilege. An empty name stands for the first file.
        with self.reading(FileOffset("", FIRST_OFFSET)) as stream:
            stream.wait()

    def prepared_xids(self) -> set[bytes]:
        """Return the XA transactions that are prepared and not finished, spelt as in the log."""
        rows = self._run_listing("XA RECOVER", ())
        return {mariadb.xid_text(format_id, data[:size], data[size:]) for format_id, size, _, data in rows}

    def gtids_before(self, file: str) -> GtidSet:
        """Return the transactions that were logged before this file."""
        listed = self.list_events(FileOffset(file, FIRST_OFFSET), 3)
        if self.info.is_mariadb:
            return GtidSet.of_mariadb(
                "".join(one.info.decode() for one in listed if one.kind == b"Gtid_list")
            )
        return GtidSet(",".join(one.info.decode() for one in listed if one.kind == b"Previous_gtids"))

    def file_id(self, file_offset: FileOffset) -> str:
        """Return the id of the offset's file, as a stream that reaches the offset would compute it."""
        with self.reading(FileOffset(file_offset.file, FIRST_OFFSET)) as stream:
            for _ in stream.events(file_offset):
                if is_complete_file_id(stream.file_id):
                    break
            return stream.file_id

    def stream(self, start: FileOffset, file_id: str = "") -> EventStream:
        client = self._client()
        try:
            return EventStream(client, start, file_id)
        except BaseException:
            client.close()
            raise

    @contextlib.contextmanager
    def reading(self, start: FileOffset) -> Iterator[EventStream]:
        """Open a short-lived stream, and report malformed events as corruption."""
        with contextlib.closing(self.stream(start)) as stream:
            try:
                yield stream
            except events.MALFORMED:
                raise stream.corruption_error() from None

    def close(self) -> None:
        lister, self._lister = self._lister, None
        if lister:
            lister.close()

    def _run_listing(self, statement: str, values: Sequence[Any]) -> Sequence[Sequence[Any]]:
        if self._lister:
            try:
                return self._lister.rows(statement, values)
            except TransientError:
                self.close()
        self._lister = self._client()
        return self._lister.rows(statement, values)

    def _client(self) -> BinlogClient:
        """Open a replication connection, and check that it leads to the same server as `db`."""
        info = self.info
        socket = os.environ.get("MYSQL_UNIX_PORT") or str(Path(info.data_folder, info.socket))
        client = BinlogClient(self._connections.get(self.conn_id), socket, self.db.read_timeout)
        if client.rows(f"SELECT {_INSTANCE}")[0][0].decode() != info.instance:
            client.close()
            # After a switch, the next try finds both on the new server.
            self.db.disconnect()
            self._info = None
            raise TransientError(
                f"Connection '{self.conn_id}' led to two servers in turn. The log must be read where the "
                "rows are: give the address of one server, not of a load balancer."
            )
        return client
