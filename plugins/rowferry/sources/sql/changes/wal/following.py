"""The WAL for a follower: one stream of a publication, and each job's share of it."""

import math
import time
from collections.abc import Iterable, Iterator

from rowferry.errors import TransientError
from rowferry.sources.sql.changes.log.types import (
    Committed,
    LogGapError,
    LoggedTables,
    RawEvent,
    RawTransaction,
    RowChanges,
)
from rowferry.sources.sql.changes.wal.decoder import (
    RELATION,
    ROWS,
    TRUNCATE,
    WalDecoder,
    relation_of,
    truncated,
)
from rowferry.sources.sql.changes.wal.position import WalPosition
from rowferry.sources.sql.changes.wal.server import WalServer
from rowferry.sources.sql.changes.wal.slot import Slot
from rowferry.sources.sql.changes.wal.stream import WalStream
from rowferry.sources.sql.dialects.base import Database
from rowferry.sources.sql.dialects.postgres.session import Postgres
from rowferry.sources.sql.dialects.session import Session

ANOTHER_SERVER = "the stored position is from another server, or from before a failover"
# A larger transaction is not held in memory. Whoever wants it reads it from the WAL again.
MAX_HELD_BYTES = 4_000_000
# How often, in seconds, the stream's temporary slot lets go of what has passed.
CONFIRM_INTERVAL = 5.0
# What an event takes in memory beside its body.
_BYTES_OF_AN_EVENT = 100


class WalSubscription:
    def __init__(self, slot: Slot, publication: str, db: Database, decoder: WalDecoder) -> None:
        self._slot, self._publication, self._db, self._decoder = slot, publication, db, decoder
        to = slot.connections.get(slot.conn_id)
        self.stream_key = WalStream, to.host, to.port or 5432, to.schema, publication
        self.server = WalServer(db, slot.conn_id).history()

    def open_stream(self) -> "SharedStream":
        return SharedStream(self._slot, self._publication)

    def wants(self, tables: LoggedTables) -> bool:
        return self._decoder.wants(tables)

    def refuse_unlogged(self, position: WalPosition) -> None:
        """A table that leaves the publication changes `table_versions`."""

    def changes(self, held: Iterable[RawEvent], until: WalPosition) -> Iterator[RowChanges]:
        return self._decoder.changes(held)

    def forget_tables(self) -> None:
        """Each transaction brings the descriptions of its tables."""

    def disconnect(self) -> None:
        assert isinstance(self._db, Session)
        self._db.disconnect()


class SharedStream:
    """It starts from a copy of one job's slot, and then depends on none."""

    def __init__(self, slot: Slot, publication: str) -> None:
        self._slot, self._publication = slot, publication
        self.db = Postgres(slot.connections, slot.conn_id)
        self._server = WalServer(self.db, slot.conn_id)
        self._stream: WalStream | None = None
        self._began_at = 0
        # The server describes a relation only once in a stream.
        self._descriptions: dict[int, RawEvent] = {}
        # A position to confirm, once the transactions that were running there have ended.
        self._unconfirmed: tuple[int, set[int]] | None = None
        self._confirmed_at = -math.inf

    def end(self) -> WalPosition:
        return self._server.end()

    def bytes_between(self, after: WalPosition, until: WalPosition) -> None:
        """The server would have to decode the range for a jump too."""

    def read_raw(self, after: WalPosition, until: WalPosition) -> Iterator[RawTransaction | Committed]:
        try:
            if not until.is_ahead_of(after):
                raise LogGapError(ANOTHER_SERVER)
            stream = self._open(after)
            if self._began_at > after.lsn:
                # Each job reads this part through its own slot, or finds a gap.
                yield RawTransaction(None, None)
            else:
                yield from self._transactions(stream, after, until)
        except BaseException:
            self._drop_stream()
            raise
        yield Committed(until, time.time())

    def wait(self, at: WalPosition) -> None:
        try:
            stream = self._open(at)
            self._confirm(stream, at)
            stream.wait(at.lsn)
        except BaseException:
            self._drop_stream()
            raise

    def close(self) -> None:
        self._drop_stream()
        self.db.close()

    def _open(self, at: WalPosition) -> WalStream:
        if not self._stream:
            stream = self._stream = WalStream(self._slot)
            if stream.server != at.server:
                self._refuse_two_servers(stream.server)
                raise LogGapError(ANOTHER_SERVER)
            self._began_at = max(at.lsn, stream.copy_slot() or stream.create_slot())
            stream.start(self._publication, self._began_at)
        return self._stream

    def _refuse_two_servers(self, streamed: str) -> None:
        if self._server.history() != streamed:
            raise TransientError(
                f"Connection '{self._slot.conn_id}' led to two servers in turn. The WAL must be read where "
                "the rows are: give the address of the primary, not of a load balancer."
            )

    def _transactions(
        self, stream: WalStream, after: WalPosition, until: WalPosition
    ) -> Iterator[RawTransaction | Committed]:
        """Yield each transaction once a SELECT sees it."""
        snapshot = None
        while begin := stream.next_transaction(until.lsn):
            transaction = self._held(stream.events())
            # The stream may begin within a range that the jobs have read by themselves.
            if begin.lsn < after.lsn:
                continue
            if not (snapshot := snapshot or self._server.snapshot()).sees(begin.xid):
                self._server.await_visible([begin.xid])
                snapshot = None
            yield transaction
            yield Committed(WalPosition(until.server, stream.reached), begin.committed_at)

    def _held(self, events: Iterable[RawEvent]) -> RawTransaction:
        """Gather a transaction, with a description before the first row of each relation."""
        held: list[RawEvent] = []
        relations, described, size = set[int](), set[int](), 0
        for event in events:
            kind, body = event
            if kind == RELATION:
                self._descriptions[relation := relation_of(body)] = event
                described.discard(relation)
                continue
            if kind == TRUNCATE:
                relations.update(truncated(body))
            elif kind not in ROWS:
                continue
            elif (relation := relation_of(body)) not in described:
                relations.add(relation)
                described.add(relation)
                held.append(self._descriptions[relation])
            if (size := size + len(body) + _BYTES_OF_AN_EVENT) <= MAX_HELD_BYTES:
                held.append(event)
        if size > MAX_HELD_BYTES:
            return RawTransaction(frozenset(relations), None)
        return RawTransaction(frozenset(relations), held, size)

    def _confirm(self, stream: WalStream, at: WalPosition) -> None:
        if time.monotonic() - self._confirmed_at < CONFIRM_INTERVAL:
            return
        self._confirmed_at, running = time.monotonic(), self._server.running()
        if self._unconfirmed and running.isdisjoint(self._unconfirmed[1]):
            stream.confirm(self._unconfirmed[0])
            self._unconfirmed = None
        self._unconfirmed = self._unconfirmed or (max(at.lsn, self._began_at), running)

    def _drop_stream(self) -> None:
        stream, self._stream, self._unconfirmed = self._stream, None, None
        self._descriptions.clear()
        if stream:
            stream.close()
