"""Waits for MariaDB's commits.

MariaDB commits in groups, in the order of the log. When the log's end is read, one group at most is logged
and not yet committed. So all is visible once either of these holds:

- The count of committed groups has risen.
- The position of a consistent snapshot has reached the end. A new file or a checkpoint moves that position
  past the group, so it counts only if no commit waits for a replica, and the last file is done with.

XA COMMIT reaches the tables after its group. Until then, XA RECOVER lists the transaction.
"""

import time

from rowferry.sources.sql.changes.binlog import xa
from rowferry.sources.sql.changes.binlog.protocol.gtids import GtidSet
from rowferry.sources.sql.changes.binlog.protocol.stream import FIRST_OFFSET, is_complete_file_id
from rowferry.sources.sql.changes.binlog.server import BinlogStatus, Server
from rowferry.sources.sql.changes.binlog.types import FileOffset, LogPosition
from rowferry.sources.sql.changes.binlog.visibility.waiting import LISTED_EVENTS, Visible, pauses
from rowferry.sources.sql.statements.fragments import sql

# For the checkpoint that follows a new file, which an idle server may put off.
CHECKPOINT_SECONDS = 1.0
# An XA transaction that stays prepared for longer is looked for in the log.
PREPARED_SECONDS = 0.02

_PROGRESS = """SHOW GLOBAL STATUS WHERE Variable_name IN ('Binlog_snapshot_file', 'Binlog_snapshot_position',
    'Binlog_group_commits', 'Rpl_semi_sync_master_wait_sessions')"""
# More than the events that begin a file.
_FIRST_EVENTS = 10


class MariaDbCommits:
    def __init__(self, server: Server) -> None:
        self._server = server
        self._db = server.db

    def once_visible(self, status: BinlogStatus, last: LogPosition | None, deadline: float) -> Visible | None:
        if not (found := self._end_with_gtids(status.file_offset)):
            return None
        end = found.file_offset
        is_file_in_use = bool(last and is_complete_file_id(last.file_id))
        if self._await_group(end, is_file_in_use, deadline) and self._await_xa(end, last, deadline):
            return found
        return None

    def _end_with_gtids(self, earlier: FileOffset) -> Visible | None:
        """Return the log's end and its GTIDs: those known by now, and any logged since the earlier end."""
        gtids = GtidSet.of_mariadb(self._db.rows(sql("SELECT @@GLOBAL.gtid_binlog_state"))[0][0])
        end = self._server.status().file_offset
        if end == earlier:
            return Visible(end, gtids)
        if end.file != earlier.file or end.offset < earlier.offset:
            return None
        listed = self._server.list_events(earlier, LISTED_EVENTS)
        if not listed or listed[-1].end < end.offset:
            return None
        since = [
            one.info.partition(b"GTID ")[2] for one in listed if one.kind == b"Gtid" and one.end < end.offset
        ]
        return Visible(end, gtids | GtidSet.of_mariadb(b",".join(since).decode()))

    def _await_group(self, end: FileOffset, is_file_in_use: bool, deadline: float) -> bool:
        first_count, began = None, time.monotonic()
        for pause in pauses(deadline):
            progress = {name: value for name, value in self._db.rows(sql(_PROGRESS))}  # noqa: C416
            first_count = first_count or progress["Binlog_group_commits"]
            if progress["Binlog_group_commits"] != first_count:
                return True
            snapshot = FileOffset(progress["Binlog_snapshot_file"], int(progress["Binlog_snapshot_position"]))
            is_held = snapshot.is_before(end) or int(progress.get("Rpl_semi_sync_master_wait_sessions", 0))
            if not is_held and (
                is_file_in_use or time.monotonic() - began > CHECKPOINT_SECONDS or self._is_in_use(end)
            ):
                return True
            time.sleep(pause)
        return False

    def _is_in_use(self, end: FileOffset) -> bool:
        """Tell whether the file has a transaction, or a checkpoint which says that earlier ones are done."""
        return any(
            one.info == end.file.encode() or (one.kind == b"Gtid" and one.end < end.offset)
            for one in self._server.list_events(FileOffset(end.file, FIRST_OFFSET), _FIRST_EVENTS)
        )

    def _await_xa(self, end: FileOffset, last: LogPosition | None, deadline: float) -> bool:
        prepared = self._await_unlisted(self._server.prepared_xids(), time.monotonic() + PREPARED_SECONDS)
        if not prepared:
            return True
        committed = set()
        with self._server.reading(last.file_offset if last else FileOffset(end.file, FIRST_OFFSET)) as stream:
            for event in stream.events(end, unpack=False):
                step, xid = xa.step_of(event)
                if step == b"COMMIT" and xid in prepared:
                    committed.add(xid)
                elif step == b"START":
                    committed.discard(xid)
        return not self._await_unlisted(committed, deadline)

    def _await_unlisted(self, xids: set[bytes], deadline: float) -> set[bytes]:
        """Wait until these XA transactions have ended, and return those that have not."""
        for pause in pauses(deadline):
            if xids:
                time.sleep(pause)
                xids = xids & self._server.prepared_xids()
            if not xids:
                break
        return xids
