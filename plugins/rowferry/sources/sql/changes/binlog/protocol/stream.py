"""The event stream: verifies checksums and offsets, follows file rotation, and skips heartbeats."""

import time
from collections.abc import Iterator
from zlib import crc32

from rowferry.errors import TransientError
from rowferry.sources.sql.changes.binlog.protocol import events, mariadb
from rowferry.sources.sql.changes.binlog.protocol.client import FULL_PACKET, BinlogClient
from rowferry.sources.sql.changes.binlog.protocol.compression import unpacked
from rowferry.sources.sql.changes.binlog.protocol.events import HEADER, Event
from rowferry.sources.sql.changes.binlog.types import CorruptEventError, FileOffset, LogGapError

FIRST_OFFSET = 4
# How long the server may send only heartbeats, although it has reported a later offset.
STALL_SECONDS = 3.0

# A packet has one byte before the event.
_BODY = 1 + HEADER.size
# Offsets in requests and headers have 32 bits, but one transaction can make a file larger.
_OFFSETS = 1 << 32
# The CRC-32 of any bytes that end with their own CRC-32.
_INTACT = 0x2144DF1C
_ABOUT_FILES = frozenset({events.ROTATE, events.FORMAT, events.STOP, events.PREVIOUS_GTIDS})
_ABOUT_MARIADB_FILES = _ABOUT_FILES | {events.CHECKPOINT, events.GTID_LIST, events.START_ENCRYPTION}


def is_complete_file_id(file_id: str) -> bool:
    """Tell whether a file id has both its parts.

    The first is the second in which the file was begun. The other is a hash of the file's first GTID event,
    once there is one, which since MySQL 8 holds a time in microseconds.
    """
    return "-" in file_id


class EventStream:
    """One pass over the log, which tracks the file and offset that it has reached."""

    def __init__(self, client: BinlogClient, start: FileOffset, file_id: str = "") -> None:
        self._client = client
        self._about_files = _ABOUT_MARIADB_FILES if client.is_mariadb else _ABOUT_FILES
        self._start = start
        self.file, self.offset = start.file, start.offset if start.offset < _OFFSETS else FIRST_OFFSET
        self.file_id = file_id
        # Where the latest transaction began, in `file`, and in which second.
        self.began, self.second = self.offset, 0
        self._checksum_size = 4
        # A packet that `wait` has read ahead.
        self._next = b""
        client.request_dump(self.file_offset)

    @property
    def file_offset(self) -> FileOffset:
        return FileOffset(self.file, self.offset)

    def events(self, until: FileOffset, *, unpack: bool = True) -> Iterator[Event]:
        """Yield the events of transactions up to `until`. May raise one of `events.MALFORMED`."""
        if self.file == self._start.file and self.offset < self._start.offset:
            start, self._start = self._start, self.file_offset
            for _ in self.events(start, unpack=False):
                pass
        next_packet, (last_file, last_offset), idle_since = self._client.packet, until, 0.0
        while self.offset < last_offset or self.file != last_file:
            packet, self._next = self._next or next_packet(), b""
            if packet[:1] != b"\0":
                raise self._client.error_from(packet)
            second, kind, server_id, size, end, flags = HEADER.unpack_from(packet, 1)
            if kind in self._about_files:
                self._handle_file_event(kind, packet, second, size, end)
                if until.is_before(self.file_offset):
                    break
                continue
            if kind in events.HEARTBEATS:
                self._body(packet, size)
                idle_since = idle_since or time.monotonic()
                if time.monotonic() - idle_since > STALL_SECONDS:
                    raise TransientError(f"The server sends none of its log after {self.file}:{self.offset}.")
                continue
            idle_since = 0.0
            if flags and events.is_ignorable(kind, flags):
                self._body(packet, size)
                # An artificial event, which the server makes up as it sends, has no offset.
                if end:
                    self._advance(size, end)
                continue
            if kind in events.GTID_EVENTS:
                self.began, self.second = self.offset, second
                if not is_complete_file_id(self.file_id):
                    self.file_id += f"-{crc32(packet[_BODY : -self._checksum_size or None]):08x}"
            self._advance(size, end)
            if kind in mariadb.OWN_EVENTS and self._client.is_mariadb:
                yield from mariadb.translated(kind, self._body(packet, size), server_id, unpack=unpack)
            elif kind != events.PAYLOAD:
                yield kind, self._body(packet, size)
            elif unpack:
                yield from unpacked(self._pieces(packet, size))
            else:
                for _ in self._pieces(packet, size):
                    pass
        if self.file_offset != until:
            raise LogGapError("the log was reset")

    def wait(self) -> None:
        """Block until the server sends an event of its log, or a heartbeat."""
        while not self._next:
            packet = self._client.packet()
            if packet[:1] != b"\0":
                raise self._client.error_from(packet)
            second, kind, _, size, end, flags = HEADER.unpack_from(packet, 1)
            if kind in events.HEARTBEATS:
                return
            if not end and kind in self._about_files:
                self._handle_file_event(kind, packet, second, size, end)
            elif end or not events.is_ignorable(kind, flags):
                self._next = packet

    def close(self) -> None:
        self._client.close()

    def corruption_error(self) -> CorruptEventError:
        return CorruptEventError(f"the log has a damaged event near {self.file}:{self.offset}")

    def _advance(self, size: int, end: int) -> None:
        self.offset += size
        # From version 11.4 on, MariaDB gives no offset inside a transaction.
        if self.offset % _OFFSETS != end and (end or not self._client.is_mariadb):
            raise self.corruption_error()

    def _handle_file_event(self, kind: int, packet: bytes, second: int, size: int, end: int) -> None:
        if kind == events.FORMAT:
            self._checksum_size = {0: 0, 1: 4}[packet[-5]]
        body = self._body(packet, size)
        # A stream begins with two artificial events, which have no offset.
        if end:
            self._advance(size, end)
        if kind == events.FORMAT and end:
            self.file_id = str(second)
        if kind == events.ROTATE and (file := body[8:].decode()) != self.file:
            self.file, self.offset = file, FIRST_OFFSET

    def _body(self, packet: bytes, size: int) -> bytes:
        """Return an event's body, after checking its size and checksum."""
        if len(packet) == FULL_PACKET:
            return b"".join(self._pieces(packet, size))
        if len(packet) != size + 1 or (self._checksum_size and crc32(packet[1:]) != _INTACT):
            raise self.corruption_error()
        return packet[_BODY : size + 1 - self._checksum_size]

    def _pieces(self, packet: bytes, size: int) -> Iterator[bytes]:
        """Yield the body of an event that may fill many packets, and check its checksum at the end."""
        if len(packet) < FULL_PACKET:
            yield self._body(packet, size)
            return
        checksum, left = crc32(memoryview(packet)[1:]), size + 1 - len(packet)
        yield packet[_BODY : size + 1 - self._checksum_size]
        while len(packet) == FULL_PACKET:
            packet = self._client.packet()
            yield packet[: max(left - self._checksum_size, 0)]
            checksum, left = crc32(packet, checksum), left - len(packet)
        if left or (self._checksum_size and checksum != _INTACT):
            raise self.corruption_error()
