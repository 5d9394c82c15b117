"""The HBase target: a row for each document, and a cell for each of its fields."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from decimal import Decimal
from typing import Any

from rowferry.batch import Batch
from rowferry.clients.hbase import Change, HBase, TooLargeError
from rowferry.connections import Connections
from rowferry.errors import PermanentError
from rowferry.identities import Written
from rowferry.job.hbase import HBaseTargetSpec
from rowferry.job.include import Include
from rowferry.job.model import Job
from rowferry.json_text import to_json
from rowferry.schema import ANY_NAME, Field, Kind, Record
from rowferry.tally import Rejection, Tally
from rowferry.targets.base import Load, Writer
from rowferry.targets.in_place import DRAFT, LIVE, POSITION, STATE_STORE, InPlaceTarget

STATE_FAMILY = "s"
LONGEST_ROW_KEY = 32_767
REQUEST_BYTES = 2_000_000


def open_target(name: str, job: Job, connections: Connections, include: Include) -> "HBaseTarget":
    assert isinstance(job.target, HBaseTargetSpec)
    return HBaseTarget(name, job.target, HBase(connections.get(job.target.conn_id)))


class HBaseTarget(InPlaceTarget):
    def __init__(self, owner: str, spec: HBaseTargetSpec, hbase: HBase) -> None:
        super().__init__(spec.name)
        self._spec = spec
        self._hbase = hbase
        # In the same namespace, since rights are granted by namespace.
        namespace, colon, _ = spec.name.rpartition(":")
        self._state_table = f"{namespace}{colon}{STATE_STORE}"
        self._state_row = f"{spec.name}/{owner}".encode()

    def check(self, schema: Field | None) -> None:
        if self._name == self._state_table:
            raise PermanentError(f"The table '{self._name}' holds Rowferry's state. Name another.")
        self._hbase.table_names(at_once=True)
        if self._hbase.has_table(self._name):
            self._hbase.require_family(self._name, self._spec.family)

    def written(self) -> Written:
        label = f"the family '{self._spec.family}' of the table '{self._name}'"
        return Written("hbase", label, self._hbase.identities(self._name, self._spec.family))

    def layout(self, schema: Field) -> object:
        columns = {f"{self._spec.family}:{name}": field.kind for name, field in schema.fields.items()}
        return {"table": self._name, "columns": columns}

    def definition(self) -> object:
        return self._spec.shape("conn_id", "name")

    def writer(self, load: Load) -> Writer:
        return HBaseWriter(self._hbase, self._spec, load.schema)

    def close(self) -> None:
        self._hbase.close()

    def _prepare(self) -> None:
        self._hbase.ensure_table(self._state_table, STATE_FAMILY)
        if not self._hbase.has_table(self._name):
            self._store(dict.fromkeys((LIVE, DRAFT, POSITION)))  # they speak of a table that was dropped
            self._hbase.ensure_table(self._name, self._spec.family)

    def _stored(self) -> Mapping[str, bytes]:
        if not (self._hbase.has_table(self._name) and self._hbase.has_table(self._state_table)):
            return {}
        cells = self._hbase.row(self._state_table, self._state_row)
        return {column.decode().partition(":")[2]: value for column, value in cells.items()}

    def _store(self, slots: Mapping[str, bytes | None]) -> None:
        cells = {f"{STATE_FAMILY}:{slot}".encode(): value for slot, value in slots.items()}
        self._hbase.change(self._state_table, [(self._state_row, cells)])


class HBaseWriter:
    concurrency = 1
    resumes = True

    def __init__(self, hbase: HBase, spec: HBaseTargetSpec, schema: Field) -> None:
        self._hbase = hbase
        self._table = spec.name
        self._family = spec.family.encode()
        self._json_fields = {name for name, field in schema.fields.items() if field.kind is Kind.JSON}
        # NULL is no cell, so the cell that a field had before is deleted.
        self._no_cells = {self._column(name): None for name in schema.fields if name != ANY_NAME}

    def write(self, batch: Batch) -> Tally:
        changes: dict[bytes, Mapping[bytes, bytes | None]] = {}
        rejects = list(batch.rejects)
        for id, document in zip(batch.ids, batch.documents, strict=True):
            try:
                changes[_row_key(id)] = self._cells(document)
            except (ValueError, TypeError, OverflowError, RecursionError) as error:
                rejects.append(Rejection(id, str(error)))
        gone = [key for id in batch.absent if 0 < len(key := id.encode()) <= LONGEST_ROW_KEY]
        changes |= {key: {self._family: None} for key in gone}
        for request in _requests(changes):
            rejects += self._send_or_halve(request)
        tally = Tally(written=len(batch.ids) + len(batch.rejects) - len(rejects), deleted=len(gone))
        tally.reject(rejects)
        return tally

    def finish(self) -> None:
        pass

    def _column(self, name: str) -> bytes:
        return b"%b:%b" % (self._family, name.encode())

    def _cells(self, document: Record) -> Mapping[bytes, bytes | None]:
        cells = {
            self._column(name): _as_bytes(value, is_json=name in self._json_fields)
            for name, value in document.items()
        }
        if all(value is None for value in cells.values()):
            raise ValueError("every field is NULL, and HBase holds no row without a cell; add a key column")
        return {**self._no_cells, **cells}

    def _send_or_halve(self, changes: Sequence[Change]) -> list[Rejection]:
        try:
            self._hbase.change(self._table, changes)
        except TooLargeError as error:
            if len(changes) == 1:
                return [Rejection(changes[0][0].decode(), f"{error}; see hbase.client.keyvalue.maxsize")]
            half = len(changes) // 2
            return self._send_or_halve(changes[:half]) + self._send_or_halve(changes[half:])
        return []


def _row_key(id: str) -> bytes:
    if not 0 < len(key := id.encode()) <= LONGEST_ROW_KEY:
        raise ValueError(f"HBase takes row keys of 1 to {LONGEST_ROW_KEY:,} bytes; change `key` or row_key")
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
                return to_json(value).strip(b'"')
    return to_json(value)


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
