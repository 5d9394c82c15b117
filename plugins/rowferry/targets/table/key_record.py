"""A table's record of keys. A row and its entry change in one transaction."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace
from sqlalchemy import Connection, TableClause, literal, select

from rowferry.batch import Batch
from rowferry.errors import RefusedError
from rowferry.id_set import IdSet
from rowferry.tally import Rejection, Tally
from rowferry.targets.base import Load
from rowferry.targets.keyed.sink import Entry, Record
from rowferry.targets.table.entries import Entries
from rowferry.targets.table.layout import Layout
from rowferry.targets.table.rows import Rows
from rowferry.targets.table.server import ConflictError, Server
from rowferry.targets.table.source_ids import SourceIds
from rowferry.targets.table.writer import TableWriter, isolating

_SHARED_KEY = "another row of the source has the same value in the table's unique key"
_NOT_KEPT = "the table did not keep it under its key; see the table's triggers"


class Bound(NamedTuple):
    """The table, as this job's schema fits it."""

    layout: Layout
    rows: Rows
    source_ids: SourceIds


class TableKeyRecord:
    def __init__(
        self,
        server: Server,
        entries: Entries,
        table: Callable[[], TableClause],
        bind: Callable[[], Bound],
        writer: Callable[[Load], TableWriter],
    ) -> None:
        self._server = server
        self._entries = entries
        self._table = table
        self._bind = bind
        self._writer = writer

    def prepare(self) -> None:
        self._entries.own_table.create()

    def exists(self) -> bool:
        return self._entries.own_table.exists()

    def recording(self, load: Load) -> Record:
        writer = self._writer(load)

        def write(batch: Batch, entries: Mapping[str, Entry]) -> Tally:
            return writer.write(batch, partial(self._around, entries))

        return write

    def get(self, ids: Sequence[str]) -> dict[str, Entry]:
        def get(connection: Connection) -> dict[str, Entry]:
            entries = self._entries.of_ids(connection, ids)
            stored = self._rows.digests(connection, [entry.address for entry in entries])
            found: dict[str, Entry] = {}
            for entry in (entry for entry in entries if entry.address in stored):
                is_intact = entry.stored == stored[entry.address] and entry.id not in found
                found[entry.id] = entry if is_intact else replace(entry, fingerprint=None)
            return found

        return self._server.run(get) if ids and self.exists() else {}

    def delete(self, ids: Sequence[str]) -> list[Rejection]:
        def delete(connection: Connection, some: Sequence[str]) -> None:
            own = self._entries.of_ids(connection, some, locks=True)
            recorded = {entry.id for entry in own}
            adopted = self._unowned(connection, [id for id in some if id not in recorded])
            self._rows.delete(connection, [*(entry.address for entry in own), *adopted.values()])
            self._entries.put(connection, [], own)

        failed = isolating(lambda some: self._server.run(partial(delete, some=some)), ids)
        return [Rejection(id, f"can't be deleted: {error}") for id, error in failed.items()]

    def sweep(self, ids: Sequence[str]) -> list[str]:
        def sweep(connection: Connection) -> list[str]:
            if not self._entries.of_ids(connection, ids):
                return []
            own = self._entries.of_ids(connection, ids, locks=True)
            stored = self._rows.digests(connection, [entry.address for entry in own], locks=True)
            self._entries.put(
                connection, [], dangling := [entry for entry in own if entry.address not in stored]
            )
            return [entry.id for entry in dangling]

        return self._server.run(sweep)

    def count(self) -> int:
        def count(connection: Connection) -> int:
            has_rows = connection.execute(select(literal(1)).select_from(table).limit(1)).first()
            return self._entries.count(connection) if has_rows else 0

        table = self._table()
        return self._server.run(count) if self.exists() else 0

    def ids(self) -> Iterator[list[str]]:
        return self.marked([""])

    def marked(self, marks: Sequence[str]) -> Iterator[list[str]]:
        return (
            self._server.run(partial(self._entries.ids, marks=marks)).chunks() if self.exists() else iter(())
        )

    def unowned_ids(self) -> Iterator[list[str]]:
        def unrecorded(connection: Connection) -> IdSet:
            held = IdSet(self._rows.addresses(connection))
            return held - self._entries.addresses(connection) if has_record else held

        source_ids, has_record = self._bound.source_ids, self.exists()
        for addresses in self._server.run(unrecorded).chunks() if source_ids.are_known else ():
            yield list(self.unowned(list(filter(None, map(source_ids.id, addresses)))))

    def unowned(self, ids: Sequence[str]) -> set[str]:
        self.exists()
        return set(self._server.run(partial(self._unowned, ids=ids)))

    @property
    def _bound(self) -> Bound:
        return self._bind()

    @property
    def _rows(self) -> Rows:
        return self._bound.rows

    def _unowned(self, connection: Connection, ids: Sequence[str]) -> dict[str, str]:
        """Return the addresses of the rows that have these ids' keys, and no entry."""
        wanted = {address: id for id in ids if (address := self._bound.source_ids.address(id))}
        recorded = (
            {entry.address for entry in self._entries.at(connection, list(wanted))}
            if self.exists()
            else set()
        )
        held = self._rows.digests(connection, [address for address in wanted if address not in recorded])
        return {wanted[address]: address for address in held}

    def _around(
        self,
        entries: Mapping[str, Entry],
        connection: Connection,
        addresses: Mapping[str, str],
        put: Callable[[], None],
    ) -> None:
        """Write the rows of these ids with their entries. A row whose key has changed leaves its old one."""
        own = self._entries.of_ids(connection, list(addresses))
        known, wanted = {entry.address for entry in own}, {address: id for id, address in addresses.items()}
        holders = self._entries.at(connection, [address for address in wanted if address not in known])
        ours = next(iter(entries.values()))
        siblings = [
            each.address for each in holders if (each.job, each.definition) == (ours.job, ours.definition)
        ]
        if len(wanted) < len(addresses) or self._rows.digests(connection, siblings):
            raise ConflictError(_SHARED_KEY)
        if moved := [entry.id for entry in own if entry.address not in wanted]:
            left = self._entries.of_ids(connection, moved, locks=True)
            self._rows.delete(connection, [entry.address for entry in left if entry.address not in wanted])
        put()
        if len(stored := self._rows.digests(connection, list(wanted))) < len(wanted):
            raise RefusedError(_NOT_KEPT)
        recorded = [
            replace(entries[id], address=address, stored=stored[address]) for address, id in wanted.items()
        ]
        self._entries.put(connection, recorded, own + holders)
