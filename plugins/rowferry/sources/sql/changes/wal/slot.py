"""A job's replication slot. It is never streamed from: it only keeps the WAL, up to the server's limit."""

import logging
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from functools import cached_property
from typing import Any, NamedTuple

from rowferry.errors import TransientError, with_retries
from rowferry.model.connections import Connections
from rowferry.model.source_identity import hashed
from rowferry.sources.base import GapError, Retention
from rowferry.sources.sql.changes.wal.client import ReplicationClient
from rowferry.sources.sql.changes.wal.position import as_number, lsn_text
from rowferry.sources.sql.changes.wal.server import WalServer
from rowferry.sources.sql.dialects.base import PAGE_SECONDS, Database, Row
from rowferry.sources.sql.statements.fragments import Sql

log = logging.getLogger(__name__)

# Runs and held generations may keep this share of the server's limit. More would risk the live position.
MAX_SHARE_FOR_OTHERS = 0.5
# One advance frees only what lies before the last one. After a longer step than this, a second is worth it.
LONG_STEP_BYTES = 64_000_000
NOTABLE_WAIT_SECONDS = 2.0
# PostgreSQL allows 63 characters in all.
_MAX_JOB_LENGTH = 36

_STATES = f"""SELECT slot_name::text, {as_number("confirmed_flush_lsn")},
        COALESCE(wal_status = 'lost', false)::int, {as_number("restart_lsn")},
        {as_number("pg_current_wal_lsn()")},
        NULLIF(pg_size_bytes(current_setting('max_slot_wal_keep_size')), -1)
    FROM pg_replication_slots WHERE database = current_database() AND plugin = 'pgoutput' AND slot_name ~ %s
    ORDER BY 1"""
_DROP_IF_LOST = """SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots
    WHERE slot_name = %s AND wal_status = 'lost'"""

Ask = Callable[[Sql], Sequence[Row]]


class SlotState(NamedTuple):
    name: str
    # The oldest position that it can give. None while it is being created.
    confirmed: int | None
    is_lost: int
    # Where the WAL that it keeps begins and ends.
    start: int | None
    end: int
    max_bytes: int | None

    @property
    def is_usable(self) -> bool:
        return not self.is_lost and self.confirmed is not None

    @property
    def bytes(self) -> int | None:
        return None if self.is_lost or self.start is None else max(0, self.end - self.start)


def slot_state(ask: Ask, name: str) -> SlotState | None:
    return next(iter(_states(ask, name)), None)


def _states(ask: Ask, pattern: str) -> list[SlotState]:
    return [SlotState(*row) for row in ask(Sql(_STATES, (f"^{pattern}$",)))]


class Slot:
    def __init__(
        self, connections: Connections, conn_id: str, job: str, deployment: Callable[[], str]
    ) -> None:
        self.connections, self.conn_id = connections, conn_id
        # The job's slots on all its connections, of which several may lead to one database.
        self.siblings: Sequence[Slot] = ()
        self._job, self._deployment = job, deployment
        self._prefix = f"rowferry_{re.sub('[^a-z0-9]', '_', job.lower())[:_MAX_JOB_LENGTH]}_"

    @cached_property
    def name(self) -> str:
        """Differs by job, database and target, since a shared slot would cause gaps for each."""
        database = self.connections.get(self.conn_id).schema
        return self._prefix + hashed(self._job, database, self._deployment())

    def is_usable(self, db: Database) -> bool:
        state = slot_state(db.rows, self.name)
        return bool(state and state.is_usable)

    def reserve(self, db: Database, check_server: Callable[[], object]) -> None:
        """Create the slot unless it is usable. `check_server` raises if none may be created."""
        if self.is_usable(db):
            return
        check_server()
        server = WalServer(db, self.conn_id)
        if still_open := server.outlasting(NOTABLE_WAIT_SECONDS):
            log.warning(
                "The new slot %s waits for these open or prepared transactions, of any database: %s. See "
                "backend_xid in pg_stat_activity, and pg_prepared_xacts.",
                self.name,
                ", ".join(map(str, sorted(still_open))),
            )
        with_retries(self._create)
        # No stream shows a commit from before the slot, which may still be waiting to become visible.
        if server.outlasting(PAGE_SECONDS):
            raise TransientError(
                f"The new slot {self.name} waits for a transaction that has not ended. End it, and run again."
            )

    def acknowledge(self, position: Mapping[str, Any], others: Sequence[Mapping[str, Any] | None]) -> None:
        """Move the slot to a stored position, or to the oldest of the others that it still holds."""
        with closing(ReplicationClient(self.connections, self.conn_id)) as client:
            state = slot_state(client.rows, self.name)
            if not state or state.is_lost:
                raise GapError(f"the slot {self.name} is lost, or was dropped")
            if not (state.confirmed and position.get("server") == client.server):
                return
            needed = [other["lsn"] for other in others if other and other.get("server") == client.server]
            needed += [state.confirmed] * (None in others)
            # Anything older has met a gap already.
            oldest = state.confirmed
            if state.max_bytes:
                oldest = max(oldest, state.end - int(state.max_bytes * MAX_SHARE_FOR_OTHERS))
            lsn = min([position["lsn"], *(each for each in needed if each >= oldest)])
            advance = Sql("SELECT pg_replication_slot_advance(%s, %s)", (self.name, lsn_text(lsn)))
            if lsn > state.confirmed:
                client.rows(advance)
            if lsn > state.confirmed + LONG_STEP_BYTES:
                client.rows(advance)

    def retention(self, db: Database) -> list[Retention]:
        """Describe this slot, and then those of a job with this name and another target."""
        found = {self.name: Retention(conn_id=self.conn_id, slot=self.name)}
        for state in _states(db.rows, self._prefix + "[0-9a-f]{16}"):
            is_own, is_a_siblings = state.name == self.name, any(state.name == s.name for s in self.siblings)
            if is_own or (state.bytes is not None and not is_a_siblings):
                found[state.name] = Retention(
                    conn_id=self.conn_id,
                    slot=state.name,
                    is_own=is_own,
                    bytes=state.bytes,
                    max_bytes=state.max_bytes,
                )
        return list(found.values())

    def _create(self) -> None:
        with closing(ReplicationClient(self.connections, self.conn_id)) as client:
            if client.rows(Sql(_DROP_IF_LOST, (self.name,))):
                log.warning("The server has given up the slot %s, so it is created again.", self.name)
            if not ((state := slot_state(client.rows, self.name)) and state.is_usable):
                log.info("Creating the slot %s.", self.name)
                client.rows(Sql("SELECT pg_create_logical_replication_slot(%s, 'pgoutput')", (self.name,)))
