"""Streams committed transactions from a temporary slot, which goes with its connection."""

import secrets
import struct
from collections.abc import Iterator
from typing import NamedTuple

from rowferry.errors import PermanentError, TransientError
from rowferry.sources.sql.changes.log.types import RawEvent
from rowferry.sources.sql.changes.wal.client import ReplicationClient
from rowferry.sources.sql.changes.wal.position import as_number, lsn_text
from rowferry.sources.sql.changes.wal.slot import Slot, slot_state
from rowferry.sources.sql.statements.fragments import Sql

# How long to wait in silence before the server is asked how far it has come.
PING_SECONDS = 0.5

_KEEPALIVE, _BEGIN, _COMMIT = b"kBC"
# A message of pgoutput follows this many bytes of the protocol's own.
_HEADER_SIZE = 25
_STATUS = struct.Struct(">cQQQq?")
# From 1970 to 2000, in seconds.
_EPOCH = 946_684_800


class Begin(NamedTuple):
    # Where its commit record starts.
    lsn: int
    microseconds: int
    xid: int

    @property
    def committed_at(self) -> float:
        return _EPOCH + self.microseconds / 1e6


class WalStream:
    """Gives each transaction that wrote to a published table, whole and in the order of the commits."""

    def __init__(self, slot: Slot) -> None:
        self._slot = slot
        self._client = ReplicationClient(slot.connections, slot.conn_id)
        self._name = f"rowferry_reader_{secrets.token_hex(8)}"
        self.server = self._client.server
        # Every transaction before this has been taken or skipped.
        self.reached = 0
        self._sent = 0
        self._next: Begin | None = None

    def copy_slot(self) -> int | None:
        """Copy the job's slot, and return the oldest position that it can give. None if that slot is lost."""
        if not self._can_copy():
            return None
        try:
            return self._make("pg_copy_logical_replication_slot(%s, %s, true)", self._slot.name, self._name)
        except PermanentError:
            if self._can_copy():
                raise
            return None

    def create_slot(self) -> int:
        """Begin at the present, without the job's slot. This waits for the open transactions."""
        return self._make("pg_create_logical_replication_slot(%s, 'pgoutput', true)", self._name)

    def start(self, publication: str, after: int) -> None:
        """The server would silently skip what lies before the slot's oldest position, so `after` must not."""
        names = '"' + publication.replace('"', '""').replace("'", "''") + '"'
        self._client.start_streaming(
            f"START_REPLICATION SLOT {self._name} LOGICAL {lsn_text(after)} "
            f"(proto_version '1', publication_names '{names}')"
        )
        self.reached = after

    def next_transaction(self, until: int) -> Begin | None:
        """Return the next transaction that committed before `until`. Its `events` must be taken next."""
        while not self._next and self.reached < until:
            self._advance()
        begin = self._next
        if not begin or begin.lsn >= until:
            return None
        self._next = None
        return begin

    def events(self) -> Iterator[RawEvent]:
        """Yield the messages up to the transaction's commit."""
        while True:
            if message := self._receive():
                if (kind := message[_HEADER_SIZE]) == _COMMIT:
                    self.reached = struct.unpack_from(">BQQ", message, _HEADER_SIZE + 1)[2]
                    return
                yield kind, message[_HEADER_SIZE + 1 :]

    def wait(self, at: int) -> None:
        """Block until the server has passed this position, or for a moment."""
        while not self._next and self.reached <= at and self._advance():
            pass

    def confirm(self, lsn: int) -> None:
        """Let the temporary slot drop the WAL before this position. No commit may still be waiting there.

        A client that reports a flushed position counts as a standby, and under
        `synchronous_standby_names = '*'` commits would wait for it. So the position is withdrawn at once.
        """
        self._client.send(self._status(flushed=lsn), self._status())

    def close(self) -> None:
        self._client.close()

    def _can_copy(self) -> bool:
        state = slot_state(self._client.rows, self._slot.name)
        return bool(state and state.is_usable)

    def _make(self, call: str, *names: str) -> int:
        if (lsn := self._client.rows(Sql(f"SELECT {as_number('lsn')} FROM {call}", names))[0][0]) is None:
            raise TransientError(f"The slot {self._slot.name} is still being created.")
        return int(lsn)

    def _advance(self) -> bool:
        """Take one message between two transactions. Tell whether one came."""
        if message := self._receive():
            if message[_HEADER_SIZE] == _BEGIN:
                self._next = Begin(*struct.unpack_from(">QqI", message, _HEADER_SIZE + 1))
            return True
        self.reached = max(self.reached, self._sent)
        return message is not None

    def _receive(self) -> bytes | None:
        """Return a message with data, an empty one for a keepalive, or None after a silence."""
        if not (message := self._client.receive(PING_SECONDS)):
            self._client.send(self._status(wants_reply=True))
            return None
        if message[0] != _KEEPALIVE:
            return message
        self._sent, _, wants_reply = struct.unpack_from(">Qq?", message, 1)
        if wants_reply:
            self._client.send(self._status())
        return b""

    def _status(self, *, flushed: int = 0, wants_reply: bool = False) -> bytes:
        # A server that shuts down waits until it hears that all it sent has been received.
        return _STATUS.pack(b"r", self._sent, flushed, 0, 0, wants_reply)
