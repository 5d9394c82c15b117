"""Which databases a target was filled from, and whether a connection still leads to the same one."""

from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from typing import Protocol, runtime_checkable

from msgspec import Struct
from xxhash import xxh3_64_hexdigest

from rowferry.errors import PermanentError, TransientError
from rowferry.model.connections import Connection

_NAMING_EXTRAS = ("unix_socket", "dsn", "service_name", "sid")


class Origin(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The identity of the database that one connection led to. Each text is a hash that covers its name."""

    # For Kafka, whose brokers come and go, it is the cluster's id.
    address: str
    # MySQL's UUID, or PostgreSQL's system identifier. A copy of the disk has it too.
    server: str = ""
    # The machine's identity, which a copy of the disk lacks, and another address does not change.
    machine: str = ""
    # Further proofs that it shares with the same data elsewhere, such as the servers that it replicates with.
    peers: list[str] = []
    is_read_only: bool = False
    # For each server that wrote its history, the last transaction or log position that it holds.
    progress: dict[str, int] = {}
    # Those servers whose transactions it has logged itself. A dump brings only their numbers.
    replayed: list[str] = []
    # It rises when a PostgreSQL standby is promoted.
    timeline: int = 0
    # When a SQL server was asked, and how many seconds it was then behind its primary, if it could tell.
    seen_at: datetime | None = None
    lag: float | None = 0.0

    def continues(self, known: "Origin") -> bool:
        """Whether this can be shown to be the known database: itself, a replica, or its successor."""
        is_same_host = self.address == known.address or bool(self.machine and self.machine == known.machine)
        if self.server and self.server == known.server:
            is_promoted = self.timeline > known.timeline and self._holds_all_of(known)
            return is_same_host or self.is_read_only or is_promoted
        if is_same_host and not (self.server and known.server):
            return True
        if {self.server, *self.peers} & {known.server, *known.peers} - {""}:
            return True
        if known.progress.keys().isdisjoint(self.replayed):
            return False
        is_lagging_replica = self.is_read_only and self._writers() == known._writers()
        return is_lagging_replica or self._holds_all_of(known)

    def is_same_server(self, known: "Origin") -> bool:
        return (self.server, self.machine) == (known.server, known.machine)

    def is_behind(self, known: "Origin") -> bool:
        """Whether this is another server of the known database, and may lack commits that it had."""
        if self.is_same_server(known) or not (self.seen_at and known.seen_at):
            return False
        if self.progress and known.progress:
            return not self._holds_all_of(known)
        # It may have started again on another machine, and earlier releases stored no machine.
        if self.server == known.server and (self.server or not known.machine):
            return False
        if self.lag is None:
            return True
        return bool(self.lag) and self.seen_at - known.seen_at < timedelta(
            seconds=self.lag - (known.lag or 0)
        )

    def _holds_all_of(self, known: "Origin") -> bool:
        return all(self.progress.get(writer, 0) >= known.progress[writer] for writer in known._writers())

    def _writers(self) -> set[str]:
        """Return the servers that wrote its history. What was written on a replica alone does not count."""
        return self.progress.keys() - ({self.server} if self.is_read_only else set())


class Origins(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The identities of all of a job's source databases."""

    by_connection: dict[str, Origin] = {}
    # The connections that children name, by the children's paths in the job file.
    children: dict[str, str] = {}
    # Hashes of the job's shards and of its variables.
    shards: str = ""
    variables: str = ""
    # When a person last said that the source had moved. Since then, each database continued the one before.
    moved_at: datetime | None = None

    def is_followed_by(self, later: "Origins") -> bool:
        """Tell whether a later run's origins are of the same shards, with no move in between."""
        return (self.moved_at, self.shards) == (later.moved_at, later.shards)

    def renamed_to(self, children: Mapping[str, str]) -> dict[str, Origin]:
        """Return `by_connection`, with the origin of each child also under its new connection."""
        paths = children.keys() & self.children.keys()
        return {
            children[path]: self.by_connection[self.children[path]] for path in paths
        } | self.by_connection

    def moved_since(self, known: "Origins") -> list[str]:
        """Name the connections that lead to another database than the known ones."""
        now, before = self.by_connection, known.by_connection
        kept = now.keys() & before.keys()
        pairs = [(name, name) for name in now if name in kept]
        pairs += [
            (name, known.children[path]) for path, name in self.children.items() if path in known.children
        ]
        if moved := [name for name, old in pairs if not now[name].continues(before[old])]:
            return list(dict.fromkeys(moved))
        gone = [before[name] for name in before.keys() - kept]
        added = [name for name in now if name not in kept]
        new = [name for name in added if not any(map(now[name].continues, gone))]
        is_replacement = any(not any(now[name].continues(old) for name in added) for old in gone)
        # Shards come and go by an edit, unless none stays, or a variable has chosen the others.
        is_an_edit = len(new) < len(now) and self.variables == known.variables
        return new if is_replacement and not is_an_edit else []

    def predecessors(self, known: "Origins") -> Iterator[tuple[str, Origin]]:
        """Pair each connection with the known database that it continues, also under another conn_id."""
        gone = [old for name, old in known.by_connection.items() if name not in self.by_connection]
        for name, now in self.by_connection.items():
            earlier = [known.by_connection[name]] if name in known.by_connection else gone
            yield from ((name, old) for old in earlier if now.continues(old))


class AnotherDatabaseError(PermanentError):
    def __init__(self, *conn_ids: str) -> None:
        more = f" (and {len(conn_ids) - 1} more)" if conn_ids[1:] else ""
        super().__init__(
            f"Connection '{conn_ids[0]}'{more} leads to another database than the one that the target was "
            "filled from, or to a copy that can't be shown to be its replica. Nothing from there was "
            "written. Correct the connection. If you have moved the database, run once with "
            '{"source_moved": true}.'
        )


class BehindError(TransientError):
    def __init__(self, conn_id: str) -> None:
        super().__init__(
            f"Connection '{conn_id}' now leads to a server that lacks commits which the job has read, or to "
            "a replica that can't show that it has them. Its older rows were not written. Wait for it to "
            "catch up, and see that its replication runs. If those commits are lost for good, run once with "
            '{"source_moved": true}.'
        )


@runtime_checkable
class HasOrigins(Protocol):
    """A source that is reached through connections."""

    def origins(self) -> dict[str, Origin]:
        """Ask what each connection leads to now."""


@runtime_checkable
class Reconnects(Protocol):
    """A source that connects again and again, and may then reach another server."""

    def expect(self, origins: Mapping[str, Origin]) -> None:
        """From now on, raise AnotherDatabaseError before reading from anything but these."""


def hashed(*parts: object) -> str:
    """Hash the parts of a name. Earlier releases stored addresses and UUIDs in this form."""
    return xxh3_64_hexdigest(repr(list(parts)).encode())


def address_of(to: Connection, extras: tuple[str, ...] = _NAMING_EXTRAS) -> str:
    return hashed(to.host, to.port, to.schema, *map(to.extra.get, extras))
