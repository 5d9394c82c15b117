"""Asks a server where its WAL ends, and which transactions other sessions can see.

1. A transaction's commit record is flushed, and so is streamed.
2. Its session waits, under synchronous replication for as long as the standby is away.
3. Only then do other sessions see it.

A SELECT between 1 and 3 reads the old rows, and no later event would name their keys. So no position is
passed until every published transaction before it is visible.
"""

import time
from collections.abc import Callable, Collection
from typing import NamedTuple

from rowferry.errors import TransientError
from rowferry.sources.sql.changes.wal.position import HISTORY, WalPosition, as_number
from rowferry.sources.sql.dialects.base import Database, Row
from rowferry.sources.sql.statements.fragments import sql

# In seconds: how long to wait for a commit to be seen, for a flush to come by itself, and for it at all.
VISIBLE_SECONDS, NUDGE_SECONDS, FLUSH_SECONDS = 5.0, 0.02, 30.0
MIN_PAUSE, MAX_PAUSE = 0.001, 1.0

_FLUSHED = as_number("pg_current_wal_flush_lsn()")
# On a busy server the end is seldom flushed yet. The server waits for that itself, which saves round trips.
_END = f"""WITH RECURSIVE looks (lsn, pauses) AS (
        SELECT {as_number("pg_current_wal_insert_lsn()")}, 0
        UNION ALL SELECT lsn, pauses + 1 FROM looks
        WHERE CASE WHEN {_FLUSHED} < lsn AND pauses < {NUDGE_SECONDS / MIN_PAUSE}
            THEN pg_sleep({MIN_PAUSE}) IS NOT NULL END
    ) SELECT {HISTORY}, max(lsn), {_FLUSHED} FROM looks"""
# A session gives this lock up only after its commit is visible.
_RUNNING = "SELECT transactionid::text FROM pg_locks WHERE locktype = 'transactionid' AND granted"
# An empty transaction, whose commit record the server flushes within its wal_writer_delay.
_NUDGE = "SET LOCAL synchronous_commit = off; SELECT pg_current_xact_id()::text"
_XIDS = 2**32


class Snapshot(NamedTuple):
    """By the 32 bits of a transaction's id that the stream gives."""

    first_unseen: int
    running: frozenset[int]

    def sees(self, xid: int) -> bool:
        return (xid - self.first_unseen) % _XIDS >= _XIDS // 2 and xid not in self.running


class WalServer:
    def __init__(self, db: Database, conn_id: str) -> None:
        self._db, self._conn_id = db, conn_id

    def history(self) -> str:
        return str(self._row(f"SELECT {HISTORY}")[0])

    def end(self) -> WalPosition:
        """Return a position after every commit so far, once a stream can reach it.

        With `synchronous_commit = off`, a commit is visible before it is flushed.
        """
        server, end, flushed = self._row(_END)

        def is_flushed() -> bool:
            return bool(self._row(f"SELECT {_FLUSHED}")[0] >= end)

        if flushed < end:
            # What an open transaction has written may stay in memory for long.
            self._row(_NUDGE)
            if not _within(FLUSH_SECONDS, is_flushed):
                raise TransientError(f"The server of connection '{self._conn_id}' does not flush its WAL.")
        return WalPosition(server, end)

    def snapshot(self) -> Snapshot:
        _, first_unseen, running = self._row("SELECT pg_current_snapshot()::text")[0].split(":")
        return Snapshot(int(first_unseen) % _XIDS, frozenset(int(x) % _XIDS for x in running.split(",") if x))

    def running(self) -> set[int]:
        """Return the transactions that have written, and that are open or not visible yet."""
        return {int(xid) for (xid,) in self._db.rows(sql(_RUNNING), planning=True)}

    def outlasting(self, seconds: float) -> set[int]:
        """Wait so long for the transactions that are running now, and return those that still are."""
        left = self.running()

        def have_ended() -> bool:
            left.intersection_update(self.running())
            return not left

        return set() if not left or _within(seconds, have_ended) else left

    def await_visible(self, committed: Collection[int]) -> None:
        if committed and not _within(VISIBLE_SECONDS, lambda: all(map(self.snapshot().sees, committed))):
            raise TransientError(
                f"A commit is in the WAL of connection '{self._conn_id}', but other sessions can't see it "
                "yet. Check that the standby of synchronous_standby_names is up."
            )

    def _row(self, query: str) -> Row:
        return self._db.rows(sql(query), planning=True)[0]


def _within(seconds: float, is_so: Callable[[], bool]) -> bool:
    began = time.monotonic()
    while not is_so():
        if (waited := time.monotonic() - began) > seconds:
            return False
        time.sleep(min(max(waited / 10, MIN_PAUSE), MAX_PAUSE))
    return True
