"""Builds records from fetched rows, and attaches their children with one query for each child.

Parents that have the same child rows, or none, hold the very same list or object. Whoever changes a record
below its top level must copy that part first.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import repeat
from operator import itemgetter
from typing import Any, NamedTuple

from rowferry.errors import TransientError, without_retries
from rowferry.model.columns import Columns, rows_to_records, to_records
from rowferry.model.schema import Kind, Record
from rowferry.sources.sql.dialects.base import Row
from rowferry.sources.sql.dialects.columns import Family, among
from rowferry.sources.sql.reading.bad_rows import BadRowError, column_named, read_rows
from rowferry.sources.sql.reading.join_ranges import JoinValues, read_range
from rowferry.sources.sql.reading.lost_characters import lost_characters
from rowferry.sources.sql.reading.page_rows import PageRows, by_column
from rowferry.sources.sql.reading.page_weight import SharedBytes
from rowferry.sources.sql.relations.relation import Child, Link, Relation
from rowferry.sources.sql.statements.fragments import Sql, sql

_CONTAINERS = frozenset({dict, list})


class InvalidValue(str):
    """Takes the place of a child's value that can't be delivered, and holds the reason."""


class _Parents(NamedTuple):
    """What joins some parents to a child. With several join columns, each value is a tuple."""

    # What to ask the server for.
    wanted: JoinValues
    # For each parent, what its rows are matched by.
    matches: list[Any]
    share_rows: bool


class RecordBuilder:
    """Builds the records of one page."""

    def __init__(self, shared: SharedBytes, fetched: PageRows) -> None:
        self.zero_dates = 0
        self.children: dict[str, bool] = {}
        self._shared = shared
        self._fetched = fetched
        self._has_invalid = False

    def invalid(self, records: Sequence[Record]) -> dict[int, str]:
        """Return the reason for each record that can't be a document, by the record's index."""
        reasons = map(_first_invalid, records if self._has_invalid else ())
        return {at: str(reason) for at, reason in enumerate(reasons) if reason}

    def build(self, relation: Relation, rows: Sequence[Row]) -> list[Record]:
        names = [column.name for column in relation.shown]
        if not (relation.children or any(column.decode for column in relation.shown)):
            return rows_to_records(names, rows)
        return to_records([*names, *relation.children], self._fields(relation, rows))

    def _fields(self, relation: Relation, rows: Sequence[Row]) -> list[list[Any]]:
        """Return the values of each field: the shown columns, and then the children."""
        fields = [
            self._decoded(relation, at, rows) if column.decode else list(map(itemgetter(at), rows))
            for at, column in enumerate(relation.shown)
        ]
        # Most siblings join alike.
        known: dict[object, _Parents] = {}
        for child in relation.children.values():
            join = tuple(map(_parents_side, child.links))
            parents = known[join] = known.get(join) or _parents(child, rows)
            fields.append((self._remote_values if child.is_remote else self._values)(child, parents))
        return fields

    def columns(self, relation: Relation, rows: Sequence[Row]) -> Columns | None:
        """Return the rows as columns, in place of `build`, or None if they need records."""
        shown, schema = relation.shown, relation.record_field()
        if relation.children or not rows or not 0 < len(shown) == len(schema.fields):
            return None
        if len(rows[0]) == len(shown) and not any(column.decode for column in shown):
            return Columns(schema, rows=rows)
        values = [
            self._decoded(relation, at, rows) if column.decode else raw
            for at, (column, raw) in enumerate(zip(shown, zip(*rows, strict=True), strict=False))
        ]
        return Columns(schema, by_field=values)

    def _decoded(self, relation: Relation, at: int, rows: Sequence[Row]) -> list[Any]:
        column = relation.shown[at]
        decode, raws = column.decode, [row[at] for row in rows]
        assert decode
        try:
            values = [None if raw is None else decode(raw) for raw in raws]
        except (MemoryError, TransientError):
            raise
        except Exception as error:
            said = f"the value can't be decoded ({error}). Mend it, or select it as text."
            raise BadRowError(relation, said, column_named(column.name)) from None
        if column.field.kind in (Kind.DATE, Kind.DATETIME):
            self.zero_dates += values.count(None) - raws.count(None)
        return values

    def _remote_values(self, child: Child, parents: _Parents) -> list[Any]:
        """Read a remote child and its children in one snapshot of their server."""
        read = partial(self._values, child, parents)
        # The whole page is tried again, so that the parent's snapshot does not wait for this server.
        with without_retries():
            return child.db.in_snapshot(read) if child.children and parents.wanted.each else read()

    def _values(self, child: Child, parents: _Parents) -> list[Any]:
        """Fetch the child's rows, and return its field's value for each parent."""
        with child.blamed():
            rows: Sequence[Row] = ()
            if parents.wanted.each:
                rows = _rows_for(child, parents.wanted)
                self.children[child.spec_path] = bool(rows)
                self._fetched.add(child, rows, parents.wanted.each)
            match_of = itemgetter(*(link.match for link in child.links))
            if child.by_position is not None:
                rows = [row for row in rows if row[child.by_position] is not None]
            takes_one = child.spec.one or (child.by and not child.spec.many)
            rows, repeated = _first_rows(child, rows) if takes_one else (rows, {})
        items, lost = self._items(child, rows), lost_characters(child, rows)
        for at, reason in lost.items():
            items[at] = InvalidValue(reason)
        groups = _group(child, list(map(match_of, rows)), rows, items)
        groups |= {
            match_of(row): InvalidValue(f"{child.spec_path}: {reason}") for reason, row in repeated.items()
        }
        self._has_invalid |= bool(repeated or lost)

        missing: Any = child.spec.default if child.spec.one or child.by else []
        if parents.share_rows:
            self._shared.add(groups, parents.matches)
        return list(map(groups.get, parents.matches, repeat(missing)))

    def _items(self, child: Child, rows: Sequence[Row]) -> list[Any]:
        """Return what each row gives its parent: a record, or a single value."""
        if not child.value:
            return self.build(child, rows)
        names = [*(column.name for column in child.shown), *child.children]
        return self._fields(child, rows)[names.index(child.value)]


def child_query(child: Child, parents_values: Sequence[Sequence[Any]]) -> Sql:
    """Return the query for the child's rows that belong to these parents."""
    return sql(child.select(_belonging_to(child, parents_values)), _in_order(child))


def _belonging_to(child: Child, parents_values: Sequence[Sequence[Any]]) -> Sql:
    return among([link.column for link in child.links], parents_values)


def _in_order(child: Child) -> str:
    return f" ORDER BY {child.order}\n"


def _rows_for(child: Child, wanted: JoinValues) -> Sequence[Row]:
    """Fetch the child's rows, in several queries if the server limits bound values.

    A page's children are the parents of its grandchildren, so page_size does not bound their number.
    """

    def read(share: Sequence[Sequence[Any]]) -> Sequence[Row]:
        return read_rows(child, [_belonging_to(child, share)], _in_order(child))

    if len(child.links) > 1:
        parents_values = list(wanted.each)
    elif (rows := read_range(child, wanted, _in_order(child))) is not None:
        return rows
    else:
        parents_values = list(zip(wanted.each))
    if not (most := child.links[0].column.syntax.max_values):
        return read(parents_values)
    size = most // len(child.links)
    return [row for at in range(0, len(parents_values), size) for row in read(parents_values[at : at + size])]


def _parents_side(link: Link) -> object:
    """Return a value that is equal for links whose parents ask for, and are matched by, the same values."""
    return (
        id(link.remote)
        if link.remote
        else (link.parent_value, link.parent_match, link.column.family, link.column.parse)
    )


def _parents(child: Child, rows: Sequence[Row]) -> _Parents:
    wanted = [_wanted_values(link, rows) for link in child.links]
    matches = [
        own if link.parent_match is None else by_column(rows, [link.parent_match])[0]
        for link, own in zip(child.links, wanted, strict=True)
    ]
    if len(child.links) == 1:
        values, each_match = JoinValues(wanted[0]), matches[0]
    else:
        values = JoinValues([each for each in zip(*wanted, strict=True) if None not in each])
        each_match = list(zip(*matches, strict=True))
    return _Parents(values, each_match, len(set(each_match)) < len(each_match))


def _wanted_values(link: Link, parents: Sequence[Row]) -> list[Any]:
    """Return each parent's join value in the type of the child's column, or None if it can't match."""
    values = list(map(itemgetter(link.parent_value), parents))
    if link.column.family is link.parent_column.family is Family.INTEGER:
        return values
    if link.remote:
        return list(map(link.remote.to_child, values))
    if link.parent_match is not None:
        # A value that the child's column can't hold has no form to match by.
        values = [None if row[link.parent_match] is None else row[link.parent_value] for row in parents]
    return link.column.coerce_all(values)


def _first_rows(child: Child, rows: Sequence[Row]) -> tuple[Sequence[Row], dict[str, Row]]:
    """Keep one row for each parent, or parent and name. Also return unexpected second rows, by reason."""
    positions = [link.match for link in child.links]
    if child.by_position is not None:
        positions.append(child.by_position)
    slot_of = itemgetter(*positions)
    if len(set(map(slot_of, rows))) == len(rows):
        return rows, {}
    first: dict[Any, Row] = {}
    repeated: dict[str, Row] = {}
    for row in rows:
        if first.setdefault(slot_of(row), row) is not row and not child.spec.order_by:
            pairs = [(link.column, row[link.value]) for link in child.links]
            pairs += [(child.by, row[positions[-1]])] if child.by else []
            which = " and ".join(f"{column.name} = {column.to_text(value)!r}" for column, value in pairs)
            for_a_list = "set `many: true`" if child.by else "remove `one`"
            cure = f"Add `order_by` to take the first, or {for_a_list} to get a list"
            repeated[f"more than one row has {which}. {cure}, or delete a row."] = row
    return list(first.values()), repeated


def _first_invalid(value: Any) -> InvalidValue | None:
    if type(value) not in _CONTAINERS:
        return value if type(value) is InvalidValue else None
    return next(filter(None, map(_first_invalid, value.values() if type(value) is dict else value)), None)


def _group(child: Child, matches: list[Any], rows: Sequence[Row], values: list[Any]) -> dict[Any, Any]:
    """Group the values by parent: as a list, a single value, or an object with `by` names."""
    if child.by and child.by_position is not None:
        names = child.by.to_texts(list(map(itemgetter(child.by_position), rows)))
        objects: dict[Any, Record] = defaultdict(dict)
        if child.spec.many:
            for match, name, value in zip(matches, names, values, strict=True):
                objects[match].setdefault(name, []).append(value)
        else:
            for match, name, value in zip(matches, names, values, strict=True):
                objects[match][name] = value
        return objects
    if child.spec.one:
        return dict(zip(matches, values, strict=True))
    lists: dict[Any, list[Any]] = defaultdict(list)
    for match, value in zip(matches, values, strict=True):
        lists[match].append(value)
    return lists
