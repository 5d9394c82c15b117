"""The HBase target: a row for each document, and a cell for each of its fields."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import date
from decimal import Decimal
from functools import lru_cache, partial
from typing import Any

import msgspec
from xxhash import xxh3_64_hexdigest

from rowferry.connectors.hbase import KEYS_AT_ONCE, Change, HBase, Row, TooLargeError
from rowferry.errors import PermanentError
from rowferry.job.hbase import HBaseTargetSpec
from rowferry.job.include import Include
from rowferry.job.model import Job
from rowferry.model.batch import Batch
from rowferry.model.connections import Connections
from rowferry.model.schema import ANY_NAME, Field, Kind, Record
from rowferry.model.stats import Rejection
from rowferry.model.table_identity import Written
from rowferry.targets.base import JobIdentity, Load, Writer, WriteResult
from rowferry.targets.hbase.entries import HBaseEntries
from rowferry.targets.hbase.store import FAMILY, HBaseStore, state_table_of
from rowferry.targets.hbase.written_names import record_names
from rowferry.targets.keyed.export import Export
from rowferry.targets.keyed.mirror import open_keyed
from rowferry.targets.keyed.side_record import ReleasingWriter, SideRecord
from rowferry.util.halving import halving
from rowferry.util.id_set import IdSet
from rowferry.util.json_text import to_finite_json, to_plain_json

MAX_ROW_KEY_BYTES = 32_767
REQUEST_BYTES = 2_000_000
_CACHED_NAMES = 10_000


def open_target(name: str, job: Job, connections: Connections, include: Include) -> Export:
    assert isinstance(job.target, HBaseTargetSpec)
    return open_keyed(name, job, HBaseSink(name, job.target, HBase(connections.get(job.target.conn_id))))


class HBaseSink:
    def __init__(self, job: str, spec: HBaseTargetSpec, hbase: HBase) -> None:
        self.name = spec.name
        self.store = HBaseStore(hbase, job, spec.name)
        self._job = job
        self._spec = spec
        self._hbase = hbase
        self._entries = HBaseEntries(hbase, spec.name, spec.family)

    def check(self, schema: Field | None) -> None:
        if self.name == state_table_of(self.name):
            raise PermanentError(f"The table '{self.name}' holds Rowferry's state. Name another.")
        self._hbase.table_names(at_once=True)
        if self._hbase.has_table(self.name):
            self._hbase.require_family(self.name, self._spec.family)

    def written(self) -> Written:
        label = f"the family '{self._spec.family}' of the table '{self.name}'"
        return Written("hbase", label, self._hbase.identities(self.name, self._spec.family))

    def layout(self, schema: Field) -> object:
        columns = {f"{self._spec.family}:{name}": field.kind for name, field in schema.fields.items()}
        return {"table": self.name, "columns": columns}

    def definition(self) -> object:
        return self._spec.shape("conn_id", "name", "deletes")

    def takes_columns(self, schema: Field) -> bool:
        return False

    def prepare(self) -> None:
        self._hbase.ensure_table(state_table_of(self.name), FAMILY)
        if not self._hbase.has_table(self.name):
            self.store.clear()  # any state is that of a table that was dropped
            self._hbase.ensure_table(self.name, self._spec.family)

    def writer(self, load: Load) -> Writer:
        return ReleasingWriter(
            FamilyRows(self._hbase, self._spec, self.store, lambda: load.schema), load, self._entries
        )

    def key_record(self, identity: Callable[[], JobIdentity]) -> SideRecord:
        return SideRecord(
            self._job,
            self._entries,
            FamilyRows(self._hbase, self._spec, self.store, lambda: identity().schema),
        )

    def close(self) -> None:
        self._hbase.close()


class FamilyRows:
    """The table's rows, as far as they lie in the job's column family."""

    def __init__(
        self, hbase: HBase, spec: HBaseTargetSpec, store: HBaseStore, schema: Callable[[], Field]
    ) -> None:
        self._store = store
        self._hbase = hbase
        self._table = spec.name
        self._family = spec.family.encode()
        self._schema = schema
        self._column = lru_cache(_CACHED_NAMES)(partial(_column, self._family))

    def write(self, load: Load, batch: Batch) -> tuple[WriteResult, Mapping[str, str]]:
        changes: dict[bytes, Mapping[bytes, bytes | None]] = {}
        rejects, columns = list(batch.rejects), self._columns()
        json_fields = {name for name, field in load.schema.fields.items() if field.kind is Kind.JSON}
        # NULL is no cell, so the cell that a field had before is deleted.
        no_cells, unlisted = dict.fromkeys(columns), self._unlisted_cells(batch)
        for id, document in zip(batch.ids, batch.documents, strict=True):
            try:
                key = _row_key(id)
                changes[key] = {**no_cells, **unlisted.get(key, {}), **self._cells(document, json_fields)}
            except (ValueError, TypeError, OverflowError, RecursionError) as error:
                rejects.append(Rejection(id, str(error)))
        for request in _requests(changes):
            rejects += self._send(request)
        result = WriteResult(written=len(batch.ids) + len(batch.rejects) - len(rejects))
        result.reject(rejects)
        return result, {key.decode(): _digest(columns, cells) for key, cells in changes.items()}

    def stored(self, ids: Sequence[str]) -> Mapping[str, str]:
        columns = self._columns()
        return {key.decode(): _digest(columns, cells) for key, cells in self._get(ids)}

    def present(self, ids: Sequence[str]) -> set[str]:
        return {key.decode() for key, _ in self._get(ids)}

    def unlisted(self, recorded: Callable[[], Iterator[list[str]]]) -> IdSet:
        return IdSet(recorded()) - IdSet(self.ids())

    def delete(self, ids: Sequence[str]) -> list[Rejection]:
        for request in _requests({id.encode(): {self._family: None} for id in ids}):
            self._hbase.change(self._table, request)
        return []

    def ids(self) -> Iterator[list[str]]:
        start, is_there = b"", self._hbase.has_table(self._table)
        while is_there and (
            keys := self._hbase.keys(self._table, self._family.decode(), start, b"", KEYS_AT_ONCE)
        ):
            yield [id for key in keys if (id := key.decode(errors="ignore")).encode() == key]
            start = keys[-1] + b"\0"

    def _unlisted_cells(self, batch: Batch) -> dict[bytes, dict[bytes, None]]:
        """Find the job's cells outside its schema: of dropped fields, and of those that come and go."""
        listed = self._schema().fields.keys() - {ANY_NAME}
        names = {name for name in listed.union(*batch.documents) if isinstance(name, str)}
        if not (unlisted := {self._column(name) for name in record_names(self._store, names) - listed}):
            return {}
        return {key: dict.fromkeys(unlisted & cells.keys()) for key, cells in self._get(batch.ids)}

    def _get(self, ids: Sequence[str]) -> list[Row]:
        keys = [key for id in ids if 0 < len(key := id.encode()) <= MAX_ROW_KEY_BYTES]
        is_there = keys and self._hbase.has_table(self._table)
        return self._hbase.rows(self._table, keys, [self._family]) if is_there else []

    def _columns(self) -> list[bytes]:
        return [self._column(name) for name in self._schema().fields if name != ANY_NAME]

    def _cells(self, document: Record, json_fields: set[str]) -> Mapping[bytes, bytes | None]:
        cells = {
            self._column(name): _as_bytes(value, name in json_fields) for name, value in document.items()
        }
        if all(value is None for value in cells.values()):
            raise ValueError("every field is NULL, and HBase holds no row without a cell; add a key column")
        return cells

    def _send(self, changes: Sequence[Change]) -> list[Rejection]:
        return [
            Rejection(some[0][0].decode(), f"{error}; see hbase.client.keyvalue.maxsize")
            for some, error in halving(changes, partial(self._hbase.change, self._table), TooLargeError)
            if error
        ]


def _column(family: bytes, name: str) -> bytes:
    return b"%b:%b" % (family, name.encode())


def _digest(columns: Sequence[bytes], cells: Mapping[bytes, bytes | None]) -> str:
    return xxh3_64_hexdigest(msgspec.msgpack.encode(list(map(cells.get, columns))))


def _row_key(id: str) -> bytes:
    if not 0 < len(key := id.encode()) <= MAX_ROW_KEY_BYTES:
        raise ValueError(f"HBase takes row keys of 1 to {MAX_ROW_KEY_BYTES:,} bytes; change `key` or row_key")
    return key


def _as_bytes(value: Any, is_json: bool) -> bytes | None:
    if value is None:
        return None
    if not is_json:
        match value:
            case str():
                return value.encode()
            case bytes():
                return value
            case Decimal():
                return format(value, "f").encode()
            case date():
                return to_plain_json(value).strip(b'"')
    return to_finite_json(value)


def _requests(changes: Mapping[bytes, Mapping[bytes, bytes | None]]) -> Iterator[list[Change]]:
    request: list[Change] = []
    size = 0
    for key, cells in changes.items():
        request.append((key, cells))
        # Each cell is stored with its row key and its name.
        size += len(key) * len(cells) + sum(map(len, cells)) + sum(map(len, filter(None, cells.values())))
        if size >= REQUEST_BYTES:
            yield request
            request, size = [], 0
    if request:
        yield request
