"""A MySQL session that describes only one of the tables that its catalog shows to be alike."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any
from zoneinfo import ZoneInfo

from rowferry.sources.sql.dialects.base import Origin, Row
from rowferry.sources.sql.dialects.columns import Column
from rowferry.sources.sql.dialects.mysql.information_schema import rows_by_table
from rowferry.sources.sql.dialects.mysql.session import MySql
from rowferry.sources.sql.dialects.table import Table
from rowferry.util.sql_names import TableName

_COLUMNS = "ORDINAL_POSITION, COLUMN_NAME, COLUMN_TYPE, COLLATION_NAME, IS_NULLABLE, EXTRA, PRIVILEGES"
_INDEXES = "INDEX_NAME, SEQ_IN_INDEX, COLUMN_NAME, NON_UNIQUE, INDEX_TYPE"


class ShardedMySql(MySql):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        # For each table, the first that is like it: by name, and by what follows FROM.
        self._first_names: dict[Table, TableName] = {}
        self._first_origins: dict[str, Origin] = {}
        self._described: dict[tuple[str, tuple[tuple[str, str], ...], ZoneInfo], list[Column]] = {}

    def find_alike_tables(self, names: Iterable[TableName]) -> None:
        """Group the tables by their columns and indexes, so that one of each group is described."""
        given = {self._whole(name): name for name in names}
        columns = rows_by_table(self, _COLUMNS, "COLUMNS", "TABLE_SCHEMA", given)
        indexes = rows_by_table(self, _INDEXES, "STATISTICS", "TABLE_SCHEMA", given)
        firsts: dict[object, TableName] = {}
        # Only a stored table has indexes, and only its columns' types tell all about them.
        for table in (table for table in given if table in columns and table in indexes):
            likeness = frozenset(columns[table]), _without_names(indexes[table])
            self._first_names[table] = firsts.setdefault(likeness, given[table])

    def forget_tables(self) -> None:
        super().forget_tables()
        self._first_names, self._first_origins, self._described = {}, {}, {}

    def describe(
        self, origin: Origin, expressions: Sequence[tuple[str, str]], zone: ZoneInfo
    ) -> list[Column]:
        first = self._first_origins.get(origin.sql)
        stored = {f"{origin.alias}.{self.quote(name)}": self.quote(name) for name in origin.declared}
        if not (first and all(expression in stored for _, expression in expressions)):
            return super().describe(origin, expressions, zone)
        theirs = tuple((name, f"{first.alias}.{stored[expression]}") for name, expression in expressions)
        if (key := (first.sql, theirs, zone)) not in self._described:
            self._described[key] = super().describe(first, theirs, zone)
        return [_as(own, column) for (_, own), column in zip(expressions, self._described[key], strict=True)]

    def _read_catalog(self, name: TableName) -> Origin:
        if (first_name := self._first_names.get(self._whole(name), name)) == name:
            return super()._read_catalog(name)
        first = self._first_origins[self._quoted(name)] = self.table(first_name)
        return replace(first, sql=self._quoted(name), alias=self.quote(name.name))

    def _whole(self, name: TableName) -> Table:
        return Table(name.schema or self._server[0] or "", name.name)


def _without_names(parts: Sequence[Row]) -> frozenset[frozenset[Row]]:
    """Return the indexes without their names, which often hold the table's name."""
    by_name: dict[str, list[Row]] = {}
    for name, *part in parts:
        by_name.setdefault(name, []).append((name == "PRIMARY", *part))
    return frozenset(map(frozenset, by_name.values()))


def _as(expression: str, column: Column) -> Column:
    """Return the column as read through another table's expression."""
    return replace(
        column,
        sql=expression,
        select=column.select.replace(column.sql, expression),
        order_term=column.order_term and column.order_term.replace(column.sql, expression),
    )
