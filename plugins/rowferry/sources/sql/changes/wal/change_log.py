"""The WAL as the change feed takes it: where it ends, and one job's changes in a range of it."""

import pickle
import time
from collections.abc import Iterator
from contextlib import closing
from tempfile import SpooledTemporaryFile
from typing import IO, Any

from rowferry.errors import TransientError, with_retries
from rowferry.sources.sql.changes.log.types import Committed, LogGapError, RowChanges, Wanted
from rowferry.sources.sql.changes.wal import settings
from rowferry.sources.sql.changes.wal.decoder import WalDecoder
from rowferry.sources.sql.changes.wal.following import ANOTHER_SERVER, WalSubscription
from rowferry.sources.sql.changes.wal.position import WalPosition
from rowferry.sources.sql.changes.wal.server import WalServer
from rowferry.sources.sql.changes.wal.slot import Slot
from rowferry.sources.sql.changes.wal.stream import WalStream
from rowferry.sources.sql.changes.wal.tables import members_of, versions_of
from rowferry.sources.sql.dialects.catalog import Catalog

# Most transactions end within this many seconds, and need no look into the WAL.
SHORT_SECONDS = 0.1
_IN_MEMORY_BYTES = 4_000_000
_ITEMS_AT_ONCE = 100


class WalChangeLog:
    """It holds no connection of its own between two calls."""

    title = "PostgreSQL's WAL"
    position_type = WalPosition

    def __init__(self, slot: Slot, publication: str, catalog: Catalog, wanted: Wanted) -> None:
        self._slot, self._publication = slot, publication
        self._catalog, self._db, self._wanted = catalog, catalog.db, wanted
        self._server = WalServer(self._db, slot.conn_id)

    def problems(self) -> list[str]:
        return list(settings.problems(self._db, self._slot, self._publication, self._wanted))

    def advice(self) -> list[str]:
        return list(settings.advice(self._db, self._slot))

    def end(self) -> WalPosition:
        end = self._server.end()
        if running := self._server.outlasting(SHORT_SECONDS):
            committed = with_retries(lambda: self._committed_among(running, end))
            with_retries(lambda: self._server.await_visible(committed))
        return end

    def table_versions(self) -> str:
        return versions_of(members_of(self._db, self._publication, self._wanted))

    def read(
        self, after: WalPosition, until: WalPosition, wanted: Wanted, checked: Any = None
    ) -> Iterator[RowChanges | Committed]:
        """The range is read into a file first, so that a slow target keeps no slot in use."""
        if after.server != until.server:
            raise LogGapError(ANOTHER_SERVER)
        if after.is_ahead_of(until) and after.is_ahead_of(self._server.end()):
            raise LogGapError("the server's WAL ends before the stored position")
        # Otherwise another run has been further. An older position only repeats work.
        if until.is_ahead_of(after):
            with SpooledTemporaryFile(_IN_MEMORY_BYTES) as file:
                count, unseen = with_retries(lambda: self._spool(file, after, until, wanted))
                with_retries(lambda: self._server.await_visible(unseen))
                file.seek(0)
                for _ in range(count):
                    yield from pickle.load(file)
        yield Committed(until, time.time())

    def subscription(self, wanted: Wanted) -> WalSubscription:
        return WalSubscription(self._slot, self._publication, self._db, self._decoder(wanted))

    def release(self) -> None:
        pass

    def close(self) -> None:
        pass

    def _decoder(self, wanted: Wanted) -> WalDecoder:
        return WalDecoder(self._catalog, wanted, members_of(self._db, self._publication, wanted))

    def _spool(
        self, file: IO[bytes], after: WalPosition, until: WalPosition, wanted: Wanted
    ) -> tuple[int, set[int]]:
        """Write a range's items in lists. Return their count, and the transactions that may be invisible."""
        file.seek(0)
        decoder, snapshot = self._decoder(wanted), self._server.snapshot()
        count, unseen, items = 0, set(), list[RowChanges | Committed]()
        with closing(WalStream(self._slot)) as stream:
            self._start(stream, after)
            while begin := stream.next_transaction(until.lsn):
                has_changed = False
                for changed in decoder.changes(stream.events()):
                    has_changed = True
                    items.append(changed)
                    if len(items) >= _ITEMS_AT_ONCE:
                        pickle.dump(items, file)
                        count, items = count + 1, []
                if has_changed:
                    items.append(Committed(WalPosition(until.server, stream.reached), begin.committed_at))
                    if not snapshot.sees(begin.xid):
                        unseen.add(begin.xid)
        pickle.dump(items, file)
        return count + 1, unseen

    def _start(self, stream: WalStream, after: WalPosition) -> None:
        if stream.server != after.server:
            raise LogGapError(ANOTHER_SERVER)
        if (oldest := stream.copy_slot()) is None:
            raise LogGapError(f"the slot {self._slot.name} is lost, or was dropped")
        if oldest > after.lsn:
            raise LogGapError(f"the slot {self._slot.name} was made anew, or has moved past that position")
        stream.start(self._publication, after.lsn)

    def _committed_among(self, running: set[int], end: WalPosition) -> set[int]:
        """Tell those that have committed from those that are merely long. Only the WAL knows."""
        committed = set()
        # Without a slot nothing will be read from this position, and a new slot waits for them all.
        if self._slot.is_usable(self._db):
            with closing(WalStream(self._slot)) as stream:
                if (oldest := stream.copy_slot()) is None:
                    raise TransientError(f"The slot {self._slot.name} has just been lost.")
                try:
                    stream.start(self._publication, oldest)
                    while begin := stream.next_transaction(end.lsn):
                        committed.update(running & {begin.xid})
                        for _ in stream.events():
                            pass
                except LogGapError:
                    # The WAL can't tell, so all are waited for. A snapshot sees one that rolls back too.
                    return running
        return committed
