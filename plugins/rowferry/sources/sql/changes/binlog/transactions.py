"""Groups events into transactions, and yields what they changed."""

import itertools
import time
from collections.abc import Callable, Iterable, Iterator

from rowferry.sources.sql.changes.binlog import xa
from rowferry.sources.sql.changes.binlog.changes import INCIDENT_REASON, ChangeDecoder
from rowferry.sources.sql.changes.binlog.protocol import events
from rowferry.sources.sql.changes.binlog.protocol.events import Event
from rowferry.sources.sql.changes.binlog.protocol.gtids import GtidSet
from rowferry.sources.sql.changes.binlog.protocol.stream import EventStream
from rowferry.sources.sql.changes.binlog.rows.decoder import mapped_name
from rowferry.sources.sql.changes.binlog.server import Server
from rowferry.sources.sql.changes.binlog.types import (
    Committed,
    FileOffset,
    LogGapError,
    LogItem,
    LogPosition,
    RawTransaction,
    RowChanges,
    Wanted,
)

# A larger transaction is not held in memory. Whoever wants it reads it from the log again.
MAX_HELD_BYTES = 4_000_000
_UNLOGGED = "the server has committed transactions that are not in its log"


class TransactionReader:
    """Reads one unbroken pass over one server's log. Without `wanted`, it yields transactions undecoded."""

    def __init__(self, server: Server, wanted: Wanted | None, checked: FileOffset | None = None) -> None:
        self.wanted = wanted
        self._xa = xa.XaTransactions(server)
        self._decode: Callable[[Iterable[Event], FileOffset], Iterator[RowChanges | RawTransaction]] = (
            _undecoded if wanted is None else ChangeDecoder(server, wanted, checked).changes
        )

    def read(self, stream: EventStream, after: LogPosition, until: LogPosition) -> Iterator[LogItem]:
        """Yield the changes in a range, and the commits after them.

        The stream stands at `after` or, after a failover, before the first transaction that `after` lacks.
        """
        gtids = None if after.gtids is None else GtidSet(after.gtids)
        is_switch, committed_at, end = after.server_uuid != until.server_uuid, 0.0, until.file_offset
        logged = stream.events(end)
        try:
            for kind, body in logged:
                if kind not in events.GTID_EVENTS:
                    raise (
                        LogGapError(INCIDENT_REASON) if kind == events.INCIDENT else stream.corruption_error()
                    )
                gtid = events.parse_gtid(kind, body)
                committed_at = gtid.committed_at or stream.second
                transaction, has_changed = events.rest_of_transaction(logged), False
                if is_switch and gtids and gtids.has(gtid.source, gtid.number):
                    for _ in transaction:
                        pass
                    continue
                if is_switch and gtids is not None and _skips_numbers(gtid, gtids):
                    raise LogGapError(_UNLOGGED)
                start = FileOffset(stream.file, stream.began)
                for changed in self._decode(self._visible(transaction, start), start):
                    has_changed = True
                    yield changed
                if not gtid.source:
                    gtids = None
                elif gtids is not None:
                    gtids.add(gtid.source, gtid.first, gtid.number)
                if has_changed and stream.file_offset != end:
                    held = None if gtids is None else str(gtids)
                    position = LogPosition(
                        until.server_uuid, stream.file, stream.offset, stream.file_id, held
                    )
                    yield Committed(position, committed_at)
        except events.MALFORMED:
            raise stream.corruption_error() from None
        if stream.file_id != until.file_id:
            raise LogGapError("the log was reset")
        if gtids is not None and until.gtids and GtidSet(until.gtids) - gtids:
            raise LogGapError(_UNLOGGED)
        yield Committed(until, committed_at or time.time())

    def _visible(self, transaction: Iterator[Event], start: FileOffset) -> Iterator[Event]:
        """Return the events that a transaction makes visible. An XA COMMIT has those of its PREPARE."""
        if not (first := next(transaction, None)):
            return transaction
        if xa.step_of(first)[0]:
            return self._xa.committed(first, transaction, start)
        return itertools.chain([first], transaction)


def _skips_numbers(gtid: events.GtidEvent, known: GtidSet) -> bool:
    """Tell whether MariaDB's log lacks transactions before this one, as on a replica made from a dump."""
    return gtid.is_mariadbs and gtid.number > known.last_in_domain(gtid.source) + 1


def _undecoded(transaction: Iterable[Event], _: FileOffset) -> Iterator[RawTransaction]:
    held: list[Event] | None = []
    tables, size, has_only_rows = set(), 0, True
    for event in transaction:
        kind, body = event
        if kind == events.TABLE_MAP:
            tables.add(mapped_name(body))
        elif kind not in events.ROWS and kind not in events.WITHOUT_CHANGES:
            has_only_rows = False
        size += len(body)
        if held is not None and size <= MAX_HELD_BYTES:
            held.append(event)
        else:
            held = None
    yield RawTransaction(frozenset(tables) if has_only_rows else None, held, size if held else 0)
