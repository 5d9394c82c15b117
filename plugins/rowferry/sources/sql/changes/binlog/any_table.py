"""Change events for a watch on `ANY_TABLE`, which name the changed table and hold none of its values."""

from collections.abc import Iterator

from rowferry.sources.sql.changes.binlog.protocol import events
from rowferry.sources.sql.changes.binlog.rows.decoder import mapped_name
from rowferry.sources.sql.changes.binlog.statements.query_event import QueryEvent, WatchedTables
from rowferry.sources.sql.changes.binlog.types import ANY_TABLE, RowChanges
from rowferry.sources.sql.dialects.table import Table


class _AllTables(WatchedTables):
    """Matches every table name."""

    def __init__(self) -> None:
        pass  # it needs no list of tables

    def named(self, schema: str, name: str) -> list[Table]:
        return [Table(schema, name)]

    def within(self, schema: str) -> list[Table]:
        return [Table(schema, "")]

    def all(self) -> list[Table]:
        return [ANY_TABLE]


def of_rows(kind: int, table_map: bytes) -> RowChanges:
    """Return a row event's change as one row that holds only the table's name."""
    row = [mapped_name(table_map)]
    has_after = kind in events.INSERTS or kind in events.UPDATES
    return RowChanges(ANY_TABLE, [] if kind in events.INSERTS else row, row if has_after else [])


def of_statement(statement: QueryEvent) -> Iterator[RowChanges]:
    """Yield a deletion for each table that the statement may have changed."""
    names = _AllTables()
    if statement.gap_reason(names):
        yield RowChanges(ANY_TABLE, [*(statement.redefined(names) or [ANY_TABLE])], [])
