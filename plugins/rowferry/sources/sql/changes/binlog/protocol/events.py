"""Event type codes, and parsers for the small events. A body is an event without header and checksum."""

import functools
import struct
import uuid
from collections.abc import Iterator
from typing import NamedTuple

from rowferry.sources.sql.changes.binlog.types import CorruptEventError

QUERY, STOP, ROTATE, FORMAT, XID, LOAD_QUERY, TABLE_MAP, INCIDENT = 2, 3, 4, 15, 16, 18, 19, 26
GTID, ANONYMOUS_GTID, PREVIOUS_GTIDS, XA_PREPARE, PARTIAL_UPDATE, PAYLOAD = 33, 34, 35, 38, 39, 40
TAGGED_GTID = 42
CHECKPOINT, MARIADB_GTID, GTID_LIST, START_ENCRYPTION = 161, 162, 163, 164
GTID_EVENTS = frozenset({GTID, ANONYMOUS_GTID, TAGGED_GTID, MARIADB_GTID})
HEARTBEATS = frozenset({27, 41})
# The lower numbers are those of log_bin_use_v1_row_events.
INSERTS, UPDATES, DELETES, OLD_ROWS = {23, 30}, {24, 31, PARTIAL_UPDATE}, {25, 32}, {23, 24, 25}
ROWS = frozenset(INSERTS | UPDATES | DELETES)
# A statement's variables, files and text, and what Group Replication notes for itself.
WITHOUT_CHANGES = frozenset({5, 9, 11, 13, 14, 17, 28, 29, 36, 37})
_READ = {
    QUERY,
    STOP,
    ROTATE,
    FORMAT,
    XID,
    LOAD_QUERY,
    TABLE_MAP,
    INCIDENT,
    PREVIOUS_GTIDS,
    XA_PREPARE,
    PAYLOAD,
}
KNOWN = frozenset(_READ) | GTID_EVENTS | HEARTBEATS | ROWS
# A header flag: a reader that does not know this event's kind may skip it. Aurora writes such events.
IGNORABLE = 0x80

# Time, kind, server id, size, the offset of its end, flags.
HEADER = struct.Struct("<IBIIIH")
# The domain, the server's id and the number, as `mariadb.translated` puts them.
MARIADB_GTID_BODY = struct.Struct("<IIQ")
# What parsing raises for bytes that are cut short, or that make no sense.
MALFORMED = (IndexError, KeyError, ValueError, OverflowError, struct.error)

_WITHOUT_TIMES = 42

Event = tuple[int, bytes]


class GtidEvent(NamedTuple):
    """The event that begins a transaction."""

    # Empty for a transaction without a GTID.
    source: str
    number: int
    # 0 on MySQL 5.7 and MariaDB, whose events have only the second in their headers.
    committed_at: float
    is_mariadbs: bool = False

    @property
    def first(self) -> int:
        """The lowest number that it stands for. MariaDB keeps only each source's last GTID."""
        return 1 if self.is_mariadbs else self.number


def is_ignorable(kind: int, flags: int) -> bool:
    return bool(flags & IGNORABLE) and kind not in KNOWN


def packed_integer(data: bytes, at: int) -> tuple[int, int]:
    """Read a length-encoded integer, and return it with the offset of its end."""
    if data[at] < 251:
        return data[at], at + 1
    end = at + 1 + {252: 2, 253: 3, 254: 8}[data[at]]
    return int.from_bytes(data[at + 1 : end], "little"), end


def parse_gtid(kind: int, body: bytes) -> GtidEvent:
    if kind == TAGGED_GTID:
        return _parse_tagged_gtid(body)
    if kind == MARIADB_GTID:
        domain, server_id, number = MARIADB_GTID_BODY.unpack(body)
        return GtidEvent(f"{domain}-{server_id}", number, 0.0, is_mariadbs=True)
    microseconds = int.from_bytes(body[42:49], "little")
    # On a replica, the time of the commit on the first server follows, if that server told it.
    if len(body) != _WITHOUT_TIMES and body[48] & 0x80:
        microseconds = int.from_bytes(body[49:56], "little") or microseconds - (1 << 55)
    if kind == ANONYMOUS_GTID:
        return GtidEvent("", 0, microseconds / 1e6)
    return GtidEvent(_uuid(body[1:17]), int.from_bytes(body[17:25], "little"), microseconds / 1e6)


def query_text(body: bytes, kind: int = QUERY) -> bytes:
    """Return the SQL of a query event."""
    fixed = 26 if kind == LOAD_QUERY else 13
    end_of_schema = fixed + body[11] + (body[12] << 8) + body[8]
    if body[end_of_schema]:
        raise ValueError("a schema's name has no end")
    return body[end_of_schema + 1 :]


def rest_of_transaction(events: Iterator[Event]) -> Iterator[Event]:
    """Yield the events after a GTID event, without BEGIN and the plain kinds of commit."""
    is_open = False
    for event in events:
        kind, body = event
        if kind == QUERY:
            text = query_text(body)
            if text == b"BEGIN":
                is_open = True
                continue
            if text in (b"COMMIT", b"ROLLBACK"):
                return
            is_open = is_open or text.startswith(b"XA START ")
        elif kind == XID and len(body) == 8:
            return
        elif kind in GTID_EVENTS:
            break
        yield event
        if kind == XA_PREPARE or (not is_open and kind in (QUERY, INCIDENT)):
            return
    raise CorruptEventError("a transaction in the log has no end")


@functools.lru_cache(maxsize=64)
def _uuid(data: bytes) -> str:
    return str(uuid.UUID(bytes=data))


def _parse_tagged_gtid(body: bytes) -> GtidEvent:
    at = 0

    def number() -> int:
        # The first byte's trailing ones count the bytes that follow it.
        nonlocal at
        size = (~body[at] & (body[at] + 1)).bit_length()
        at += size
        return int.from_bytes(body[at - size : at], "little") >> min(size, 8)

    def field(expected: int) -> int:
        if number() != expected:
            raise ValueError("a field is missing")
        return number()

    for _ in ("version", "size", "last field that must be understood"):
        number()
    field(0)
    source = _uuid(bytes([field(1), *(number() for _ in range(15))]))
    # The lowest bit is the sign.
    transaction_number = field(2) >> 1
    tag_size = field(3)
    tag, at = body[at : at + tag_size].decode("ascii"), at + tag_size
    field(4), field(5)
    microseconds = field(6)
    if number() == 7:
        microseconds = number() or microseconds
    return GtidEvent(f"{source}:{tag}" if tag else source, transaction_number, microseconds / 1e6)
