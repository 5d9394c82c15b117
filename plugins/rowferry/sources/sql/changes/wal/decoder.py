"""Decodes pgoutput's messages into the changes of the wanted tables."""

import struct
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from rowferry.sources.sql.changes.log.types import LogGapError, RawEvent, RowChanges, Wanted
from rowferry.sources.sql.changes.wal.tables import Member
from rowferry.sources.sql.dialects.catalog import Catalog
from rowferry.sources.sql.dialects.columns import Family
from rowferry.sources.sql.dialects.table import Table
from rowferry.util.sql_names import fold

RELATION, INSERT, UPDATE, DELETE, TRUNCATE = b"RIUDT"
ROWS = (INSERT, UPDATE, DELETE)
MAX_ROWS_AT_ONCE = 1000

_NEW, _TEXT, _UNCHANGED = b"Ntu"
_IN_IDENTITY = 1
_INT32 = struct.Struct(">I")


def relation_of(body: bytes) -> int:
    """Return the id of the relation that a message describes or changes."""
    return int(_INT32.unpack_from(body)[0])


def truncated(body: bytes) -> tuple[int, ...]:
    return struct.unpack_from(f">{relation_of(body)}I", body, 5)


class _Layout(NamedTuple):
    """Where a relation's messages hold the wanted columns of one table."""

    table: Table
    places: list[int]
    converters: list[Callable[[bytes], Any]]
    has_old_values: bool


class WalDecoder:
    """It must see a relation's description before its rows, as a stream sends them."""

    def __init__(self, catalog: Catalog, wanted: Wanted, members: Iterable[Member]) -> None:
        self._catalog, self._wanted = catalog, wanted
        # Names may have changed since a transaction, so relations go by their ids.
        self._tables: dict[int, list[Table]] = {}
        for member in members:
            self._tables.setdefault(member.oid, []).append(member.table)
        self._descriptions: dict[int, bytes] = {}
        self._layouts: dict[int, list[_Layout]] = {}
        self._converters = {table: self._converters_of(table) for table in wanted}

    def wants(self, relations: Iterable[int]) -> bool:
        return not self._tables.keys().isdisjoint(relations)

    def changes(self, events: Iterable[RawEvent]) -> Iterator[RowChanges]:
        """Yield a transaction's changes. Like rows that follow each other come as one."""
        alike, batch = (0, 0), list[RowChanges]()
        for kind, body in events:
            if kind in ROWS:
                if not (layouts := self._layouts.get(relation := relation_of(body))):
                    continue
                if (kind, relation) != alike or len(batch[0].before or batch[0].after) >= MAX_ROWS_AT_ONCE:
                    yield from batch
                    alike, batch = (kind, relation), [RowChanges(each.table, [], []) for each in layouts]
                old, new = _images(kind, body)
                for layout, changed in zip(layouts, batch, strict=True):
                    _add_row(changed, layout, kind, old, new)
            elif kind == RELATION:
                self._describe(body)
            elif kind == TRUNCATE:
                for table in (table for each in truncated(body) for table in self._tables.get(each, ())):
                    raise LogGapError(f"{self._catalog.spelt(table)} was truncated")
        yield from batch

    def _converters_of(self, table: Table) -> list[Callable[[bytes], Any]]:
        """Every type is converted from its text later, but for bytes."""
        names = self._wanted[table].keys
        columns = self._catalog.columns(table, names) if names else ()
        return [_from_hex if column.family is Family.BINARY else bytes.decode for column in columns]

    def _describe(self, body: bytes) -> None:
        relation = relation_of(body)
        if relation in self._tables and self._descriptions.get(relation) != body:
            columns = _columns(body)
            self._layouts[relation] = [self._layout(table, columns) for table in self._tables[relation]]
            self._descriptions[relation] = body

    def _layout(self, table: Table, columns: Mapping[str, tuple[int, bool]]) -> _Layout:
        names = self._wanted[table].keys
        if missing := [name for name in names if name not in columns]:
            raise LogGapError(f"the WAL has rows of {table.name} without the column {missing[0]}")
        places = [columns[name][0] for name in names]
        return _Layout(table, places, self._converters[table], all(columns[name][1] for name in names))


def _columns(body: bytes) -> dict[str, tuple[int, bool]]:
    """Return a description's columns by folded name: each one's place, and if it is in the identity."""
    at = body.index(0, body.index(0, 4) + 1) + 2
    count, at, columns = int.from_bytes(body[at : at + 2]), at + 2, {}
    for place in range(count):
        end = body.index(0, at + 1)
        columns[fold(body[at + 1 : end].decode())] = place, bool(body[at] & _IN_IDENTITY)
        at = end + 9
    return columns


# A row's values as text. Ellipsis stands for a large value that an update has left as it was.
_Image = list[Any]


def _images(kind: int, body: bytes) -> tuple[_Image | None, _Image | None]:
    """Return a message's old and new row. An update has no old one unless that says something."""
    first, end = _image(body, 5)
    if body[4] == _NEW:
        return None, first
    return first, None if kind == DELETE else _image(body, end + 1)[0]


def _image(body: bytes, at: int) -> tuple[_Image, int]:
    values: _Image = []
    count, at = int.from_bytes(body[at : at + 2]), at + 2
    for _ in range(count):
        if (form := body[at]) == _TEXT:
            start = at + 5
            at = start + _INT32.unpack_from(body, at + 1)[0]
            values.append(body[start:at])
        else:
            values.append(... if form == _UNCHANGED else None)
            at += 1
    return values, at


def _add_row(changed: RowChanges, layout: _Layout, kind: int, old: _Image | None, new: _Image | None) -> None:
    if kind != INSERT:
        if not layout.has_old_values:
            raise LogGapError(
                f"{layout.table.name} was changed while its replica identity lacked a needed column"
            )
        changed.before.append(_picked(layout, old or new or [], None))
    if new is not None:
        changed.after.append(_picked(layout, new, old))


def _picked(layout: _Layout, image: _Image, old: _Image | None) -> tuple[Any, ...]:
    values = []
    for place, convert in zip(layout.places, layout.converters, strict=True):
        if (value := image[place]) is ...:
            value = old[place] if old else ...
        try:
            values.append(None if value is None else convert(value))
        except (TypeError, ValueError):
            raise LogGapError(f"the WAL lacks a value of {layout.table.name} that can be read") from None
    return tuple(values)


def _from_hex(text: bytes) -> bytes:
    return bytes.fromhex(text[2:].decode())
