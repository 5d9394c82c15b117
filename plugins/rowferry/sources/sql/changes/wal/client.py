"""A replication connection, which takes SQL until it streams. psycopg has only libpq's calls for that."""

import select
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import psycopg
from psycopg import pq

from rowferry.connectors.sql import postgres
from rowferry.errors import RowferryError, TransientError
from rowferry.model.connections import Connections
from rowferry.sources.sql.changes.log.types import LogGapError
from rowferry.sources.sql.changes.wal.position import HISTORY
from rowferry.sources.sql.dialects.base import PAGE_SECONDS, Row
from rowferry.sources.sql.statements.fragments import Sql, sql

# A primary that dies may close no connection. A stream sends often enough to notice by this.
MAX_SILENT_MILLISECONDS = 10_000

# By SQLSTATE: failures that pass, each with what to do if it does not.
_PASSING = {
    "53400": "Raise max_replication_slots: each job needs one, and so does each task that is reading.",
    "55006": "Another run is using the slot.",
    "42710": "Another run is creating the slot.",
    "57014": "A new slot waits for every open transaction that has written. End those that are idle.",
}
_CURES = {"42501": "Give the login the attribute REPLICATION."}


class ReplicationClient:
    def __init__(self, connections: Connections, conn_id: str) -> None:
        self._conn_id = conn_id
        self._is_streaming = False
        with self._explaining():
            self._connection = postgres.connect(
                connections, conn_id, replication="database", tcp_user_timeout=MAX_SILENT_MILLISECONDS
            )
        try:
            self._connection.autocommit = True
            self._libpq = self._connection.pgconn
            # The server writes the stream's values under these settings.
            self.rows(sql(postgres.settings(PAGE_SECONDS, scope="SESSION")))
            self.server: str = self.rows(sql(f"SELECT {HISTORY}"))[0][0]
        except BaseException:
            self.close()
            raise

    def rows(self, query: Sql) -> Sequence[Row]:
        # This connection takes no bound parameters, so the driver fills them in.
        with self._explaining(), psycopg.ClientCursor(self._connection) as cursor:
            cursor.execute(query.text, query.values)
            return cursor.fetchall() if cursor.description else []

    def start_streaming(self, command: str) -> None:
        """From now on, every error that does not pass is a gap."""
        self._is_streaming = True
        with self._explaining():
            if (result := self._libpq.exec_(command.encode())).status != pq.ExecStatus.COPY_BOTH:
                raise psycopg.errors.error_from_result(result)

    def receive(self, seconds: float) -> bytes | None:
        """Return the stream's next message, or None if none has come after about so long."""
        try:
            size, data = self._libpq.get_copy_data(1)
            if not size:
                self._libpq.consume_input()
                size, data = self._libpq.get_copy_data(1)
            while not size and self._is_readable(seconds):
                self._libpq.consume_input()
                size, data = self._libpq.get_copy_data(1)
            if size < 0:
                result = self._libpq.get_result()
                if result and result.status == pq.ExecStatus.FATAL_ERROR:
                    raise psycopg.errors.error_from_result(result)
                raise TransientError(f"PostgreSQL (connection '{self._conn_id}') has ended the stream.")
        except psycopg.Error as error:
            raise self._explain(error) from None
        return bytes(data) if size else None

    def send(self, *messages: bytes) -> None:
        with self._explaining():
            for message in messages:
                self._libpq.put_copy_data(message)
            self._libpq.flush()

    def close(self) -> None:
        self._connection.close()

    def _is_readable(self, seconds: float) -> bool:
        socket = select.poll()
        socket.register(self._libpq.socket, select.POLLIN)
        return bool(socket.poll(seconds * 1000))

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            raise self._explain(error) from None

    def _explain(self, error: Any) -> RowferryError:
        said = postgres.explain(error, self._conn_id, _PASSING | _CURES, "Run `rowferry check`.")
        if isinstance(said, TransientError) or error.sqlstate in _PASSING:
            return TransientError(str(said))
        if self._is_streaming:
            return LogGapError(f"PostgreSQL can't decode its WAL ({postgres.message(error)})")
        return said
