"""The table `rowferry_keys`: a row for each key that a job has delivered, and one per dependency tag."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal

import msgspec
from sqlalchemy import Column, Connection, String, UniqueConstraint, delete, func, select
from xxhash import xxh3_64_hexdigest, xxh3_128_hexdigest

from rowferry.targets.keyed.sink import KEY_RECORD, SAMPLE_SIZE, Entry
from rowferry.targets.table.own_tables import DOCUMENT, OwnTable
from rowferry.targets.table.rows import KEYS_AT_ONCE, STREAMED_ROWS
from rowferry.targets.table.server import Destination, Server
from rowferry.util.id_set import IdSet
from rowferry.util.json_text import to_json

_SIZES = {"target": 64, "mark": 16, "address": 190, "owner": 16, "id": 190}
_KEY = ("target", "mark", "address")
# Starts the hash that stands for a text that is too long.
_HASHED = "#"
_decode = msgspec.json.Decoder(Entry).decode


class Entries:
    """The key record's entries for one target table. Each method works within the caller's transaction."""

    def __init__(self, server: Server, schema: str | None, target: str, job: str) -> None:
        self._server = server
        self._target = target
        self._job = job
        # One column for target and job, so that each query fits one index only. While the table fills, the
        # server's statistics are wrong, and it would scan the other index.
        self._owner = xxh3_64_hexdigest(to_json([target, job]))
        columns = [
            Column(name, String(size), primary_key=name in _KEY, nullable=False)
            for name, size in _SIZES.items()
        ]
        by_owner = UniqueConstraint("owner", "mark", "id", "address")
        self.own_table = OwnTable(server, schema, KEY_RECORD, [*columns, Column("entry", DOCUMENT), by_owner])
        self._c = c = self.own_table.table.c
        self._ours, self._anyones = (c.owner == self._owner, c.mark == ""), (c.target == target, c.mark == "")

    def of_ids(self, connection: Connection, ids: Sequence[str], *, locks: bool = False) -> list[Entry]:
        """Return this job's entries. After a race, an id may have two."""
        return self._select(connection, "id", list(map(_stored_id, ids)), locks=locks)

    def at(self, connection: Connection, anchors: Sequence[str]) -> list[Entry]:
        """Return any job's entries for the rows with these anchors."""
        return self._select(connection, "address", list(map(_short, anchors)))

    def own_ids_at(self, connection: Connection, stored_anchors: Sequence[str]) -> list[str]:
        """Return this job's ids for anchors as `anchors` lists them."""
        entries = self._select(connection, "address", stored_anchors)
        return [entry.id for entry in entries if entry.job == self._job]

    def put(self, connection: Connection, entries: Sequence[Entry], before: Sequence[Entry]) -> None:
        """Store this job's entries, and remove what is left of those that they replace."""
        rows = {
            (tag, _short(entry.anchor or entry.address)): (
                _stored_id(entry.id),
                None if tag else to_json(entry).decode(),
            )
            for entry in entries
            for tag in ("", *entry.dependency_tags)
        }
        outdated: dict[str, list[str]] = {}
        for entry in before:
            for tag in ("", *entry.dependency_tags):
                if (tag, address := _short(entry.anchor or entry.address)) not in rows:
                    outdated.setdefault(tag, []).append(address)
        table, c = self.own_table.table, self._c
        for tag, addresses in outdated.items():
            for some in _chunks(addresses):
                connection.execute(
                    delete(table).where(c.target == self._target, c.mark == tag, c.address.in_(some))
                )
        if rows:
            listed = [(self._target, *key, self._owner, *rows[key]) for key in sorted(rows)]
            to = Destination(table.schema, KEY_RECORD, _KEY, updates=True)
            self._server.put(connection, to, [*_SIZES, "entry"], listed)

    def sample(self, connection: Connection) -> list[Entry]:
        """Return a few of this job's entries, from both ends."""
        query = select(self._c.entry).where(*self._ours).limit(SAMPLE_SIZE // 2)
        ends = (
            connection.execute(query.order_by(order)).scalars() for order in (self._c.id, self._c.id.desc())
        )
        return list(map(_decode, {text for texts in ends for text in texts}))

    def has_any(self, connection: Connection) -> bool:
        return bool(connection.execute(select(self._c.mark).where(*self._anyones).limit(1)).first())

    def count(self, connection: Connection) -> int:
        return int(connection.execute(select(func.count()).where(*self._ours)).scalar_one())

    def ids(self, connection: Connection, tags: Sequence[str]) -> IdSet:
        """Return this job's ids that bear one of the dependency tags. Each bears the empty one."""
        ids, hashed, c = IdSet(), IdSet(), self._c
        for some in _chunks(tags):
            for texts in _streamed(connection, select(c.id).where(c.owner == self._owner, c.mark.in_(some))):
                hashed.add(text for text in texts if text.startswith(_HASHED))
                ids.add(msgspec.json.decode(f"[{','.join(t for t in texts if not t.startswith(_HASHED))}]"))
        for texts in hashed.chunks():
            ids.add(entry.id for entry in self._select(connection, "id", texts))
        return ids

    def anchors(self, connection: Connection) -> IdSet:
        """Return every job's anchors. A hash stands for one that is too long."""
        return IdSet(_streamed(connection, select(self._c.address).where(*self._anyones)))

    def _select(
        self,
        connection: Connection,
        by: Literal["id", "address"],
        texts: Sequence[str],
        *,
        locks: bool = False,
    ) -> list[Entry]:
        """Return this job's entries by their ids, or any job's by their addresses."""
        table = self._server.engine.dialect.identifier_preparer.format_table(self.own_table.table)
        whose, name = ("owner", self._owner) if by == "id" else ("target", self._target)
        found: list[Entry] = []
        for some in _chunks(texts):
            among, values = self._server.among(by, some)
            query = f"SELECT entry FROM {table} WHERE {whose} = %s AND mark = '' AND {among}"
            rows = connection.exec_driver_sql(query + " FOR UPDATE" * locks, (name, *values)).all()
            found += [_decode(text) for (text,) in rows]
        return found


def _stored_id(id: str) -> str:
    """Return an id as it is stored: as JSON, so that no server minds a NUL or ignores a trailing space."""
    return _short(to_json(id).decode())


def _short(text: str) -> str:
    data = text.encode()
    return text if len(data) <= _SIZES["id"] else _HASHED + xxh3_128_hexdigest(data)


def _chunks(texts: Sequence[str]) -> Iterator[Sequence[str]]:
    return (texts[at : at + KEYS_AT_ONCE] for at in range(0, len(texts), KEYS_AT_ONCE))


def _streamed(connection: Connection, query: Any) -> Iterator[Sequence[str]]:
    return (
        connection.execute(query.execution_options(stream_results=True)).scalars().partitions(STREAMED_ROWS)
    )
