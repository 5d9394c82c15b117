"""The key record for one column family of an HBase table, stored as rows of `rowferry_state`."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import msgspec
from xxhash import xxh3_128_hexdigest

from rowferry.connectors.hbase import HBase
from rowferry.targets.hbase.store import FAMILY, state_table_of
from rowferry.targets.keyed.sink import SAMPLE_SIZE, Entry
from rowferry.util.json_text import to_json

_ENTRY, _ID = f"{FAMILY}:entry".encode(), f"{FAMILY}:id".encode()
# Longer ids are hashed, since a row key has a limit.
_MAX_ID_BYTES = 1000
_ROWS_AT_ONCE = 5000
# A counter may drift after a lost answer, and the guard must know exactly whether a target would be empty.
_FEW_ENTRIES = 1000
_decode = msgspec.json.Decoder(Entry).decode


class HBaseEntries:
    def __init__(self, hbase: HBase, table: str, family: str) -> None:
        self._hbase = hbase
        self._table = state_table_of(table)
        # The row that holds each job's count. No job's name starts with a slash, so it clashes with none.
        self._head = f"{table}//{family}".encode()
        # A run that only reads must not correct the counter.
        self._has_written = False

    def prepare(self) -> None:
        self._hbase.change(self._table, [(self._head, {_ID: b""})])

    def exists(self) -> bool:
        return self._hbase.has_table(self._table) and bool(self._hbase.row(self._table, self._head))

    def get(self, ids: Sequence[str]) -> dict[str, Entry]:
        keys = [self._key("keys", id) for id in ids]
        rows = (
            self._hbase.rows(self._table, keys, [_ENTRY])
            if keys and self._hbase.has_table(self._table)
            else ()
        )
        return {entry.id: entry for entry in (_decode(cells[_ENTRY]) for _, cells in rows)}

    def put(self, entries: Mapping[str, Entry | None], before: Mapping[str, Entry]) -> None:
        changes: dict[bytes, Mapping[bytes, bytes | None]] = {}
        counts, self._has_written = Counter[str](), True
        for id, entry in entries.items():
            old, new = (self._tag_keys(each) for each in (before.get(id), entry))
            changes |= {key: {_ID: None} for key in old - new} | {
                key: {_ID: id.encode()} for key in new - old
            }
            changes[self._key("keys", id)] = {_ENTRY: to_json(entry) if entry else None}
            counts.update([entry.job] if entry else [])
            counts.subtract([before[id].job] if id in before else [])
        if changes:
            self._hbase.change(self._table, list(changes.items()))
        for job, more in counts.items():
            if more:
                self._hbase.add(self._table, self._head, _counter(job), more)

    def count(self, job: str) -> int:
        if not self._hbase.has_table(self._table):
            return 0
        counted = self._counted(job)
        return counted if counted > _FEW_ENTRIES else sum(map(len, self.ids(job)))

    def sample(self, job: str) -> list[Entry]:
        first = self._scan(self._key("keys", ""), _ENTRY, 10 * SAMPLE_SIZE) if self.exists() else iter(())
        return [entry for entry in map(_decode, next(first, [])) if entry.job == job][:SAMPLE_SIZE]

    def ids(self, job: str | None) -> Iterator[list[str]]:
        """List ids.

        A full listing also corrects the job's counter, unless another run has changed it since.
        """
        if not self._hbase.has_table(self._table):
            return
        before, listed = self._counted(job or ""), 0
        for values in self._scan(self._key("keys", ""), _ENTRY):
            ids = [entry.id for entry in map(_decode, values) if job in (None, entry.job)]
            listed += len(ids)
            yield ids
        if job and self._has_written and before != listed and before == self._counted(job):
            self._hbase.add(self._table, self._head, _counter(job), listed - before)

    def tagged_ids(self, job: str, tags: Sequence[str]) -> Iterator[list[str]]:
        for tag in tags:
            for values in self._scan(self._key(f"marks/{job}/{tag}", ""), _ID):
                yield [id.decode() for id in values]

    def _counted(self, job: str) -> int:
        return int.from_bytes(self._hbase.row(self._table, self._head).get(_counter(job), b""), signed=True)

    def _scan(self, prefix: bytes, column: bytes, size: int = _ROWS_AT_ONCE) -> Iterator[list[bytes]]:
        # "0" follows the slash that ends a prefix.
        start, stop = prefix, prefix[:-1] + b"0"
        while rows := self._hbase.scan(self._table, [column], start, stop, size, at_once=size):
            yield [cells[column] for _, cells in rows]
            start = rows[-1][0] + b"\0"

    def _tag_keys(self, entry: Entry | None) -> set[bytes]:
        return (
            {self._key(f"marks/{entry.job}/{tag}", entry.id) for tag in entry.dependency_tags}
            if entry
            else set()
        )

    def _key(self, part: str, id: str) -> bytes:
        name = id.encode()
        short = (
            name if len(name) <= _MAX_ID_BYTES else name[:_MAX_ID_BYTES] + xxh3_128_hexdigest(name).encode()
        )
        return b"%b/%b/%b" % (self._head, part.encode(), short)


def _counter(job: str) -> bytes:
    return f"{FAMILY}:count/{job}".encode()
