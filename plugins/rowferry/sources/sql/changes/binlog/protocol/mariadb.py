"""Turns MariaDB's own events into MySQL's, so that one decoder reads both logs."""

import struct
import zlib
from collections.abc import Iterator

from rowferry.sources.sql.changes.binlog.protocol import events
from rowferry.sources.sql.changes.binlog.protocol.events import Event

_STATEMENT_OF_ROWS, _COMPRESSED_QUERY = 160, 165
_COMPRESSED_ROWS = {166: 23, 167: 24, 168: 25}
OWN_EVENTS = frozenset({_STATEMENT_OF_ROWS, events.MARIADB_GTID, _COMPRESSED_QUERY, *_COMPRESSED_ROWS})

# The flags of a GTID event.
_STANDS_ALONE, _HAS_GROUP_ID, _IS_PREPARED_XA = 1, 2, 64
_FLAGS_AT = 12
# An XA id's format, and the sizes of its two parts.
_XID = struct.Struct("<iBB")
# What comes before the text in a query event without variables and database.
_BEFORE_A_QUERY = bytes(14)


def translated(kind: int, body: bytes, server_id: int, *, unpack: bool) -> Iterator[Event]:
    """Yield the events that stand for one of OWN_EVENTS. Compressed rows are left out unless `unpack`."""
    if kind == events.MARIADB_GTID:
        number, domain = struct.unpack_from("<QI", body)
        yield kind, events.MARIADB_GTID_BODY.pack(domain, server_id, number)
        if opening := _opening(body):
            yield events.QUERY, _BEFORE_A_QUERY + opening
    elif kind == _COMPRESSED_QUERY:
        text = events.query_text(body)
        yield events.QUERY, body[: -len(text)] + _inflated(text)
    elif unpack and (plain := _COMPRESSED_ROWS.get(kind)):
        columns, at = events.packed_integer(body, 8)
        at += (columns + 7) // 8 * (2 if plain in events.UPDATES else 1)
        yield plain, body[:at] + _inflated(body[at:])


def xid_text(format_id: int, first: bytes, second: bytes) -> bytes:
    """Spell an XA id as the log's statements do."""
    return f"X'{first.hex()}',X'{second.hex()}',{format_id}".encode()


def _opening(gtid: bytes) -> bytes | None:
    """Return the statement that begins the transaction, which MariaDB logs only as flags."""
    flags = gtid[_FLAGS_AT]
    if not flags & _IS_PREPARED_XA:
        return None if flags & _STANDS_ALONE else b"BEGIN"
    at = _FLAGS_AT + 1 + (8 if flags & _HAS_GROUP_ID else 0)
    format_id, first, second = _XID.unpack_from(gtid, at)
    parts = gtid[at + _XID.size :]
    return b"XA START " + xid_text(format_id, parts[:first], parts[first : first + second])


def _inflated(data: bytes) -> bytes:
    # The first byte says how many bytes give the size.
    start = 1 + (data[0] & 7)
    size, inflater = int.from_bytes(data[1:start]), zlib.decompressobj()
    try:
        plain = inflater.decompress(data[start:], size + 1)
    except zlib.error as error:
        raise ValueError(error) from None
    if len(plain) != size or not inflater.eof:
        raise ValueError("a compressed event has another size than it says")
    return plain
