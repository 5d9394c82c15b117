"""The table `rowferry_keys`: a row for each key that a job has delivered, and one for each of its marks."""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
from sqlalchemy import Column, ColumnElement, Connection, String, UniqueConstraint, delete, func, select
from xxhash import xxh3_128_hexdigest

from rowferry.id_set import IdSet
from rowferry.json_text import to_json
from rowferry.targets.keyed.sink import KEY_RECORD, Entry
from rowferry.targets.table.own_tables import DOCUMENT, OwnTable
from rowferry.targets.table.rows import KEYS_AT_ONCE, STREAMED_ROWS
from rowferry.targets.table.server import Destination, Server

# So that all five fit one index.
_SIZES = {"target": 64, "mark": 16, "address": 190, "job": 250, "id": 190}
_KEY = ("target", "mark", "address")
# Starts the hash that stands for a text that is too long.
_HASHED = "#"
_decode = msgspec.json.Decoder(Entry).decode


class Entries:
    """One target table's. Each method works within the caller's transaction."""

    def __init__(self, server: Server, schema: str | None, target: str, job: str) -> None:
        self._server = server
        self._target = target
        self._job = job
        columns = [
            Column(name, String(size), primary_key=name in _KEY, nullable=False)
            for name, size in _SIZES.items()
        ]
        by_job = UniqueConstraint("target", "job", "mark", "id", "address")
        self.own_table = OwnTable(server, schema, KEY_RECORD, [*columns, Column("entry", DOCUMENT), by_job])
        self._c = self.own_table.table.c

    def of_ids(self, connection: Connection, ids: Sequence[str], *, locks: bool = False) -> list[Entry]:
        """Return this job's entries. After a race, an id may have two."""
        texts = [_short(to_json(id).decode()) for id in ids]
        return self._select(connection, self._c.id, texts, self._c.job == self._job, locks=locks)

    def at(self, connection: Connection, addresses: Sequence[str]) -> list[Entry]:
        """Return any job's entries."""
        return self._select(connection, self._c.address, list(map(_short, addresses)))

    def put(self, connection: Connection, entries: Sequence[Entry], before: Sequence[Entry]) -> None:
        """Store entries, and remove what is left of those that they replace."""
        rows = {
            (mark, _short(entry.address)): (
                entry.job,
                _short(to_json(entry.id).decode()),
                None if mark else _text(entry),
            )
            for entry in entries
            for mark in ("", *entry.marks)
        }
        outdated: dict[str, list[str]] = {}
        for entry in before:
            for mark in ("", *entry.marks):
                if (mark, address := _short(entry.address)) not in rows:
                    outdated.setdefault(mark, []).append(address)
        for mark, addresses in outdated.items():
            for at in range(0, len(addresses), KEYS_AT_ONCE):
                among = self._c.address.in_(addresses[at : at + KEYS_AT_ONCE])
                connection.execute(delete(self.own_table.table).where(*self._marked(mark), among))
        if rows:
            to = Destination(self.own_table.table.schema, KEY_RECORD, _KEY, updates=True)
            listed = [(self._target, *key, *rows[key]) for key in sorted(rows)]
            self._server.put(connection, to, [*_SIZES, "entry"], listed)

    def has_any(self, connection: Connection) -> bool:
        return bool(connection.execute(select(self._c.job).where(*self._marked("")).limit(1)).first())

    def count(self, connection: Connection) -> int:
        query = select(func.count()).where(*self._marked(""), self._c.job == self._job)
        return int(connection.execute(query).scalar_one())

    def ids(self, connection: Connection, marks: Sequence[str] = ("",)) -> IdSet:
        """Return this job's ids, or those that bear one of the marks."""
        ids, hashed, c = IdSet(), IdSet(), self._c
        for at in range(0, len(marks), KEYS_AT_ONCE):
            ours = c.target == self._target, c.job == self._job, c.mark.in_(marks[at : at + KEYS_AT_ONCE])
            for texts in _streamed(connection, select(c.id).where(*ours)):
                hashed.add(text for text in texts if text.startswith(_HASHED))
                ids.add(msgspec.json.decode(f"[{','.join(t for t in texts if not t.startswith(_HASHED))}]"))
        for texts in hashed.chunks():
            ids.add(entry.id for entry in self._select(connection, c.id, texts, c.job == self._job))
        return ids

    def addresses(self, connection: Connection) -> IdSet:
        """Return every job's addresses, less those that are too long to be listed."""
        return IdSet(_streamed(connection, select(self._c.address).where(*self._marked(""))))

    def _select(
        self,
        connection: Connection,
        by: Column[str],
        texts: Sequence[str],
        *more: ColumnElement[bool],
        locks: bool = False,
    ) -> list[Entry]:
        found: list[Entry] = []
        for at in range(0, len(texts), KEYS_AT_ONCE):
            query = select(self._c.entry).where(
                *self._marked(""), *more, by.in_(texts[at : at + KEYS_AT_ONCE])
            )
            found += map(_decode, connection.execute(query.with_for_update() if locks else query).scalars())
        return found

    def _marked(self, mark: str) -> tuple[ColumnElement[bool], ...]:
        return self._c.target == self._target, self._c.mark == mark


def _text(entry: Entry) -> str:
    return to_json(entry).decode()


def _short(text: str) -> str:
    data = text.encode()
    return text if len(data) <= _SIZES["id"] else _HASHED + xxh3_128_hexdigest(data)


def _streamed(connection: Connection, query: Any) -> Iterator[Sequence[str]]:
    return (
        connection.execute(query.execution_options(stream_results=True)).scalars().partitions(STREAMED_ROWS)
    )
