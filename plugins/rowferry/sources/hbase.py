"""The HBase source: ranges of row keys, each page a short scan of its own."""

import math
import re
import struct
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import pairwise
from string import Formatter
from typing import Any

from rowferry.connectors.hbase import HBase, Row
from rowferry.errors import PermanentError, suggest
from rowferry.job.hbase import HBaseSourceSpec
from rowferry.job.include import Include
from rowferry.job.model import Job
from rowferry.model.connections import Connections
from rowferry.model.keys import ANY_TEXT, INTEGER_TEXT, Key, KeyPart, RowKeys
from rowferry.model.modes import Mode
from rowferry.model.schema import Field, Kind, Record
from rowferry.model.scopes import Scope
from rowferry.model.source_identity import Origin, address_of, hashed
from rowferry.model.stats import Rejection
from rowferry.model.table_identity import Overlap, Written
from rowferry.sources.base import Page, ReadPlan, Split

NAMED_REGIONS = 8
SAMPLED_ROWS = 1000
# Up to this many row keys are counted, for splits of equal size. Beyond it, regions are the splits.
MAX_COUNTED_KEYS = 300_000

_CELL_TYPES: dict[str, tuple[Kind, Callable[[bytes], Any]]] = {
    "text": (Kind.TEXT, bytes.decode),
    "binary": (Kind.BINARY, bytes),
    "int32": (Kind.LONG, lambda cell: struct.unpack(">i", cell)[0]),
    "int64": (Kind.LONG, lambda cell: struct.unpack(">q", cell)[0]),
    "float64": (Kind.DOUBLE, lambda cell: struct.unpack(">d", cell)[0]),
}


def open_source(job: Job, connections: Connections, include: Include) -> "HBaseSource":
    assert isinstance(job.source, HBaseSourceSpec)
    connection = connections.get(job.source.conn_id)
    return HBaseSource(job.source, HBase(connection), address_of(connection))


class HBaseSource:
    modes = frozenset({Mode.REBUILD})

    def __init__(self, spec: HBaseSourceSpec, hbase: HBase, address: str) -> None:
        self._address = address
        self._spec = spec
        self._hbase = hbase
        self._start, self._stop = _limits(spec)
        self._key_fields = _parts_of(spec.row_key) if spec.row_key else []
        self.key = self._key_fields or [KeyPart("row_key")]
        self._row_keys = RowKeys(self.key, spec.row_key or "{row_key}")

    @cached_property
    def schema(self) -> Field:
        types: dict[str, str] = dict(self._spec.columns or {})
        if not types:
            sample = self._scan(self._start, self._stop, SAMPLED_ROWS)
            types = dict.fromkeys(sorted({_qualifier(name) for _, cells in sample for name in cells}), "text")
        fields = {
            part.name: Field(Kind.LONG if _is_number(part) else Kind.KEYWORD, is_key=len(self.key) == 1)
            for part in self._key_fields
        }
        fields |= {name: Field(_CELL_TYPES[type][0]) for name, type in types.items() if name not in fields}
        return Field(Kind.OBJECT, fields, open=not self._spec.columns)

    def check(self) -> None:
        names, name = self._hbase.table_names(at_once=True), self._spec.name
        if not self._hbase.has_table(name):
            raise PermanentError(f"HBase has no table '{name}'. {suggest(name, names)}")
        self._hbase.require_family(name, self._family)

    def overlaps(self, written: Written) -> list[Overlap]:
        own = self._hbase.identities(self._spec.name, self._family) if written.system == "hbase" else set()
        return [] if own.isdisjoint(written.identities) else [Overlap("source")]

    def origins(self) -> dict[str, Origin]:
        """Identify the source by its address, and by its regions in case the gateway changes."""
        regions = sorted(hashed(each.server) for each in self._hbase.identities(self._spec.name, ""))
        return {self._spec.conn_id: Origin(address=self._address, peers=regions[:NAMED_REGIONS])}

    def definition(self) -> Any:
        return self._spec.shape("conn_id")

    def read_plan(self, scope: Scope, split_count: Callable[[int], int]) -> ReadPlan:
        table = self._spec.name
        boundaries = self._hbase.keys(table, self._family, self._start, self._stop, MAX_COUNTED_KEYS)
        if not boundaries:
            return ReadPlan([], None, self.schema)
        is_counted, rows = len(boundaries) < MAX_COUNTED_KEYS, len(boundaries)
        if not is_counted:
            starts = self._hbase.region_starts(table)
            boundaries = [
                self._start,
                *(k for k in starts if k > self._start and (k < self._stop or not self._stop)),
            ]
            rows *= len(boundaries)
        share = math.ceil(len(boundaries) / split_count(rows))
        splits = [
            Split(
                f"[{_as_text(lower)[:100] or 'start'}, {_as_text(upper)[:100] or 'end'})",
                min(share, rows - number * share) if is_counted else 0,
                [lower.hex(), upper.hex()],
            )
            for number, (lower, upper) in enumerate(
                pairwise([self._start, *boundaries[share::share], self._stop])
            )
        ]
        return ReadPlan(splits, None, self.schema)

    def pages(self, scope: Scope, split: Split, cursor: Any, page_size: int) -> Iterator[Page]:
        start, stop = bytes.fromhex(cursor or split.bounds[0]), bytes.fromhex(split.bounds[1])
        # HBase takes a scan that stops where it starts for a request of that very row.
        while start != stop or not stop:
            if not (rows := self._scan(start, stop, page_size)):
                return
            start = rows[-1][0] + b"\0"
            yield self._page(rows, start.hex())

    def close(self) -> None:
        self._hbase.close()

    @cached_property
    def _family(self) -> str:
        families = [self._spec.family] if self._spec.family else self._hbase.families(self._spec.name)
        if len(families) > 1:
            raise PermanentError(
                f"'{self._spec.name}' has several column families. Set `family` to one of: "
                f"{', '.join(families)}."
            )
        return families[0]

    def _scan(self, start: bytes, stop: bytes, limit: int) -> list[Row]:
        columns = [f"{self._family}:{name}" for name in self._spec.columns or ()] or [self._family]
        return self._hbase.scan(self._spec.name, [name.encode() for name in columns], start, stop, limit)

    def _page(self, rows: Sequence[Row], cursor: str) -> Page:
        keys: list[Key] = []
        page = Page([], keys, cursor)
        for row in rows:
            id = _as_text(row[0])
            try:
                if (key := self._row_keys.decode(id)) is None:
                    raise ValueError(f"the row key does not fit {self._spec.row_key!r}")
                page.records.append(self._record(key, row))
                keys.append(key)
            except ValueError as error:
                page.rejects.append(Rejection(id, str(error)))
        return page

    def _record(self, key: Key, row: Row) -> Record:
        record: Record = dict.fromkeys(self.schema.fields)
        types = self._spec.columns or {}
        for column, cell in row[1].items():
            name = _qualifier(column)
            cell_type = types.get(name, "text")
            try:
                record[name] = _CELL_TYPES[cell_type][1](cell)
            except (UnicodeDecodeError, struct.error):
                raise ValueError(
                    f"the cell '{name}' is not {cell_type} but {cell[:20]!r}; give its type under `columns`"
                ) from None
        for part, text in zip(self._key_fields, key, strict=False):
            record[part.name] = int(text) if _is_number(part) else text
        return record


def _is_number(part: KeyPart) -> bool:
    return part.pattern == INTEGER_TEXT


def _parts_of(template: str) -> list[KeyPart]:
    try:
        pieces = [piece for piece in Formatter().parse(template) if piece[1] is not None]
    except ValueError as error:
        raise PermanentError(f"row_key {template!r} is malformed ({error}). Write '{{a}}-{{b}}'.") from None
    loose = None
    for literal, name, spec, _ in pieces:
        loose = None if literal else loose
        if not name or (loose and not spec):
            raise PermanentError(
                f"row_key {template!r} can't be taken apart. Name each part, and give all but one of those "
                f"that touch a width, like {{{name or 'day'}:10s}}."
            )
        loose = loose if spec else name
    if not pieces:
        raise PermanentError(f"row_key {template!r} names no field. Write '{{a}}-{{b}}'.")
    return [
        KeyPart(name or "", INTEGER_TEXT if (spec or "").endswith("d") else ANY_TEXT)
        for _, name, spec, _ in pieces
    ]


def _limits(spec: HBaseSourceSpec) -> tuple[bytes, bytes]:
    """Return the range that lies within all of start, stop and prefix. An empty end is open."""
    prefix = _as_bytes(spec.prefix)
    stem = prefix.rstrip(b"\xff")
    past_prefix = stem[:-1] + bytes([stem[-1] + 1]) if stem else b""
    start = max(_as_bytes(spec.start), prefix)
    stop = min(filter(None, (_as_bytes(spec.stop), past_prefix)), default=b"")
    if stop and start >= stop:
        raise PermanentError(
            "start, stop and prefix leave no row key between them. Each is compared with the whole row key, "
            "byte by byte, and stop is exclusive."
        )
    return start, stop


@lru_cache(10_000)
def _qualifier(column: bytes) -> str:
    return _as_text(column.partition(b":")[2])


def _as_text(raw: bytes) -> str:
    """Decode a row key, with invalid UTF-8 escaped as in the HBase shell. No two keys give the same text."""
    return raw.replace(b"\\x", b"\\x5cx").decode(errors="backslashreplace")


def _as_bytes(text: str | None) -> bytes:
    return re.sub(rb"\\x([0-9A-Fa-f]{2})", lambda found: bytes([int(found[1], 16)]), (text or "").encode())
