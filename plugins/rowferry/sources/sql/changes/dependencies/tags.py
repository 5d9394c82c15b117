"""Dependency tags: hashes, stored in a document, of the rows whose deletion would change it by a cascade.

The log shows only the row that set the cascade off, and by then the rows that linked it to documents are
gone. Searching the target for that row's tag finds those documents.
"""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from xxhash import xxh3_64_hexdigest

from rowferry.model.keys import Key
from rowferry.sources.sql.changes.dependencies.cascades import upstream
from rowferry.sources.sql.changes.dependencies.key_paths import JoinStep, KeyPath, TagRule, ToTagged
from rowferry.sources.sql.dialects.base import Row
from rowferry.sources.sql.dialects.columns import Column, among
from rowferry.sources.sql.dialects.mysql.catalog import Catalog, ForeignKey
from rowferry.sources.sql.dialects.mysql.surrogates import has_stand_ins
from rowferry.sources.sql.dialects.mysql.table import Table
from rowferry.sources.sql.reading.bad_rows import BadRowError
from rowferry.sources.sql.relations.root import Root
from rowferry.sources.sql.statements.fragments import Sql, joined, sql, where
from rowferry.util.json_text import to_json

# InnoDB refuses a change that would cascade further.
MAX_CASCADE_DEPTH = 15

Columns = Sequence[Column]


class _Values(NamedTuple):
    """Some columns' values in one row, and the page's documents that depend on that row."""

    documents: set[int]
    values: Row
    # Equal in Python exactly where the values are equal in MySQL.
    forms: Row


_Level = list[tuple[ForeignKey, list[_Values]]]


class Tagger:
    """Computes dependency tags: for a page of documents, and for changed rows from the log."""

    def __init__(self, root: Root, catalog: Catalog, tag_rules: Sequence[TagRule]) -> None:
        self._root = root
        self._db = root.db
        self._catalog = catalog
        # The children of one child have a rule each, and those are mostly alike.
        self._tag_rules = list({_shape_of(rule): rule for rule in tag_rules}.values())

    def of_page(self, keys: Sequence[Key]) -> list[list[str]]:
        """Return each key's tags. Call it in the page's snapshot, so that they match the documents."""
        tagged: dict[str, set[int]] = {}
        columns, level = self._catalog.columns, []
        for watch, key in self._tag_rules:
            referring, origin = columns(key.table, key.columns), self._catalog.origin(watch.table).sql
            held = self._values_along(
                keys, origin, columns(watch.table, watch.columns), watch.path, referring, referring
            )
            level.append((key, held))
        for depth in range(1, MAX_CASCADE_DEPTH + 1):
            level = self._tag(tagged, level, goes_on=depth < MAX_CASCADE_DEPTH)
        tags: list[list[str]] = [[] for _ in keys]
        for tag in sorted(tagged):
            for at in tagged[tag]:
                tags[at].append(tag)
        return tags

    def of_rows(self, path: ToTagged, rows: Collection[Row]) -> list[str]:
        """Return the tags of rows from the log."""
        columns = self._catalog.columns(path.table, path.columns)
        forms = [self._db.match_form(f"v{at}", column) for at, column in enumerate(columns)]
        if any(forms):
            one = "SELECT " + ", ".join(f"{column.placeholder} AS v{at}" for at, column in enumerate(columns))
            listed = ", ".join(form or f"v{at}" for at, form in enumerate(forms))
            values = joined(" UNION ALL ", [Sql(one, row) for row in rows])
            rows = self._db.rows(sql(f"SELECT {listed} FROM (", values, ") t"), planning=True)
        return [_tag_of(path.table, path.columns, columns, row) for row in rows]

    def _tag(self, tagged: dict[str, set[int]], level: _Level, *, goes_on: bool) -> _Level:
        """Tag the rows that the keys refer to, and return the keys by which those refer to others."""
        columns, above = self._catalog.columns, dict[ForeignKey, list[_Values]]()
        for key, held in level:
            referenced, fresh = columns(key.parent, key.referenced), []
            for each in held:
                known = tagged.setdefault(_tag_of(key.parent, key.referenced, referenced, each.forms), set())
                if more := each.documents - known:
                    known |= more
                    fresh.append(each._replace(documents=more))
            for up in upstream(self._catalog, key) if fresh and goes_on else ():
                referring, origin = columns(up.table, up.columns), self._catalog.origin(key.parent).sql
                above.setdefault(up, []).extend(self._joined(fresh, origin, referenced, referring, referring))
        return list(above.items())

    def _values_along(
        self, keys: Sequence[Key], origin: str, by: Columns, path: KeyPath, wanted: Columns, like: Columns
    ) -> list[_Values]:
        """Walk a key path backwards, to the `wanted` values of the rows whose `by` columns lead to the keys.

        The values are compared as the `like` columns are.
        """
        if isinstance(path, JoinStep):
            above = self._values_along(keys, path.origin, path.select, path.next, path.match, by)
            return self._joined(above, origin, by, wanted, like)
        numbers = {key: {at} for at, key in enumerate(keys)}
        values = [tuple(self._root.key.values(key)) for key in keys]
        rows = self._select(origin, by, values, [column.select for column in by], wanted, like)
        return [
            _Values(numbers[key], *rest)
            for own, *rest in rows
            for key in self._root.keys_from([own])
            if key in numbers
        ]

    def _joined(
        self, above: list[_Values], origin: str, by: Columns, wanted: Columns, like: Columns
    ) -> list[_Values]:
        """Return the `wanted` values of the rows whose `by` columns equal the values `above`."""
        documents: dict[Row, set[int]] = {}
        for each in above:
            documents.setdefault(each.forms, set()).update(each.documents)
        rows = self._select(origin, by, {each.values for each in above}, self._forms(by, by), wanted, like)
        return [_Values(documents[own], *rest) for own, *rest in rows if own in documents]

    def _select(
        self,
        origin: str,
        by: Columns,
        values: Collection[Row],
        own: list[str],
        wanted: Columns,
        like: Columns,
    ) -> list[tuple[Row, Row, Row]]:
        """Return each row's `own` expressions, and the values and forms of its `wanted` columns."""
        if not (bound := coerced(by, values)):
            return []
        listed = ", ".join([*own, *(column.select for column in wanted), *self._forms(wanted, like)])
        first, second = len(own), len(own) + len(wanted)
        is_raw = [not self._db.match_form(column.sql, column) for column in like]

        def as_forms(row: Row) -> Row:
            return tuple(c.coerce(v) if raw else v for c, v, raw in zip(like, row, is_raw, strict=True))

        rows = self._db.rows(sql(f"SELECT {listed} FROM {origin}", where(among(by, bound))), planning=True)
        # Such a value has no form, so no tag would tell of its cascade.
        if any(has_stand_ins(value) for row in rows if None in row for value in row):
            raise BadRowError(self._root, "it holds text that is not UTF-8. Mend the value.", "a foreign key")
        return [
            (row[:first], row[first:second], as_forms(row[second:])) for row in {*rows} if None not in row
        ]

    def _forms(self, columns: Columns, like: Columns) -> list[str]:
        return [self._db.match_form(c.sql, other) or c.select for c, other in zip(columns, like, strict=True)]


def _shape_of(rule: TagRule) -> tuple[object, ...]:
    """Return a value that is equal for two rules that give the same tags."""
    steps, path = [], rule.watch.path
    while isinstance(path, JoinStep):
        steps.append((path.origin, *(tuple(each.sql for each in part) for part in (path.match, path.select))))
        path = path.next
    return rule.watch.table, rule.watch.columns, rule.key, *steps


def coerced(columns: Columns, rows: Collection[Row]) -> list[list[Any]]:
    """Convert rows to these columns' types, and leave out those that the columns can't hold."""
    each = ([column.coerce(value) for column, value in zip(columns, row, strict=True)] for row in rows)
    return [values for values in each if None not in values]


def _tag_of(table: Table, names: Sequence[str], columns: Columns, forms: Row) -> str:
    """Hash a row's table and key. Documents store the result, so it must be the same in every release.

    The database's name is left out, so that a copy of the database gives the same tags.
    """
    texts = [column.to_text(form) for column, form in zip(columns, forms, strict=True)]
    return xxh3_64_hexdigest(to_json([table.name, names, texts]))
