"""Finds the end of the log, and waits until every transaction before it is visible to SELECT.

A server logs a transaction before it commits it. Without a wait:

1. A writer's transaction reaches the log, and waits for the disk or for a semi-synchronous replica.
2. We take the end of the log, and read the transaction's keys.
3. We select those keys, get the old rows, and store the position.
4. The transaction commits, and nothing will name its keys again.
"""

import time

from rowferry.errors import TransientError
from rowferry.sources.sql.changes.binlog.protocol.stream import is_complete_file_id
from rowferry.sources.sql.changes.binlog.server import BinlogStatus, Server
from rowferry.sources.sql.changes.binlog.types import LogPosition
from rowferry.sources.sql.changes.binlog.visibility.mariadb import MariaDbCommits
from rowferry.sources.sql.changes.binlog.visibility.mysql import MySqlCommits
from rowferry.sources.sql.changes.binlog.visibility.waiting import Commits

WAIT_SECONDS = 30.0
# After a longer pause, the log may have been reset and have grown to the same size.
TRUSTED_SECONDS = 5.0


class VisibleEnd:
    def __init__(self, server: Server) -> None:
        self._server = server
        self._last: LogPosition | None = None
        self._status: BinlogStatus | None = None
        self._asked_at = 0.0

    def position(self) -> LogPosition:
        """Return the end of the log, once all before it is committed."""
        began = time.monotonic()
        if began - self._asked_at > TRUSTED_SECONDS:
            self.forget()
        while True:
            info, status = self._server.info, self._server.status()
            if self._last and status == self._status:
                break
            if self._last and status.file_offset.is_before(self._last.file_offset):
                self.forget()
            # `db` may have reached another server before the wait, or during it.
            is_same = self._server.refresh_info() == info
            found = self._once_visible(status, began + WAIT_SECONDS) if is_same else None
            if self._server.refresh_info() != info:
                self.forget()
            elif found:
                self._last, self._status = found, status
                break
            if time.monotonic() > began + WAIT_SECONDS:
                raise self._stalled()
        self._asked_at = time.monotonic()
        return self._last

    def forget(self) -> None:
        self._last = self._status = None

    def _once_visible(self, status: BinlogStatus, deadline: float) -> LogPosition | None:
        """Wait for the commits before the status's offset, and return a position at or after it."""
        server, last = self._server, self._last
        if last and (last.server_uuid, last.file) != (server.info.uuid, status.file_offset.file):
            last = None
        commits: Commits = MariaDbCommits(server) if server.info.is_mariadb else MySqlCommits(server)
        if not (visible := commits.once_visible(status, last, deadline)):
            return None
        end, gtids = visible
        file_id = last.file_id if last and is_complete_file_id(last.file_id) else server.file_id(end)
        return LogPosition(server.info.uuid, *end, file_id, None if gtids is None else str(gtids))

    def _stalled(self) -> TransientError:
        return TransientError(
            f"A transaction on the server of connection '{self._server.conn_id}' has not finished its commit "
            f"in {WAIT_SECONDS:.0f} s. See whether it waits for a semi-synchronous replica, or whether the "
            "server is a replica that applies a long transaction."
        )
