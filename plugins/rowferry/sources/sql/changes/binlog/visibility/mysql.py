"""Waits for MySQL's commits, by their GTIDs, or by its count of those that have none."""

import re
import time

from rowferry.sources.sql.changes.binlog.protocol import events
from rowferry.sources.sql.changes.binlog.protocol.gtids import GtidSet
from rowferry.sources.sql.changes.binlog.protocol.stream import FIRST_OFFSET
from rowferry.sources.sql.changes.binlog.server import BinlogStatus, Server
from rowferry.sources.sql.changes.binlog.types import FileOffset, LogPosition
from rowferry.sources.sql.changes.binlog.visibility.waiting import LISTED_EVENTS, Visible, pauses
from rowferry.sources.sql.statements.fragments import Sql, sql

# A transaction that has a GTID for longer than this may be one that a replica is still applying.
OWNED_SECONDS = 0.5


class MySqlCommits:
    def __init__(self, server: Server) -> None:
        self._server = server
        self._db = server.db

    def once_visible(self, status: BinlogStatus, last: LogPosition | None, deadline: float) -> Visible | None:
        mode, gtids = self._server.info.gtid_mode, None
        if mode != "ON" and not self._await_anonymous(status.file_offset, deadline):
            return None
        if mode != "OFF" and (gtids := self._await_gtids(status, last, deadline)) is None:
            return None
        return Visible(status.file_offset, gtids if mode == "ON" else None)

    def _await_anonymous(self, file_offset: FileOffset, deadline: float) -> bool:
        """Wait for the transactions without GTIDs before the offset. Return False to start again.

        MySQL counts a transaction from before it is logged until after it is committed. On a busy server that
        count is never 0, but commits keep the order of the log:

        1. We see `later` transactions in the log after the offset.
        2. We read the count.
        3. If one before the offset were not committed, none of the later ones would be: the count would be
           above `later`.
        """
        later = 0
        for pause in pauses(deadline):
            ongoing = self._db.rows(sql("SHOW GLOBAL STATUS LIKE 'Ongoing_anonymous_transaction_count'"))
            if int(ongoing[0][1]) <= later:
                return True
            time.sleep(pause)
            now = self._server.status().file_offset
            if now.file != file_offset.file or now.offset < file_offset.offset:
                return False
            if self._server.info.commits_in_order and now != file_offset:
                listed = self._server.list_events(file_offset, max(LISTED_EVENTS, 20 * int(ongoing[0][1])))
                seen, later = later, sum(one.kind == b"Anonymous_Gtid" for one in listed)
                # One large transaction fills the listing, and hides those after it.
                if later == seen and len(listed) >= LISTED_EVENTS:
                    return False
        return False

    def _await_gtids(self, status: BinlogStatus, last: LogPosition | None, deadline: float) -> GtidSet | None:
        """Wait for the transactions before the status's offset, and return their GTIDs.

        The status's own set lacks those that were not yet committed.

        1. A transaction's GTID is owned from before it is logged until it is committed.
        2. We wait for all that are owned now. Then all before the offset are executed.
        3. So are some after it. We find those in the log, and take them out.
        """
        owned = GtidSet(re.sub(r"#\d+", "", self._db.rows(sql("SELECT @@GLOBAL.gtid_owned"))[0][0] or ""))
        if owned and not self._await_executed(owned, OWNED_SECONDS):
            gtids = self._logged_gtids(status.file_offset, last) | GtidSet(status.executed)
            return gtids if self._await_executed(gtids, deadline - time.monotonic()) else None
        now = self._server.status()
        if now.file_offset == status.file_offset:
            return GtidSet(now.executed)
        if (
            now.file_offset.file != status.file_offset.file
            or now.file_offset.offset < status.file_offset.offset
        ):
            return None
        listed = self._server.list_events(status.file_offset, LISTED_EVENTS)
        if len(listed) >= LISTED_EVENTS and listed[-1].end <= now.file_offset.offset:
            return None
        later = [one.info.split(b"'")[1].decode() for one in listed if one.kind.startswith(b"Gtid")]
        return GtidSet(now.executed) - GtidSet(",".join(later))

    def _logged_gtids(self, file_offset: FileOffset, last: LogPosition | None) -> GtidSet:
        """Return the GTIDs before the offset, by reading the log itself."""
        if last and last.gtids is not None:
            start, gtids = last.file_offset, GtidSet(last.gtids)
        else:
            start, gtids = (
                FileOffset(file_offset.file, FIRST_OFFSET),
                self._server.gtids_before(file_offset.file),
            )
        with self._server.reading(start) as stream:
            for kind, body in stream.events(file_offset, unpack=False):
                if kind in (events.GTID, events.TAGGED_GTID):
                    gtid = events.parse_gtid(kind, body)
                    gtids.add(gtid.source, gtid.first, gtid.number)
        return gtids

    def _await_executed(self, gtids: GtidSet, seconds: float) -> bool:
        # Older servers round the timeout of WAIT_FOR_EXECUTED_GTID_SET, and take 0 to mean for ever.
        for pause in pauses(time.monotonic() + seconds):
            if self._db.rows(Sql("SELECT GTID_SUBSET(%s, @@GLOBAL.gtid_executed)", (str(gtids),)))[0][0]:
                return True
            time.sleep(pause)
        return False
